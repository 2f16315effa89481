"""The commands that inspect and change a fleet. Most are made from the table of operations.

Those that are written out here read a file, ask at the terminal, or need no running fleet.
"""

import asyncio
import inspect
import json
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, redirect_stdout
from dataclasses import replace
from datetime import datetime
from functools import partial, reduce
from inspect import Parameter
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import orjson
import typer
import yaml
from pydantic.fields import FieldInfo

from lastword.local.data_folders import Instance, folder_of, known_folders
from lastword.local.own_redis import joining_redis, with_prefix_of, with_redis
from lastword.local.stack import own_url
from lastword.settings import CATALOG, load_settings
from lastword_producer.operations.reports import Report, short_name, summary
from lastword_producer.operations.sentences import sentences_in
from lastword_producer.operations.table import OPERATIONS, Context, Operation, WrongUsage
from lastword_shared.decoding import decode
from lastword_shared.errors import InvalidInput, LimitExceeded, SettingsError, Unavailable
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.runtime.registry import SETTINGS_BYTES
from lastword_shared.settings import Settings, masked, secrets_of
from lastword_shared.store import Store
from lastword_shared.store.migrations import require_current
from lastword_shared.store.people.access import Rule
from .printer import Printer
from .reshard import checked_url, move_onto_shards
from .stdio import run

WATCH_SECONDS = 1
_GROUPS = {
    "dead": "List, retry or drop the turns that were given up.",
    "accounts": "Add, change and remove bots at run time.",
    "access": "List or clear what was allowed and denied.",
    "tokens": "Make, list and revoke the tokens of the HTTP API.",
    "hooks": "List the hooks, or have one sent its events again.",
}
# A Telegram group's id starts with a minus, and would be taken for an option.
_TAKES_AN_ID = {"ignore_unknown_options": True}

T = TypeVar("T")
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]
AccountArgument = Annotated[str, typer.Argument(metavar="ACCOUNT", help="An account's name.")]
IdOrChoice = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="A person's id, or a group's. Without it, pick a refused one."
    ),
]

app = typer.Typer(pretty_exceptions_enable=False)
_groups = {name: typer.Typer(help=text, no_args_is_help=True) for name, text in _GROUPS.items()}
for _name, _group in _groups.items():
    app.add_typer(_group, name=_name)


def _add_command(operation: Operation) -> None:
    def command(as_json: bool, **given: Any) -> None:
        _show(operation.name, as_json, **given)

    described = operation.input.model_fields
    parameters = [_as_typer(each, described[each.name]) for each in operation.parameters]
    parameters += [Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    group, _, name = operation.command.rpartition(" ")
    settings = _TAKES_AN_ID if "subject" in operation.input.model_fields else None
    parent = _groups[group] if group else app
    parent.command(name, help=operation.help, context_settings=settings)(command)


def _as_typer(parameter: Parameter, described: FieldInfo) -> Parameter:
    options: dict[str, Any] = {"help": described.description, "metavar": described.title}
    for bound in described.metadata:
        options["min"] = getattr(bound, "ge", options.get("min"))
        options["max"] = getattr(bound, "le", options.get("max"))
    flag = "--" + parameter.name.rstrip("_").replace("_", "-")
    is_option = parameter.kind is parameter.KEYWORD_ONLY
    mark = typer.Option(flag, **options) if is_option else typer.Argument(**options)
    return parameter.replace(annotation=Annotated[_as_typed(described.annotation), mark])


def _as_typed(kind: Any) -> Any:
    """Times and the items of lists stay text, since the operation reads those itself."""
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, map(_as_typed, get_args(kind)))
    return list[str] if get_origin(kind) is list else str if kind is datetime else kind


@app.command(help=OPERATIONS["get_status"].help)
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second.")] = False,
    as_json: AsJson = False,
) -> None:
    if not watch:
        _show("get_status", as_json)
        return
    settings = fleet_settings()
    _with_context(settings, partial(watch_status, Printer(as_json, secrets_of(settings))))


async def watch_status(printer: Printer, context: Context) -> None:
    """Redis must be there at first. A later outage is something to watch."""
    operation = OPERATIONS["get_status"]
    latest = await operation.run(context)
    while True:
        printer.start_over()
        printer.show(latest, operation.view)
        await asyncio.sleep(WATCH_SECONDS)
        try:
            latest = await operation.run(context)
        except Unavailable as error:
            latest = {"error": str(error)}


@_groups["accounts"].command(help=OPERATIONS["put_account"].help)
def add(
    name: AccountArgument,
    file: Annotated[
        Path | None, typer.Argument(help="Its settings, as JSON or YAML. Without it, stdin.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    _show("put_account", as_json, name=name, body=_read_settings(file))


@_groups["accounts"].command(help=OPERATIONS["reseal_accounts"].help)
def reseal(as_json: AsJson = False) -> None:
    raise typer.Exit(1 if _show("reseal_accounts", as_json)["unreadable"] else 0)


@app.command(context_settings=_TAKES_AN_ID)
def allow(account: AccountArgument, subject: IdOrChoice = None, as_json: AsJson = False) -> None:
    """Let a person ask, or everyone in one group, beside those in allowed_users."""
    _put_rule(account, subject, "allow", as_json)


@app.command(context_settings=_TAKES_AN_ID)
def deny(account: AccountArgument, subject: IdOrChoice = None, as_json: AsJson = False) -> None:
    """Keep a person out, or everyone in one group, whatever else would allow them."""
    _put_rule(account, subject, "deny", as_json)


@app.command()
def reshard(
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="URL", envvar="RESHARD_FROM", help="The old Redis, if it is another."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Move a stopped deployment onto the shards that the settings name.

    It can be repeated.
    """

    settings = fleet_settings()
    if not settings.redis_url:
        raise SettingsError("LASTWORD_REDIS_URL is not set: name the Redis to move to")
    url = settings.redis_url.get_secret_value()
    report = run(move_onto_shards(settings, url, checked_url(source) if source else url))
    Printer(as_json, secrets_of(settings)).show(report, summary)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the settings, accounts, providers, tools and Redis, and say what to fix."""
    from . import doctor

    try:
        settings = fleet_settings()
    except SettingsError as error:
        report, secrets = doctor.unreadable(error), set()
    else:
        with redirect_stdout(sys.stderr):  # a file of tools may print as it loads
            report, secrets = run(doctor.examine(settings)), secrets_of(settings)
    Printer(as_json, secrets).show(report, doctor.view)
    raise typer.Exit(0 if report["ok"] else 1)


@app.command(help=OPERATIONS["list_sentences"].help)
def sentences(
    language: Annotated[str, typer.Option(metavar="TAG", help="Such as de.")] = "en",
    as_json: AsJson = False,
) -> None:
    Printer(as_json).show(dict(sentences_in(language)), OPERATIONS["list_sentences"].view)


@app.command()
def config(as_json: AsJson = False) -> None:
    """Print the settings in force, with secrets masked."""

    Printer(as_json).show(masked(load_settings()), lambda settings: [list(_leaves(settings))])


def fleet_settings(chat: Address | None = None) -> Settings:

    logging.basicConfig(handlers=[logging.NullHandler()])  # what matters is in the report
    settings = joining_redis(load_settings(), chat)
    return with_prefix_of(settings, chat) if chat else settings


def _show(name: str, as_json: bool, /, **given: Any) -> Report:
    """Runs an operation, and prints its report."""
    operation, chat = OPERATIONS[name], given.get("chat") or ""
    if str(given.get("subject")).startswith("--"):
        raise typer.BadParameter(f"there is no option {given['subject'][:40]!r}")
    settings = fleet_settings(Address.parse(chat) if chat.startswith(f"{TERMINAL}:") else None)
    with ExitStack() as stack:
        # A `lastword up` that refuses to start has taken its own Redis down with it.
        lacks_redis = operation.starts_redis and not settings.redis_url
        if lacks_redis and folder_of(Instance.of(settings), known_folders()):
            warn = partial(print, file=sys.stderr)
            settings = stack.enter_context(with_redis(settings, warn, own_home=True))
        try:
            report = _with_context(settings, partial(operation.run, **given), name == "migrate")
        except WrongUsage as error:
            raise typer.BadParameter(str(error)) from None
    Printer(as_json, secrets_of(settings)).show(report, operation.view)
    return report


def _with_context(
    settings: Settings, work: Callable[[Context], Awaitable[T]], any_format: bool = False
) -> T:
    if not settings.redis_url:
        raise SettingsError(
            "lastword is not running here, and LASTWORD_REDIS_URL is not set: "
            "start `lastword up`, or name the Redis of a fleet"
        )

    async def working() -> T:
        async with aclosing(Store(settings)) as store:
            await store.shards.check_access()
            if not any_format:
                await require_current(store)
            url = own_url(settings.http.host, settings.http.port)
            return await work(replace(Context.of(store, CATALOG), own_url=url))

    return run(working())


def _put_rule(account: str, subject: str | None, rule: Rule, as_json: bool) -> None:
    chosen = _pick_refused(account) if subject is None else subject
    _show("set_rule", as_json, account=account, subject=chosen, body={"rule": rule})


def _pick_refused(account: str) -> str:
    """Asks for a number from the list as it was shown, so that no newcomer takes anyone's place."""
    listing = partial(OPERATIONS["list_refused"].run, account=account)
    if not (choices := _choices_among(_with_context(fleet_settings(), listing))):
        raise InvalidInput(f"{account} has refused nobody lately, so give an id")
    with redirect_stdout(sys.stderr):
        rows = [(number, *choice) for number, choice in enumerate(choices, 1)]
        Printer(as_json=False).show({}, lambda _: [rows])
        number = typer.prompt("Number", type=int)
    if not 1 <= number <= len(choices):
        raise InvalidInput(f"the number must be from 1 to {len(choices)}")
    return str(choices[number - 1][0])


def _choices_among(report: Report) -> list[tuple[str, str]]:
    """Each refused person and each group that they wrote in, as an id and a description."""
    people = [(r["id"], short_name(r["name"])) for r in report["refused"]]
    groups = {
        r["chat"].partition(":")[2]: f"everyone in the group {short_name(r['group'])}"
        for r in report["refused"]
        if r["group"]
    }
    return [*people, *groups.items()]


def _read_settings(file: Path | None) -> object:
    """They come from a file or a pipe, since other users can see a command's arguments."""

    try:
        with file.open("rb") if file else sys.stdin.buffer as source:
            data = source.read(SETTINGS_BYTES + 1)
    except OSError as error:  # The name is left out, since it may be a token given by mistake.
        raise InvalidInput(f"the file of settings cannot be read: {error.strerror}") from None
    if len(data) > SETTINGS_BYTES:
        raise LimitExceeded(f"an account's settings may have {SETTINGS_BYTES:,} bytes")
    text = decode(data, "the settings")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _as_yaml(text)


def _as_yaml(text: str) -> object:
    try:
        # Each value stays text, so that +15550100 and 0123 do not become other numbers.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:  # Its text would quote the line.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"the settings are neither JSON nor YAML{where}") from None


def _leaves(section: Report, within: str = "") -> Iterator[tuple[str, str]]:
    for name, value in section.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{within}{name}.")
        else:
            yield f"{within}{name}", json.dumps(value, ensure_ascii=False)


for _operation in OPERATIONS.values():
    if _operation.command:
        _add_command(_operation)
