"""What stands before every route: the token check, and errors as JSON."""

import hashlib
import hmac
import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import SecretStr

from lastword_shared import errors
from lastword_shared.runtime.fairness import Busy
from lastword_shared.telemetry import tracing

log = logging.getLogger(__name__)

DESCRIPTION = "openapi"
"""The name of the one route that needs no token."""


class Refusal(errors.LastwordError):
    """An error that only HTTP has."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


_ANSWERS: dict[type[Exception], tuple[int, str]] = {
    errors.InvalidInput: (400, "invalid"),
    errors.Disabled: (403, "closed"),
    errors.NotFound: (404, "not_found"),
    errors.Conflict: (409, "conflict"),
    errors.Fenced: (409, "fenced"),
    errors.LimitExceeded: (413, "too_large"),
    errors.InboxFull: (429, "inbox_full"),
    Busy: (429, "busy"),
    errors.Unreachable: (502, "unreachable"),
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}


def guard(token: SecretStr | None) -> Middleware:
    secret = token.get_secret_value() if token else ""

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _admit(request, secret)
            with tracing.continuing(request.headers if "chat" in request.match_info else {}):
                response = await handler(request)
        except Exception as error:
            response = error_response(error)
        if request.content.exception():  # aiohttp will drop the connection, so the client is told
            response.force_close()
        return response

    return guarded


def error_response(error: Exception, turn: str | None = None) -> web.Response:
    """`turn` holds what the request had brought until then."""
    refusal = _refusal(error)
    body: dict[str, object] = {"error": {"code": refusal.code, "message": str(refusal)}}
    if turn:
        body["turn"] = turn
    headers = _HEADERS.get(refusal.status)
    if isinstance(error, web.HTTPMethodNotAllowed):
        headers = {"Allow": error.headers["Allow"]}
    return web.json_response(body, status=refusal.status, headers=headers)


def _admit(request: web.Request, secret: str) -> None:
    if not secret:
        raise Refusal(403, "closed", "the API is closed: set LASTWORD_HTTP__API_TOKEN to open it")
    if request.match_info.route.name == DESCRIPTION:
        return
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(_digest(given.strip()), _digest(secret))
    if not (matches and scheme.lower() == "bearer"):
        raise Refusal(401, "unauthorized", "send the API's token as Authorization: Bearer TOKEN")


def _digest(token: str) -> bytes:
    """Of one length, so that the time taken does not tell the token's either."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()


def _refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case errors.Unavailable():  # its text may name Redis's address
            return Refusal(503, "unavailable", "Redis is unavailable, or ingress is shutting down")
        case web.HTTPNotFound():
            return Refusal(404, "not_found", "there is no such route: see /v1/openapi.json")
        case web.HTTPMethodNotAllowed():
            return Refusal(405, "wrong_method", f"this route takes {error.headers['Allow']}")
    for kind in type(error).__mro__:
        if answer := _ANSWERS.get(kind):
            return Refusal(*answer, str(error))
    log.error("a request failed", exc_info=error)
    return Refusal(500, "internal", "the request failed; ingress has logged why")
