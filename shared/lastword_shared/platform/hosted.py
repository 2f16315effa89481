"""The seam for a platform that has no server of its own, so that lastword hosts its chats.

Such a platform's settings subclass `HostedAccount`. Its adapter is built with the store's
`HostedChats`, and its source serves a `Site`, which people open with a pass.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address, PassHolder, Person
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl

if TYPE_CHECKING:
    from aiohttp import web

    from lastword_shared.runtime.traffic import Traffic
    from lastword_shared.settings import Settings
    from lastword_shared.store.hosted.chats import HostedChats
    from lastword_shared.store.hosted.passes import Passes


SITES = "/chat"
"""An account's site is at `/chat/<account name>/`."""

Lifetime = Annotated[float, Field(ge=1, le=30 * 86_400)]

Site = Callable[["web.Request", str, "Traffic"], Awaitable["web.StreamResponse"]]
"""Answers a request. It also gets the rest of the path, after the account's name and its slash,
and the limits that all the sites of this process share."""


class HostedAccount(Account):
    url: BaseUrl | None = None
    """Where browsers reach ingress. Unset, it is where the pass was asked for."""
    pass_seconds: Lifetime = 3600
    """How long a pass lasts."""

    @property
    def servers(self) -> dict[str, str]:
        """Only browsers go to its URLs."""
        return {}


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
    """Makes a pass for one chat. `own_url` serves where the account names no `url`."""
    if not isinstance(account, HostedAccount):
        raise InvalidInput(f"{chat.account} is not an account whose chats open in a browser")
    if chat.thread:
        raise InvalidInput(f"{chat.account} has no threads: leave out the last colon of {chat}")
    holder = PassHolder(chat, Person(wanted.sender.id or chat.chat, wanted.sender.name))
    token, expires_at = await passes.issue(holder, wanted.seconds or account.pass_seconds)
    # A browser sends a fragment to no server, so the pass reaches no log and no referrer.
    url = f"{account.url or own_url}{SITES}/{chat.account}/#{token}"
    return {"token": token, "url": url, "expires_at": expires_at}
