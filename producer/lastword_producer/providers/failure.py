"""Why an attempt failed. Every error of a provider is classified here."""

import re
from enum import Enum
from typing import Any


class Kind(Enum):
    DENIED = "denied"
    THROTTLED = "throttled"
    UNAVAILABLE = "unavailable"
    STALLED = "stalled"
    UNFINISHED = "unfinished"
    BROKEN = "broken"
    TOO_LONG = "too long"
    REJECTED = "rejected"
    DECLINED = "declined"
    EMPTY = "empty"
    CUT_OFF = "cut off"

    @property
    def passing(self) -> bool:
        """Whether the fault is the provider's, and the same request may well work later."""
        return self in (Kind.THROTTLED, Kind.UNAVAILABLE, Kind.STALLED)

    @property
    def blames_the_request(self) -> bool:
        """Whether a later request that holds the same text would fail too."""
        return self in (Kind.TOO_LONG, Kind.REJECTED, Kind.DECLINED)

    @property
    def cause(self) -> str:
        """What went wrong, as a sentence for a chat."""
        return _WORDS[self][0]

    @property
    def remedy(self) -> str:
        """What the reader can do about it."""
        return _WORDS[self][1]


_LATER = "Please try again in a few minutes."
_WORDS = {
    Kind.DENIED: (
        "The model's provider refused this bot's key or account.",
        "Please tell whoever runs the bot.",
    ),
    Kind.THROTTLED: ("The model's provider is limiting requests.", _LATER),
    Kind.UNAVAILABLE: ("The model's provider is overloaded or out of reach.", _LATER),
    Kind.STALLED: ("The model is not responding.", _LATER),
    Kind.UNFINISHED: ("The model's reply broke off.", "Please try again."),
    Kind.BROKEN: ("The model's reply could not be read.", "Please try again."),
    Kind.TOO_LONG: (
        "That is more than the model can take in at once.",
        "Please try something shorter.",
    ),
    Kind.REJECTED: (
        "The model's provider rejected the request.",
        "Please put it another way. If every question fails, tell whoever runs the bot.",
    ),
    Kind.DECLINED: ("The model declined to answer that.", "You can ask something else."),
    Kind.EMPTY: ("The model's reply was empty.", "Please try again, or put it another way."),
    Kind.CUT_OFF: (
        "The model was stopped before it wrote an answer.",
        "Please try a simpler question.",
    ),
}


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
        kind = Kind.UNAVAILABLE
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
