"""The commands that inspect and repair."""

import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from lastword.commands import run
from lastword.operate.printer import Printer, View, summary
from lastword.settings import CATALOG, load_settings
from lastword_producer.operations.table import Report
from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from lastword_shared.settings import Settings, masked, secrets_of

if TYPE_CHECKING:
    from lastword_shared.runtime.registry import Registry
    from lastword_shared.store import Store

T = TypeVar("T")

app = typer.Typer()
dead = typer.Typer(help="List, retry or drop the turns that were given up.", no_args_is_help=True)
app.add_typer(dead, name="dead")

Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]
Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many of the latest to show.")]
Turn = Annotated[str, typer.Argument(metavar="ID", help="A turn's id.")]
Chat = Annotated[str, typer.Argument(metavar="CHAT", help="Such as telegram:1001.")]
Sender = Annotated[str | None, typer.Option(help="A person's id, or words from their name.")]


@app.command()
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second.")] = False,
    as_json: Json = False,
) -> None:
    """Show the live workers, the backlog and what has waited longest."""
    from lastword.operate import status
    from lastword_producer.operations.status import report

    settings = fleet_settings()
    accounts, printer = settings.all_accounts(), Printer(as_json, secrets_of(settings))
    if watch:
        with_store(settings, lambda store: status.watch(store, accounts, printer))
    else:
        printer.show(with_store(settings, lambda s: report(s, accounts)), status.view)


@app.command()
def turn(turn: Turn, as_json: Json = False) -> None:
    """Say where a turn is and what it waits for, with its timeline and receipts."""
    from lastword.operate import turns
    from lastword_producer.operations.turns import one

    _show(lambda store: one(store, turn), turns.view_one, as_json)


@app.command()
def turns(
    chat: Annotated[
        str | None, typer.Argument(metavar="[CHAT]", help="Such as telegram:1001.")
    ] = None,
    sender: Sender = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the latest turns of a chat or of a person, and where each is."""
    from lastword.operate import turns
    from lastword_producer.operations.turns import latest

    if chat is None and sender is None:
        raise typer.BadParameter("name a CHAT, or a person with --sender")
    view = turns.view_chat if sender is None else turns.view_sender
    _show(lambda store: latest(store, chat, sender, limit), view, as_json, chat)


@app.command()
def chats(sender: Sender = None, limit: Limit = 20, as_json: Json = False) -> None:
    """List the chats and threads in which someone has asked, the latest first."""
    from lastword.operate.chats import view
    from lastword_producer.operations.chats import report

    _show(lambda store: report(store, sender, limit), view, as_json)


@app.command()
def trend(as_json: Json = False) -> None:
    """Show the workers, the backlog and the latency of the last hour."""
    from lastword.operate.trend import view
    from lastword_producer.operations.trend import report

    _show(report, view, as_json)


@app.command()
def failed(limit: Limit = 20, as_json: Json = False) -> None:
    """List the failed turns that were not asked again, and why each failed."""
    from lastword.operate.repairs import view_failed
    from lastword_producer.operations import turns as repairs

    _show(lambda store: repairs.failed_turns(store, limit), view_failed, as_json)


@app.command()
def scheduled(
    chat: Annotated[str | None, typer.Argument(metavar="[CHAT]", help="All, if none.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")] = 20,
    as_json: Json = False,
) -> None:
    """List the messages and questions that wait for their time, soonest first."""
    from lastword.operate import scheduled

    _show(lambda store: scheduled.listing(store, chat, limit), scheduled.view, as_json)


@app.command()
def cancel(turn: Turn, as_json: Json = False) -> None:
    """Cancel a scheduled message or question, which erases it."""
    from lastword.operate import scheduled

    _show(lambda store: scheduled.cancel(store, turn), summary, as_json)


@app.command("retry")
def ask_again(turn: Turn, as_json: Json = False) -> None:
    """Ask the question of a failed turn again, with its files, as a new turn."""
    from lastword_producer.operations import turns as repairs

    _show(lambda store: repairs.ask_again(store, turn), summary, as_json)


@app.command("prompts")
def list_prompts(
    chat: Annotated[str | None, typer.Argument(metavar="[CHAT]", help="Only this chat's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")] = 20,
    as_json: Json = False,
) -> None:
    """List the prompts that wait for a decision."""
    from lastword.operate import prompts

    _show(lambda store: prompts.waiting(store, chat, limit), prompts.view, as_json, chat)


@app.command()
def decide(
    prompt: Annotated[str, typer.Argument(metavar="ID", help="A prompt's id.")],
    answer: Annotated[str, typer.Argument(help="A choice, such as approve, or words.")] = "",
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the prompt.")] = False,
    by: Annotated[str, typer.Option(help="The name to show as who decided.")] = "",
    as_json: Json = False,
) -> None:
    """Decide a prompt, whoever its approvers are."""
    from lastword.operate import prompts

    _show(lambda store: prompts.decide(store, prompt, answer, cancel, by), summary, as_json)


@dead.command("list")
def list_dead(limit: Limit = 20, as_json: Json = False) -> None:
    """List the dead letters, and why each died."""
    from lastword.operate.repairs import view_dead_letters
    from lastword_producer.operations import turns as repairs

    _show(lambda store: repairs.dead_letters(store, limit), view_dead_letters, as_json)


@dead.command()
def retry(turn: Turn, as_json: Json = False) -> None:
    """Deliver a dead letter's answer and files again, as a new turn."""
    from lastword_producer.operations import turns as repairs

    _show(lambda store: repairs.retry(store, turn), summary, as_json)


@dead.command()
def drop(turn: Turn, as_json: Json = False) -> None:
    """Take a turn off the dead letters without delivering it."""
    from lastword_producer.operations import turns as repairs

    _show(lambda store: repairs.drop(store, turn), summary, as_json)


@app.command()
def forget(
    chat: Annotated[
        str,
        typer.Argument(metavar="CHAT", help="Such as telegram:1001. With --person, an account."),
    ],
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase this person from all its chats.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Erase what is stored about a chat and its threads, or a person. This cannot be undone."""
    from lastword.operate import repairs
    from lastword_shared.store.people.erasure import forget_person

    if person is None:
        _show(lambda store: repairs.forget(store, chat), summary, as_json, chat)
    elif ":" in chat:
        raise typer.BadParameter("with --person, name an account, such as telegram, and not a chat")
    else:
        show_with_registry(lambda registry: forget_person(registry, chat, person), summary, as_json)


@app.command()
def shards(
    chat: Annotated[str | None, typer.Argument(metavar="[CHAT]", help="Only this chat's.")] = None,
    as_json: Json = False,
) -> None:
    """List the shards, each with the prefix of its keys and its primary."""
    from lastword.operate import shards

    _show(lambda store: shards.listing(store, chat), shards.view, as_json, chat)


@app.command()
def reshard(
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="URL", envvar="RESHARD_FROM", help="The old Redis, if it is another."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Move a stopped deployment onto the shards that the settings name. It can be repeated."""
    from lastword.operate import shards

    settings = fleet_settings()
    if not settings.redis_url:
        raise SettingsError("LASTWORD_REDIS_URL is not set: name the Redis to move to")
    url = settings.redis_url.get_secret_value()
    report = run(shards.reshard(settings, url, shards.checked_url(source) if source else url))
    Printer(as_json, secrets_of(settings)).show(report, summary)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check the settings, accounts, providers, tools and Redis, and say what to fix."""
    from lastword.cli import doctor

    try:
        settings = fleet_settings()
    except SettingsError as error:
        report, secrets = doctor.unreadable(error), set()
    else:
        with redirect_stdout(sys.stderr):  # a file of tools may print as it loads
            report, secrets = run(doctor.examine(settings)), secrets_of(settings)
    Printer(as_json, secrets).show(report, doctor.view)
    raise typer.Exit(0 if report["ok"] else 1)


@app.command()
def config(as_json: Json = False) -> None:
    """Print the settings in force, with secrets masked."""
    from lastword.operate import config

    Printer(as_json).show(masked(load_settings()), config.view)


def fleet_settings(chat: Address | None = None) -> Settings:
    from lastword.local.own_redis import joining_redis, with_prefix_of

    logging.basicConfig(handlers=[logging.NullHandler()])  # what matters is in the report
    settings = joining_redis(load_settings(), chat)
    return with_prefix_of(settings, chat) if chat else settings


def _show(
    make: Callable[["Store"], Awaitable[Report]], view: View, as_json: bool, chat: str | None = None
) -> None:
    settings = fleet_settings(Address.parse(chat) if chat else None)
    Printer(as_json, secrets_of(settings)).show(with_store(settings, make), view)


def with_store(settings: Settings, work: Callable[["Store"], Awaitable[T]]) -> T:
    from lastword_shared.store import Store

    if not settings.redis_url:
        raise SettingsError(
            "lastword is not running here, and LASTWORD_REDIS_URL is not set: "
            "start `lastword up`, or name the Redis of a fleet"
        )

    async def working() -> T:
        store = Store(settings)
        try:
            await store.shards.check_access()
            return await work(store)
        finally:
            await store.close()

    return run(working())


def show_with_registry(
    make: Callable[["Registry"], Awaitable[Report]], view: View, as_json: bool
) -> Report:
    report, secrets = report_with_registry(make)
    Printer(as_json, secrets).show(report, view)
    return report


def report_with_registry(
    make: Callable[["Registry"], Awaitable[Report]],
) -> tuple[Report, set[str]]:
    """Returns the settings' secrets too, which must be kept out of what is shown."""
    from lastword_shared.runtime.registry import Registry

    settings = fleet_settings()
    report = with_store(settings, lambda store: make(Registry(store, settings, CATALOG)))
    return report, secrets_of(settings)
