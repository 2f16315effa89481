"""The HTTP API, under /v1. See docs/http-api.md."""

from lastword_producer.http.api.routes import Api

__all__ = ["Api"]
