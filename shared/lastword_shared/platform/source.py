"""The seam between a platform and ingress.

A source turns its platform's payloads into `Inbound`, and does nothing else. Ingress decides who
may ask, keeps each chat's order, gathers, downloads and stores.
"""

import asyncio
import hmac
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Mapping,
    Sequence,
)
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import orjson

from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.notes import Notes
from lastword_shared.settings.accounts import Account
from lastword_shared.tasks import Backoff
from .hosted import Hosting, Site
from .inbound import FetchFailed, GroupMoved, Inbound, Message, Undelivered

T = TypeVar("T")


class NotSigned(Exception):
    """A post does not prove that the platform sent it. The message says what it lacks."""


@dataclass(frozen=True, slots=True)
class Post:
    """A request to an account's webhook."""

    headers: Mapping[str, str]
    body: bytes
    query: str = ""
    """What followed the `?`, as it was sent."""

    def fields(self) -> dict[str, Any]:
        with suppress(orjson.JSONDecodeError):
            if isinstance(value := orjson.loads(self.body), dict):
                return value
        raise InvalidInput("the body is not a JSON object")


@dataclass(frozen=True, slots=True)
class Reply:
    """The body of a 200, for a post that wants one. A mapping goes as JSON."""

    content: Mapping[str, object] | str
    content_type: str = "text/plain"
    """That of a text."""


Webhook = Callable[[Post], Awaitable[Sequence[asyncio.Future[bool]] | Reply]]
"""Reads a post, hands in what it holds, and returns what `hand_in` gave. The platform gets 200 once
all of that is stored. A `Reply` goes at once, so `Inlet.wait_until_stored` comes before it. It
raises `NotSigned` for 401, `InvalidInput` for 400, and `Unavailable` for 503."""

Handshake = Callable[[Mapping[str, str]], str]
"""Reads the query of a GET with which the platform tries the address, and returns the text that
answers it. It raises `NotSigned` for 401."""

PayloadParser = Callable[[Any], Awaitable[Inbound | None]]
"""Reads a `payload` that this source once handed in, perhaps in another process."""


class Inlet(Protocol):
    """What ingress offers to the source of one account. All of it waits out an outage of Redis."""

    notes: Notes
    """What the source and the adapter remember."""
    hosting: Hosting
    """For a hosted platform. Unlike the rest, these two raise `Unavailable` in an outage."""

    def hand_in(self, inbound: Inbound | GroupMoved | Undelivered) -> asyncio.Future[bool]:
        """Takes what was heard, in the order of the calls, and returns at once.

        The future becomes true once the thing or its payload is stored, or needs no storing. Only
        then may the platform be told. It becomes false if too much already waits or ingress stops,
        which is logged. Nobody has to await it, cancelling it stops nothing, and a repeat is
        harmless.
        """

    async def wait_until_stored(self, *handed_in: asyncio.Future[bool]) -> None:
        """For a webhook that returns a `Reply`. It raises `Unavailable` rather than wait long."""

    def parsing(self, parse: PayloadParser) -> AbstractContextManager[None]:
        """Within this block, ingress gives `parse` the payloads that other replicas stored and
        did not get to."""

    def serving(
        self, webhook: Webhook, handshake: Handshake | None = None
    ) -> AbstractContextManager[None]:
        """Within this block, posts to `/webhooks/<account name>` go to `webhook`, and any GET
        to `handshake`."""

    def serving_site(self, site: Site) -> AbstractContextManager[None]:
        """Within this block, all requests under `/chat/<account name>/` go to `site`."""

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `work` whenever this replica holds the account's lease, and cancels it when the
        lease ends, also if Redis cannot be asked. It returns when `work` does."""

    async def cursors(self) -> dict[str, str]:
        """How far the account has been read, as any replica last saved it."""

    async def save_cursor(self, name: str, value: str | None) -> None:
        """None removes it. Save a cursor only after all that precedes it is stored."""

    async def allows(self, sender: str, chat: Address | None = None) -> bool:
        """For a decision that is no message. With `chat`, a rule on its group counts too."""

    async def admits(self, sender: Person, chat: Address) -> bool:
        """As `allows`, for a request such as an invitation. The owner can see who was refused."""

    async def note_ignored(
        self, message: Message, reason: Literal["unproven", "automatic"]
    ) -> None:
        """Leaves for `lastword turns --sender` why a message is not handed in."""

    async def all_accounts(self) -> Collection[Account]:
        """The fleet's accounts, also those that this replica has yet to start, for a webhook that
        gets posts for several. It raises `Unavailable` in an outage."""


class Source(ABC):
    """One account's way in. It is built as `SOURCE(name, account)` inside the event loop, and
    building it makes no call."""

    @abstractmethod
    async def run(self, inlet: Inlet) -> None:
        """Works until it is cancelled, through any outage, and then closes its connections."""


def matches_secret(given: str | None, expected: str) -> bool:
    """Compares a request's signature or token with the right one, in constant time."""
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())


@asynccontextmanager
async def unavailable_after(seconds: float) -> AsyncIterator[None]:
    """Raises `Unavailable` if the block takes longer, as when the inlet waits out an outage."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Unavailable("Redis is unavailable") from None


async def until_stored(inlet: Inlet, inbound: Inbound, stored: asyncio.Future[bool]) -> None:
    """Waits for what `hand_in` gave, and hands the thing in again while ingress has no room."""
    backoff = Backoff("ingress")
    while not await stored:
        await backoff.failed()
        stored = inlet.hand_in(inbound)


async def insist(subject: str, attempt: Callable[[], Awaitable[T]], longest: float = 15) -> T:
    """Repeats a call until it raises no `FetchFailed` or `Unavailable`. The log names `subject`."""
    backoff = Backoff(subject, longest)
    while True:
        try:
            result = await attempt()
        except FetchFailed as failure:
            await backoff.failed(str(failure), failure.wait)
        except Unavailable as outage:
            await backoff.failed(str(outage))
        else:
            backoff.succeeded()
            return result
