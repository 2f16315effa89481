"""What to try next with a provider that has just failed. No I/O.

A server seldom says why it refuses a request in a form that can be relied on. So the cause is
found by trial: each suspect is left out alone, from the least harmful on, and then several.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from cachetools import TTLCache

from lastword_producer.backends.failures import Failure, FailureKind
from lastword_producer.backends.model_request import ModelRequest, size
from .request import ProviderAttempt, Repair, room_below, window

EMPTY_RETRIES = 3
MAX_ATTEMPTS = 32
MEMORY_SECONDS = 3600
_MAX_CURES = 32

_Cure = tuple[Repair, ...]

_PLAIN = (Repair.NO_EXTRAS, Repair.NO_NATIVE, Repair.NO_SYSTEM)
_NO_FILES = (Repair.NO_PDFS, Repair.NO_IMAGES)
_BEFORE_TRIMMING = [(each,) for each in Repair if each not in (Repair.NO_TOOLS, Repair.NO_EARLIER)]
_AFTER_TRIMMING = [
    _PLAIN,
    _NO_FILES,
    (*_NO_FILES, Repair.BLANK_REASONING),
    (*_NO_FILES, *_PLAIN),
    (Repair.NO_TOOLS,),
    (Repair.NO_TOOLS, *_PLAIN),
    (Repair.NO_TOOLS, *_PLAIN, *_NO_FILES),
]
_HARMLESS = {Repair.NO_EXTRAS, Repair.BLANK_REASONING, Repair.UNSIGNED_CALLS, Repair.NO_SYSTEM}


class Cures:
    """The repairs that have lately turned one provider's refusals into answers."""

    def __init__(self) -> None:
        self._known: TTLCache[str, _Cure] = TTLCache(_MAX_CURES, MEMORY_SECONDS)
        self.stream_was_silent = False
        """Whether the last stream stalled before it had any text."""

    def add(self, refusal: str, cure: _Cure) -> None:
        self._known[_gist(refusal)] = cure

    def of(self, refusal: str) -> _Cure:
        return self._known.get(_gist(refusal), ())

    def harmless(self) -> list[Repair]:
        """Those to make unasked. Any other waits for a refusal, as one chat may have caused it."""
        cures = self._known.values()
        return [cure[0] for cure in cures if len(cure) == 1 and cure[0] in _HARMLESS]


def _gist(refusal: str) -> str:
    """Positions, counts and request ids differ between two refusals with one cause."""
    return re.sub(r"\w*\d\w*", "", refusal)


class Ladder:
    """The attempts that one request is given at one provider."""

    def __init__(
        self,
        request: ModelRequest,
        cures: Cures,
        stream: bool,
        fingerprint: Callable[[ProviderAttempt], int],
    ) -> None:
        """Attempts with the same fingerprint send the same body, so only one of them is tried."""
        self._request = request
        self._cures = cures
        self._fingerprint = fingerprint
        self._refused: set[int] = set()
        self._count = self._empties = 0
        self._refusal = ""  # This is the one that the current guesses try to cure.
        first = ProviderAttempt().plus(*cures.harmless())
        self._start_from(first if stream else first.plus(Repair.NO_STREAM))

    def step(self, failure: Failure, last_resort: bool) -> bool:
        """Move `attempt` on after a failure. False means that the provider is passed over."""
        self._count += 1
        if self._count == MAX_ATTEMPTS:
            return False
        attempt = self.attempt
        if failure.kind.blames_the_request:
            self._refused.add(self._fingerprint(attempt))
        match failure.kind:
            case FailureKind.REJECTED:
                self._refusal = self._refusal or failure.detail
                return self._guess()
            case FailureKind.TOO_LONG if last_resort:
                return self._first_new(self._shorter(attempt))
            case FailureKind.DECLINED if failure.status:
                # A filter refused the request itself, perhaps for an answer that it once let out.
                return self._without(Repair.NO_UNANSWERED) or self._without(Repair.NO_EARLIER)
            case FailureKind.EMPTY if self._empties < EMPTY_RETRIES:
                self._empties += 1
            case FailureKind.STALLED if attempt.streams and last_resort:
                # One silence is most likely an outage, which is waited out in the queue. A second
                # may be a slow server, or a proxy that holds streams back.
                if not (failure.mid_reply or self._cures.stream_was_silent):
                    self._cures.stream_was_silent = True
                    return False
            case FailureKind.BROKEN | FailureKind.UNFINISHED | FailureKind.UNAVAILABLE if (
                attempt.streams
            ):
                pass
            case (
                FailureKind.DECLINED | FailureKind.EMPTY | FailureKind.CUT_OFF | FailureKind.BROKEN
            ):
                # A question that failed so stays in the history, and may fail every later one.
                return self._without(Repair.NO_UNANSWERED)
            case _:
                return failure.status == 500 and self._without(Repair.NO_UNANSWERED)
        self._start_from(attempt.plus(Repair.NO_STREAM))
        return True

    def worked(self) -> None:
        self._cures.stream_was_silent &= not self.attempt.streams
        if self._cure:
            self._cures.add(self._refusal, self._cure)

    def _start_from(self, attempt: ProviderAttempt) -> None:
        self.attempt = attempt
        self._refusal = ""
        self._cure: _Cure = ()
        self._guesses = self._suspects(attempt)

    def _is_new(self, attempt: ProviderAttempt) -> bool:
        return self._fingerprint(attempt) not in self._refused

    def _guess(self) -> bool:
        for attempt, cure in self._guesses:
            if self._is_new(attempt):
                self.attempt, self._cure = attempt, cure
                return True
        return False

    def _without(self, repair: Repair) -> bool:
        self._refused.add(self._fingerprint(self.attempt))
        return self._first_new(iter([self.attempt.plus(repair)]))

    def _first_new(self, attempts: Iterator[ProviderAttempt]) -> bool:
        if attempt := next(filter(self._is_new, attempts), None):
            self._start_from(attempt)
        return attempt is not None

    def _suspects(self, base: ProviderAttempt) -> Iterator[tuple[ProviderAttempt, _Cure]]:
        for cure in self._cures.of(self._refusal), *_BEFORE_TRIMMING:
            yield base.plus(*cure), cure
        # A size is never remembered as a cure, since it says more of one chat than of the server.
        for trimmed in self._trimmed(base, by=4):
            yield trimmed, ()
        for cure in _AFTER_TRIMMING:
            yield base.plus(*cure), cure
        barest = replace(base, room=0).plus(*_PLAIN, *_NO_FILES)
        yield barest, ()
        yield barest.plus(Repair.NO_TOOLS, Repair.NO_STREAM), ()

    def _shorter(self, attempt: ProviderAttempt) -> Iterator[ProviderAttempt]:
        yield from self._trimmed(attempt, by=2)
        for repair in *_NO_FILES, Repair.NO_TOOLS:
            yield (attempt := attempt.plus(repair))

    def _trimmed(self, attempt: ProviderAttempt, by: int) -> Iterator[ProviderAttempt]:
        room = room_below(size(window(self._request, attempt.room)))
        if attempt.room is not None:
            room = min(room, attempt.room // 2)
        while room:
            yield replace(attempt, room=room)
            room //= by
