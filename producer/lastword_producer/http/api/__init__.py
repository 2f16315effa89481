"""The HTTP API, under /v1. See docs/http-api.md."""

from .routes import Api

__all__ = ["Api"]
