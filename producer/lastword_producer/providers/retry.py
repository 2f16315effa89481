"""What to try next with a provider that has just failed. No I/O."""

import re
from dataclasses import dataclass, replace

from lastword_producer.providers.base import ModelRequest
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.history import without_images, without_native

EMPTY_RETRIES = 3

_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Attempt:
    request: ModelRequest
    stream: bool
    extras: bool
    """Whether to send the API's optional parameters."""
    delay: float = 0
    waits: int = 0
    empties: int = 0


def after(attempt: Attempt, failure: Failure, last_resort: bool) -> Attempt | None:
    """The next attempt, or None to pass this provider over. Only the last one is waited for."""
    attempt = replace(attempt, delay=0)
    kind, request = failure.kind, attempt.request
    has_images = any(message.files for message in request.messages)
    if kind in (Kind.DENIED, Kind.CUT_OFF):
        return None
    if kind is Kind.THROTTLED:
        return None
    if has_images and _ABOUT_IMAGES.search(failure.detail):
        return replace(attempt, request=without_images(request))
    if kind is Kind.TOO_LONG and not last_resort:
        return None
    if kind is Kind.TOO_LONG:
        newer = request.earlier[(len(request.earlier) + 1) // 2 :]
        return (
            replace(attempt, request=replace(request, earlier=newer)) if request.earlier else None
        )
    if kind is Kind.STALLED and not last_resort:
        return None
    if kind is Kind.EMPTY:
        again = replace(attempt, stream=False, empties=attempt.empties + 1)
        return again if attempt.empties < EMPTY_RETRIES else None
    # A rejection seldom says what it is about, so each suspect is left out in turn.
    if kind is Kind.REJECTED and attempt.extras:
        return replace(attempt, extras=False)
    if attempt.stream:
        return replace(attempt, stream=False)
    if kind is Kind.REJECTED and any(message.native for message in request.messages):
        return replace(attempt, request=without_native(request))
    if kind is Kind.REJECTED and has_images:
        return replace(attempt, request=without_images(request))
    return None
