"""The commands for accounts, access and usage."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lastword.commands.operate import (
    Json,
    fleet_settings,
    report_with_registry,
    show_with_registry,
    with_store,
)
from lastword.operate import administration as views
from lastword.operate.printer import Printer, summary
from lastword_producer.operations.table import Report
from lastword_shared.errors import InvalidInput
from lastword_shared.settings import secrets_of

if TYPE_CHECKING:
    from lastword_shared.runtime.registry import Registry
    from lastword_shared.store import Store
    from lastword_shared.store.people.access import Rule

app = typer.Typer()
accounts = typer.Typer(help="Add, change and remove bots at run time.", no_args_is_help=True)
app.add_typer(accounts, name="accounts")
rules = typer.Typer(help="List or clear what was allowed and denied.", no_args_is_help=True)
app.add_typer(rules, name="access")

Name = Annotated[str, typer.Argument(metavar="ACCOUNT", help="An account's name.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A person's id, or a group's.")]
IdOrChoice = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="A person's id, or a group's. Without it, pick a refused one."
    ),
]
# A Telegram group's id starts with a minus, and would be taken for an option.
TAKES_AN_ID = {"ignore_unknown_options": True}


class By(StrEnum):
    PERSON = "person"
    CHAT = "chat"
    ACCOUNT = "account"
    DAY = "day"


@accounts.command("list")
def list_accounts(as_json: Json = False) -> None:
    """List the accounts in the settings, and those that were added at run time."""
    from lastword_producer.operations import accounts as changes

    show_with_registry(changes.list_accounts, views.accounts, as_json)


@accounts.command()
def add(
    name: Name,
    file: Annotated[
        Path | None, typer.Argument(help="Its settings, as JSON or YAML. Without it, stdin.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add an account, or replace its settings. Its credentials are tried first."""
    from lastword_producer.operations import accounts as changes

    given = views.read_settings(file)
    show_with_registry(
        lambda registry: changes.put_account(registry, name, given), summary, as_json
    )


@accounts.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Remove an account. The turns that it has accepted are still delivered."""
    from lastword_producer.operations import accounts as changes

    show_with_registry(lambda registry: changes.remove_account(registry, name), summary, as_json)


@accounts.command()
def erase(name: Name, as_json: Json = False) -> None:
    """Remove an account, and erase its chats, people, rules and usage. This cannot be undone."""
    from lastword_shared.runtime.names import erase_account

    _show_even_if_stopped(lambda store: erase_account(store, name), as_json)


@accounts.command()
def keep(name: Name, as_json: Json = False) -> None:
    """Let the next account of this name have its data, since it is the same customer."""
    from lastword_shared.runtime.names import keep_account

    _show_even_if_stopped(lambda store: keep_account(store, name), as_json)


@accounts.command()
def reseal(as_json: Json = False) -> None:
    """Seal every account with LASTWORD_SECRET_KEY, so that the spare key can go."""
    from lastword_producer.operations import accounts as changes

    raise typer.Exit(
        1 if show_with_registry(changes.reseal_accounts, summary, as_json)["unreadable"] else 0
    )


@app.command(context_settings=TAKES_AN_ID)
def allow(account: Name, subject: IdOrChoice = None, as_json: Json = False) -> None:
    """Let a person ask, or everyone in one group, beside those in allowed_users."""
    _set_rule(account, subject, "allow", as_json)


@app.command(context_settings=TAKES_AN_ID)
def deny(account: Name, subject: IdOrChoice = None, as_json: Json = False) -> None:
    """Keep a person out, or everyone in one group, whatever else would allow them."""
    _set_rule(account, subject, "deny", as_json)


@rules.command("list")
def list_rules(account: Name, as_json: Json = False) -> None:
    """List who is allowed on an account, and who is denied."""
    from lastword_producer.operations import people

    show_with_registry(lambda registry: people.list_rules(registry, account), views.rules, as_json)


@rules.command(context_settings=TAKES_AN_ID)
def clear(account: Name, subject: Id, as_json: Json = False) -> None:
    """Take back an allow or a deny, so that allowed_users decides again."""
    _set_rule(account, subject, None, as_json)


@app.command()
def refused(
    account: Annotated[str | None, typer.Argument(help="Only this account.")] = None,
    as_json: Json = False,
) -> None:
    """List the people who have written lately and were not let in."""
    from lastword_producer.operations import people

    show_with_registry(
        lambda registry: people.list_refused(registry, account), views.refused, as_json
    )


@app.command()
def usage(
    by: Annotated[By, typer.Option(help="What each row sums up.")] = By.PERSON,
    days: Annotated[int | None, typer.Option(help="How many, up to today. Usually 30.")] = None,
    account: Annotated[str | None, typer.Option(help="Only this account.")] = None,
    limit: Annotated[int, typer.Option(help="How many rows to show.")] = 100,
    as_json: Json = False,
) -> None:
    """Show tokens and turns by person, chat, account or day."""
    from lastword_producer.operations.people import report_usage

    def report(registry: "Registry") -> Awaitable[Report]:
        return report_usage(registry.store, registry.settings, by.value, days, account, limit)

    show_with_registry(report, views.usage, as_json)


def _show_even_if_stopped(make: Callable[["Store"], Awaitable[Report]], as_json: bool) -> None:
    """A `lastword up` that refuses to start over a name has taken its own Redis down with it."""
    from lastword.local.data_folders import Instance, folder_of, known_folders
    from lastword.local.own_redis import with_redis

    settings = fleet_settings()
    with ExitStack() as stack:
        if not settings.redis_url and folder_of(Instance.of(settings), known_folders()):
            warn = partial(print, file=sys.stderr)
            settings = stack.enter_context(with_redis(settings, warn, own_home=True))
        Printer(as_json, secrets_of(settings)).show(with_store(settings, make), summary)


def _set_rule(account: str, subject: str | None, rule: "Rule | None", as_json: bool) -> None:
    from lastword_producer.operations import people

    if subject and subject.startswith("--"):
        raise typer.BadParameter(f"there is no option {subject[:40]!r}")
    chosen = _pick_refused(account) if subject is None else subject
    show_with_registry(
        lambda registry: people.set_rule(registry, account, chosen, rule), summary, as_json
    )


def _pick_refused(account: str) -> str:
    """The number refers to the list as it was shown, so a newcomer cannot take anyone's place."""
    from lastword_producer.operations import people

    report, _ = report_with_registry(lambda registry: people.list_refused(registry, account))
    choices = views.choices_among(report)
    if not choices:
        raise InvalidInput(f"{account} has refused nobody lately, so give an id")
    with redirect_stdout(sys.stderr):
        Printer(as_json=False).show({"choices": choices}, views.numbered)
        number = typer.prompt("Number", type=int)
    if not 1 <= number <= len(choices):
        raise InvalidInput(f"the number must be from 1 to {len(choices)}")
    return str(choices[number - 1][0])
