"""Opens and closes a web chat to a browser."""

from typing import Annotated, NotRequired

from pydantic import Field, ValidationError
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput, describe_invalid
from lastword_shared.model.address import API, Address
from lastword_shared.platform import hosted
from lastword_shared.platform.hosted import HostedAccount, IssuedPass, PassRequest
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings import Settings
from .table import Context, Names, operation

WebChat = Annotated[str, Names.CHAT, Field(description="A web chat, such as web:customer-42.")]

LOCAL = "local"
"""The name of the chat that `lastword up` serves when it has no account."""
LOCAL_PASS_SECONDS = 86_400
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def local_account(settings: Settings, kind: type[HostedAccount]) -> HostedAccount | None:
    """The account that `lastword up` adds to these settings for its local chat.

    It is None if the settings say anything about accounts, or others could reach the port.
    """
    account = kind.model_validate({"enabled": True, "pass_seconds": LOCAL_PASS_SECONDS})
    # With a key, accounts may be added at run time.
    has_accounts = settings.all_accounts() or settings.secret_key
    if has_accounts or getattr(settings, account.platform) or settings.http.host not in _LOOPBACK:
        return None
    return account


class Revoked(TypedDict):
    chat: str
    summary: NotRequired[str]


@operation("manage", route="POST /chats/{chat}/tokens")
async def issue_pass(
    context: Context, chat: WebChat, body: PassRequest | None = None
) -> IssuedPass:
    """Issue a pass, and a link with it, that opens one web chat for a limited time."""
    await context.registry.refresh()
    address, wanted = Address.parse(chat), body or PassRequest()
    account = None if address.account == API else context.registry.get(address.account)
    return await hosted.issue_pass(context.store.passes, account, address, wanted, context.own_url)


@operation(
    "manage", command="link", recorded_as="issue_pass", view=lambda report: [[[report["url"]]]]
)
async def make_link(
    context: Context,
    chat: WebChat,
    *,
    sender: Annotated[str | None, Field(description="The person's id.")] = None,
    name: Annotated[str, Field(description="The person's name.")] = "",
    seconds: Annotated[float | None, Field(description="How long the link works.")] = None,
) -> IssuedPass:
    """Print a link that opens one web chat for a limited time."""
    try:
        wanted = PassRequest.model_validate(
            {"sender": {"id": sender, "name": name}, "seconds": seconds}
        )
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error)) from None
    address = Address.parse(chat)
    if address.chat == LOCAL and (local := infer_local(context.registry, address.account)):
        return await hosted.issue_pass(
            context.store.passes, local, address, wanted, context.own_url
        )
    return await issue_pass(context, chat, wanted)


def infer_local(registry: Registry, account: str) -> HostedAccount | None:
    """No settings name that account, so a command beside `lastword up` has to infer it."""
    kind = registry.catalog.settings.get(account)
    if kind and issubclass(kind, HostedAccount):
        return local_account(registry.settings, kind)
    return None


@operation("manage", route="DELETE /chats/{chat}/tokens")
async def revoke_passes(context: Context, chat: WebChat) -> Revoked:
    """End every pass to one web chat."""
    await context.store.passes.revoke(Address.parse(chat))
    return {"chat": chat}


@operation("manage", command="unlink", recorded_as="revoke_passes")
async def end_links(context: Context, chat: WebChat) -> Revoked:
    """End every link to one web chat."""
    return {**await revoke_passes(context, chat), "summary": f"No link opens {chat} any more."}
