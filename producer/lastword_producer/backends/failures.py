"""How a request to a model or an agent can fail, and the memory of which of them are down."""

import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol

from lastword_shared.notices import Notice


class FailureKind(Enum):
    DENIED = "denied"
    NOT_FOUND = "not found"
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
        return self in (FailureKind.THROTTLED, FailureKind.UNAVAILABLE, FailureKind.STALLED)

    @property
    def blames_the_request(self) -> bool:
        """Whether a later request that holds the same text would fail too."""
        return self in (FailureKind.TOO_LONG, FailureKind.REJECTED, FailureKind.DECLINED)

    @property
    def words(self) -> tuple[Notice, Notice]:
        """What went wrong with a model and what the reader can do about it, for a chat."""
        return _WORDS[self]


LATER, TELL = Notice("model.try_later"), Notice("model.tell_the_operator")
AGAIN, REWORD = Notice("model.try_again"), Notice("model.try_again_or_reword")
_WORDS = {
    FailureKind.DENIED: (Notice("model.denied"), TELL),
    FailureKind.NOT_FOUND: (Notice("model.not_found"), TELL),
    FailureKind.THROTTLED: (Notice("model.throttled"), LATER),
    FailureKind.UNAVAILABLE: (Notice("model.unavailable"), LATER),
    FailureKind.STALLED: (Notice("model.stalled"), LATER),
    FailureKind.UNFINISHED: (Notice("model.unfinished"), AGAIN),
    FailureKind.BROKEN: (Notice("model.broken"), AGAIN),
    FailureKind.TOO_LONG: (Notice("model.too_long"), Notice("model.try_shorter")),
    FailureKind.REJECTED: (Notice("model.rejected"), Notice("model.reword_or_tell")),
    FailureKind.DECLINED: (Notice("model.declined"), Notice("model.ask_something_else")),
    FailureKind.EMPTY: (Notice("model.empty"), REWORD),
    FailureKind.CUT_OFF: (Notice("model.cut_off"), Notice("model.try_simpler")),
}


@dataclass(eq=False)
class Failure(Exception):
    """One attempt failed. `detail` may quote the provider, so it is scrubbed before it is shown."""

    kind: FailureKind
    detail: str = field(repr=False)
    retry_after: float = 0
    mid_reply: bool = False
    status: int | None = None

    def __str__(self) -> str:
        return self.kind.value


def broken(detail: str) -> Failure:
    """The failure for a reply that cannot be read."""
    return Failure(FailureKind.BROKEN, detail)


_CODES = {
    FailureKind.DENIED: "authentication|api_key|billing|permission|insufficient_quota",
    FailureKind.NOT_FOUND: "model_not_found|not_found_error",
    FailureKind.TOO_LONG: "context_length_exceeded|exceed_context_size|request_too_large",
    FailureKind.DECLINED: r"(bio|cyber|content|misalignment)_policy|content_filter|invalid_prompt",
    FailureKind.BROKEN: "tool_use_failed",  # The model garbled a call, and may not do so twice.
}
_STATUS_BY_CODE = {"rate_limit": 429, "invalid_": 400, "image": 400, "data_residency": 400}
# Words are the last resort: many servers give no code for an overflow, and llama.cpp and Ollama
# answer 500 when a model or its template cannot do what was asked.
_OVERFLOW_WORDS = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|(prompt|input) is too long"
    r"|input token count.{0,40}exceeds|maximum (prompt|model) length"
    r"|reduce the length of the (messages|prompt)",
    re.IGNORECASE,
)
_INCAPABLE_WORDS = re.compile(r"\b(not supported|does not support|jinja|images?)\b", re.IGNORECASE)


def classify(body: Any, status: int | None = None, retry_after: float = 0) -> Failure:
    """The failure that an error body stands for. One from inside a 200 has no `status`."""
    error = _innermost(body)
    codes = " ".join(
        str(code) for key in ("type", "code") if isinstance(code := error.get(key), str | int)
    )
    message = error.get("message") or error.get("detail") or error.get("msg")
    text = f"{codes} {message if isinstance(message, str) else ''}".strip()
    detail = f"HTTP {status} {text}" if status else f"error in the reply: {text}"
    kind = _kind(status or _implied_status(codes), codes, text)
    return Failure(kind, detail.strip(), retry_after, status=status)


def _kind(status: int, codes: str, text: str) -> FailureKind:
    if status in (401, 402):
        return FailureKind.DENIED
    if status > 500 or status in (408, 409):
        return FailureKind.UNAVAILABLE
    for kind, pattern in _CODES.items():
        if re.search(pattern, codes):
            return kind
    if status == 429:
        return FailureKind.THROTTLED
    if status < 400 or status == 405:
        return FailureKind.NOT_FOUND
    if status == 413 or _OVERFLOW_WORDS.search(text):
        return FailureKind.TOO_LONG
    is_our_fault = status < 500 or _INCAPABLE_WORDS.search(text)
    return FailureKind.REJECTED if is_our_fault else FailureKind.UNAVAILABLE


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body}


def _implied_status(codes: str) -> int:
    if number := re.search(r"\b[45]\d\d\b", codes):
        return int(number[0])
    return next((status for code, status in _STATUS_BY_CODE.items() if code in codes), 500)


@dataclass(frozen=True, slots=True)
class Outage:
    kind: FailureKind
    retry_after: float = 0
    """Seconds until the provider is worth asking again, or 0 if nobody knows."""


class Health(Protocol):
    """Neither method may raise: a turn must be answered even if this memory is out of reach."""

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        """Why this turn should skip the provider, or None if it should ask it."""

    async def report(self, provider: str, outage: Outage | None) -> None:
        """Note a provider's passing fault or, with None, that it is up."""
