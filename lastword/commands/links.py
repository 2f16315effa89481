"""The commands that open and close a chat in a browser."""

from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from lastword.commands.operate import Json, show_with_registry
from lastword.operate.printer import summary
from lastword_producer.operations.table import Report
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.platform.hosting import PassRequest, issue_pass

if TYPE_CHECKING:
    from lastword_shared.runtime.registry import Registry

app = typer.Typer()

Chat = Annotated[str, typer.Argument(metavar="CHAT", help="Such as web:customer-42.")]


@app.command()
def link(
    chat: Chat,
    sender: Annotated[str | None, typer.Option(help="The person's id.")] = None,
    name: Annotated[str, typer.Option(help="The person's name.")] = "",
    seconds: Annotated[float | None, typer.Option(help="How long the link works.")] = None,
    as_json: Json = False,
) -> None:
    """Print a link that opens one web chat for a limited time."""
    from lastword.local.stack import own_url

    address = Address.parse(chat)
    try:
        given = {"sender": {"id": sender, "name": name}, "seconds": seconds}
        wanted = PassRequest.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    async def issue(registry: "Registry") -> Report:
        await registry.refresh()
        account, http = registry.get(address.account), registry.settings.http
        url = own_url(http.host, http.port)
        return await issue_pass(registry.store.passes, account, address, wanted, url)

    show_with_registry(issue, lambda report: [[[report["url"]]]], as_json)


@app.command()
def unlink(chat: Chat, as_json: Json = False) -> None:
    """End every link to one web chat."""
    address = Address.parse(chat)

    async def revoke(registry: "Registry") -> Report:
        await registry.store.passes.revoke(address)
        return {"chat": chat, "summary": f"No link opens {chat} any more."}

    show_with_registry(revoke, summary, as_json)
