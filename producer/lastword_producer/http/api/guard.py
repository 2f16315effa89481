"""What stands before every route: a closed API's refusal, and errors as JSON."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from lastword_producer.operations.callers import Forbidden, UnknownAccount
from lastword_shared import errors
from lastword_shared.runtime.fairness import Busy
from lastword_shared.telemetry import tracing
from .sessions import Sessions, Unauthorized

log = logging.getLogger(__name__)


class Refusal(errors.LastwordError):
    """An error that only HTTP has."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


_ANSWERS: dict[type[Exception], tuple[int, str]] = {
    errors.InvalidInput: (400, "invalid"),
    Unauthorized: (401, "unauthorized"),
    errors.Disabled: (403, "closed"),
    Forbidden: (403, "forbidden"),
    UnknownAccount: (404, "unknown_account"),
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


def guard(sessions: Sessions) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            sessions.check_open()
            if request.match_info.http_exception:  # Any route that exists checks for itself.
                await sessions.admit(request)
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
