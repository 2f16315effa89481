"""The seam between a platform and ingress.

A source turns its platform's payloads into `Inbound`, and does nothing else. Ingress decides who
may ask, keeps each chat's order, gathers, downloads and stores.

The seam for a platform that has no server of its own, so that lastword hosts its chats. Such a
platform's settings subclass `HostedAccount`. Its adapter is built with the store's `HostedChats`,
and its source serves a `Site`, which people open with a pass.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address, PassHolder, Person
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl
from lastword_shared.tasks import Backoff
from .inbound import FetchFailed, GroupMoved, Inbound

if TYPE_CHECKING:
    from aiohttp import web

    from lastword_shared.runtime.traffic import Traffic
    from lastword_shared.settings import Settings
    from lastword_shared.store.hosted.chats import HostedChats
    from lastword_shared.store.hosted.passes import Passes

T = TypeVar("T")

SITES = "/chat"
"""An account's site is at `/chat/<account name>/`."""

Lifetime = Annotated[float, Field(ge=1, le=30 * 86_400)]
Site = Callable[["web.Request", str, "Traffic"], Awaitable["web.StreamResponse"]]
"""Answers a request. It also gets the rest of the path, after the account's name and its slash,
and the limits that all the sites of this process share."""


class HostedAccount(Account):
    url: BaseUrl | None = None
    """Where browsers reach ingress."""
    pass_seconds: Lifetime = 3600


@dataclass(frozen=True, slots=True)
class Hosting:
    """What ingress offers to a site."""

    chats: "HostedChats"
    passes: "Passes"
    settings: "Settings"


class PassSender(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.@+=/#|:-]{1,128}$")] | None = None
    name: Annotated[str, Field(max_length=128)] = ""


class PassRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sender: PassSender = PassSender()
    seconds: Lifetime | None = None


class IssuedPass(TypedDict):
    token: str
    url: str
    expires_at: float


async def issue_pass(
    passes: "Passes", account: Account | None, chat: Address, wanted: PassRequest, own_url: str
) -> IssuedPass:
    """`own_url` serves where the account names no `url`."""

    if not isinstance(account, HostedAccount):
        raise InvalidInput(f"{chat.account} is not an account whose chats open in a browser")
    if chat.thread:
        raise InvalidInput(f"{chat.account} has no threads: leave out the last colon of {chat}")
    holder = PassHolder(chat, Person(wanted.sender.id or chat.chat, wanted.sender.name))
    token, expires_at = await passes.issue(holder, wanted.seconds or account.pass_seconds)
    # A browser sends a fragment to no server, so the pass reaches no log and no referrer.
    url = f"{account.url or own_url}{SITES}/{chat.account}/#{token}"
    return {"token": token, "url": url, "expires_at": expires_at}


class NotSigned(Exception):
    """A post does not prove that the platform sent it. The message says what it lacks."""


@dataclass(frozen=True, slots=True)
class Post:
    """A request to an account's webhook."""

    headers: Mapping[str, str]
    body: bytes

    def fields(self) -> dict[str, Any]:
        with suppress(orjson.JSONDecodeError):
            if isinstance(value := orjson.loads(self.body), dict):
                return value
        raise InvalidInput("the body is not a JSON object")


@dataclass(frozen=True, slots=True)
class Handshake:
    """The JSON that answers a post with which the platform only tries the address."""

    reply: Mapping[str, object]


Webhook = Callable[[Post], Awaitable[Sequence[asyncio.Future[bool]] | Handshake]]
"""Reads a post, hands in what it holds, and returns what `hand_in` gave. The platform gets 200 once
all of that is stored. It raises `NotSigned` for 401, `InvalidInput` for 400, and `Unavailable` for
503."""

PayloadParser = Callable[[Any], Awaitable[Inbound | None]]
"""Reads a `payload` that this source once handed in, perhaps in another process."""


class Inlet(Protocol):
    """What ingress offers to the source of one account. All of it waits out an outage of Redis."""

    hosting: Hosting
    """For a hosted platform. Unlike the rest, it raises `Unavailable` in an outage."""

    def hand_in(self, inbound: Inbound | GroupMoved) -> asyncio.Future[bool]:
        """Takes what was heard, in the order of the calls, and returns at once.

        The future becomes true once the thing or its payload is stored, or needs no storing. Only
        then may the platform be told. It becomes false if too much already waits or ingress stops,
        which is logged. Nobody has to await it, cancelling it stops nothing, and a repeat is
        harmless.
        """

    def parsing(self, parse: PayloadParser) -> AbstractContextManager[None]:
        """Within this block, ingress gives `parse` the payloads that other replicas stored and
        did not get to."""

    def serving(self, webhook: Webhook) -> AbstractContextManager[None]:
        """Within this block, posts to `/webhooks/<account name>` go to `webhook`."""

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


class Source(ABC):
    """One account's way in. It is built as `SOURCE(name, account)` inside the event loop, and
    building it makes no call."""

    @abstractmethod
    async def run(self, inlet: Inlet) -> None:
        """Works until it is cancelled, through any outage, and then closes its connections."""


async def until_stored(inlet: Inlet, inbound: Inbound, stored: asyncio.Future[bool]) -> None:
    """Waits for what `hand_in` gave, and hands the thing in again while ingress has no room."""
    backoff = Backoff("ingress")
    while not await stored:
        await backoff.failed()
        stored = inlet.hand_in(inbound)


async def insist(subject: str, attempt: Callable[[], Awaitable[T]], longest: float = 15) -> T:
    """Repeats a call until it raises no `FetchFailed`. `subject` names it in the log."""
    backoff = Backoff(subject, longest)
    while True:
        try:
            result = await attempt()
        except FetchFailed as failure:
            await backoff.failed(str(failure), failure.wait)
        else:
            backoff.succeeded()
            return result
