"""Why an attempt failed. Every error of a provider is classified here."""

import re
from enum import Enum
from typing import Any


class Kind(Enum):
    DENIED = "denied"
    THROTTLED = "throttled"
    TOO_LONG = "too long"
    REJECTED = "rejected"
    BROKEN = "broken"
    STALLED = "stalled"
    UNFINISHED = "unfinished"
    EMPTY = "empty"
    CUT_OFF = "cut off"


class Failure(Exception):
    """One attempt failed. `detail` may quote the provider, so it is scrubbed before it is shown."""

    def __init__(self, kind: Kind, detail: str, retry_after: float = 0) -> None:
        super().__init__(kind.value)
        self.kind = kind
        self.detail = detail
        self.retry_after = retry_after


_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|(prompt|input) is too long"
    r"|request_too_large|input token count.{0,40}exceeds|maximum (prompt|model) length"
    r"|reduce the length of the (messages|prompt)",
    re.IGNORECASE,
)
_STATUS_BY_WORD = {
    "authentication": 401,
    "api_key": 401,
    "billing": 402,
    "permission": 403,
    "rate_limit": 429,
    "invalid_request": 400,
}


def classify(body: Any, status: int | None = None, retry_after: float = 0) -> Failure:
    """The failure that an error body stands for. One from inside a 200 has no `status`."""
    error = _innermost(body)
    labels = " ".join(
        str(label) for key in ("type", "code") if isinstance(label := error.get(key), str | int)
    )
    message = error.get("message") or error.get("detail") or error.get("msg")
    text = f"{labels} {message if isinstance(message, str) else ''}".strip()
    detail = f"HTTP {status} {text}" if status else f"error in the reply: {text}"
    status = status or _implied_status(labels)
    if status in (401, 402) or "insufficient_quota" in labels:
        kind = Kind.DENIED
    elif status == 429:
        kind = Kind.THROTTLED
    elif status == 413 or _TOO_LONG.search(text):
        kind = Kind.TOO_LONG
    elif status < 500 and status not in (408, 409):
        kind = Kind.REJECTED
    else:
        kind = Kind.BROKEN
    return Failure(kind, detail.strip(), retry_after)


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body}


def _implied_status(labels: str) -> int:
    if number := re.search(r"\b[45]\d\d\b", labels):
        return int(number[0])
    return next((status for word, status in _STATUS_BY_WORD.items() if word in labels), 500)
