"""How ingress waits for Redis. Whatever the fault, a platform is never told "stored" in error."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from redis.exceptions import RedisError

from lastword_shared.errors import Unavailable
from lastword_shared.seam.backoff import Backoff
from lastword_shared.store.outage import Closed

T = TypeVar("T")


class Patience:
    def __init__(self, account: str) -> None:
        self._account = account
        self.waiting = 0
        """How many actions have failed, and are being repeated."""

    async def __call__(self, action: Callable[[], Awaitable[T]]) -> T:
        """Repeats an action that is safe to repeat, until Redis takes it."""
        backoff, has_failed = Backoff(f"{self._account}: a call to Redis", longest=0.5), False
        try:
            while True:
                try:
                    return await action()
                except Closed:
                    raise
                except (Unavailable, RedisError) as error:
                    self.waiting += not has_failed
                    has_failed = True
                    # The store logs an outage itself, once for the whole process.
                    await backoff.failed("" if isinstance(error, Unavailable) else str(error))
        finally:
            self.waiting -= has_failed
