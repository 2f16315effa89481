"""The HTTP API, under /v1. See docs/http-api.md."""

from lastword_producer.ingress.api.routes import Api

__all__ = ["Api"]
