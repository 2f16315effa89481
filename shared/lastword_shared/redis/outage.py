"""Outages of Redis: what counts as one, how to wait one out, and the grace that follows."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from redis import exceptions

from lastword_shared import clock
from lastword_shared.errors import Closed, Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")

BRIEFLY = 4
"""The seconds of an outage that a caller who waits for an answer sits out."""
JUDGING_SECONDS = 3
"""The time that follows each grace before another can begin. Every role looks at leases in it."""

_AWAY = (Unavailable, exceptions.ConnectionError, exceptions.TimeoutError, OSError)
_CANNOT_WRITE = ("read only replica", "MISCONF", "NOREPLICAS", "MASTERDOWN", "BUSY ", "UNBLOCKED")
_SHARD_AWAY = ("ASK ", "TRYAGAIN ", "CLUSTERDOWN ")


class Full(Unavailable):
    """Redis has no room for new work. The command did not run."""


class LoginRefused(Unavailable):
    """At a process's start this is a wrong setting. Later it is waited out like any outage."""


class WrongKind(Unavailable):
    """The URL names a Cluster and Redis is none, or the reverse. That too is a wrong setting."""


class ShardAway(Unavailable):
    """A Cluster cannot serve one shard for now. The command did not run."""


class ShardMoved(ShardAway):
    """Another node of a Cluster has the shard. An empty host is that of the node that answers."""

    def __init__(self, reply: str) -> None:
        super().__init__(f"Redis is unavailable: it is a Cluster, and answers {reply}")
        self.host, _, port = reply.split()[2].rpartition(":")
        self.port = int(port)


class Outages:
    """Tells outages from other errors, and keeps the grace that follows them.

    After an outage or a pause, every lease looks lapsed until its owner has renewed it. So nobody
    is judged gone until Redis has answered for one lease in all. Further outages suspend that
    count and do not restart it, so a flaky link delays a takeover and cannot prevent it.
    """

    def __init__(self, lease_seconds: float, quiet: bool = False) -> None:
        self._lease_seconds, self._quiet = lease_seconds, quiet
        self._is_new = True
        self._answered_for = math.inf
        self._answered_at: float | None = None
        self._logged = False

    @property
    def in_grace(self) -> bool:
        self._notice_pause()
        return self._answered_for < self._lease_seconds

    def note_answer(self) -> None:
        self._notice_pause()
        now = clock.monotonic()
        self._answered_for += now - (self._answered_at or now)
        self._answered_at, self._is_new = now, False
        if self._logged and not self.in_grace:
            self._logged = False
            log.info("Redis is back")

    def translate(self, error: Exception) -> Exception:
        """The error to raise for this one, which is `Unavailable` if waiting may cure it."""
        if isinstance(error, Closed):
            return error
        if "'maxmemory'" in str(error):  # A script's refusal has no code before Redis 7.
            return Full("Redis is full: it has reached its maxmemory")
        if str(error).startswith("MOVED "):
            return ShardMoved(str(error))
        if str(error).startswith(_SHARD_AWAY):
            kind: type[Unavailable] = ShardAway
        elif isinstance(error, exceptions.AuthenticationError):
            kind = LoginRefused
        elif isinstance(error, _AWAY) or any(sign in str(error) for sign in _CANNOT_WRITE):
            kind = Unavailable
        else:
            return error
        outage = kind(f"Redis is unavailable: {error}")
        self.report(outage)
        return outage

    def report(self, outage: Unavailable) -> None:
        """Begins the grace, and logs the first error of an outage."""
        self.interrupt()
        is_wrong_setting, self._is_new = self._is_new and isinstance(outage, LoginRefused), False
        # The primary still answers beside a shard that is away, so that shard's route logs it.
        if not (self._logged or self._quiet or is_wrong_setting or isinstance(outage, ShardAway)):
            self._logged = True
            log.warning("%s", outage)

    def _notice_pause(self) -> None:
        if self._answered_at and clock.monotonic() - self._answered_at > self._lease_seconds * 0.7:
            self.interrupt()

    def interrupt(self) -> None:
        self._answered_at = None
        if self._answered_for > self._lease_seconds + JUDGING_SECONDS:
            self._answered_for = 0


@contextmanager
def noticing_resets() -> Iterator[None]:
    """A write to a socket that has been reset is a RuntimeError in uvloop, and an outage here."""
    try:
        yield
    except RuntimeError as error:
        if "the handler is closed" in str(error):
            raise exceptions.ConnectionError("the connection was reset") from None
        raise


async def retry_redis(
    action: Callable[[], Awaitable[T]],
    seconds: float = math.inf,
    unless: type[Unavailable] = Closed,
) -> T:
    """Repeats an idempotent action until Redis takes it, or has been away for `seconds`.

    Those are counted from the first failure, which may itself have taken a socket's timeout.
    """
    give_up_at = None
    while True:
        try:
            return await action()
        except (Closed, unless):
            raise
        except Unavailable:
            give_up_at = give_up_at or clock.monotonic() + seconds
            if clock.monotonic() > give_up_at:
                raise
        await asyncio.sleep(0.25 if seconds == math.inf else 0.1)
