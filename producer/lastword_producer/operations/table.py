"""The table of operations. An operator's or a program's action is declared once, with `operation`.

Its command, its route, its entry in the OpenAPI description and its masking all come from that. The
function's signature is its input and its output, and its docstring is its help.

| Parameter | On the command line | Over HTTP |
|---|---|---|
| positional | an argument | a part of the path, in order, and then of the query |
| keyword-only | an option | a part of the query, or with `in_body` a field of the JSON body |
| `key` | | the header `Idempotency-Key` |
| `body` | | the JSON body |

A parameter `from_` is `from` and `--from`. One of the type `Chat`, `OneChat`, `TurnId`,
`PromptId`, `AccountName` or `OneAccount` is confined to the caller's accounts before the function
runs. A function that lists, or reads a name from anywhere else, asks `context.caller` itself.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from enum import Enum, auto
from functools import cached_property, partial
from inspect import Parameter
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.alias_generators import to_pascal

from lastword_producer.writing.programs import Programs
from lastword_shared.errors import InvalidInput, NotFound, describe_invalid
from lastword_shared.model.address import Address
from lastword_shared.model.tokens import Scope
from lastword_shared.platform.catalog import Catalog
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.runtime.registry import Registry
from lastword_shared.store import Store
from .callers import COMMAND_LINE, Caller, Forbidden
from .reports import Report, View, summary

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class Names(Enum):
    """In a parameter's annotation, this says what its value names."""

    ACCOUNT = auto()
    CHAT = auto()
    TURN = auto()
    PROMPT = auto()
    SUBJECT = auto()
    """Anything else that the record of an action should name, such as a person or a hook."""


Chat = Annotated[str, Names.CHAT, Field(description="A chat, such as telegram:1001.")]
OneChat = Annotated[str | None, Names.CHAT, Field(description="Only this chat.")]
TurnId = Annotated[str, Names.TURN, Field(title="ID", description="A turn's id.")]
PromptId = Annotated[str, Names.PROMPT, Field(title="ID", description="A prompt's id.")]
AccountName = Annotated[
    str, Names.ACCOUNT, Field(title="ACCOUNT", description="An account's name.")
]
OneAccount = Annotated[str | None, Names.ACCOUNT, Field(description="Only this account.")]
Key = Annotated[str | None, Field(description="The same key again does nothing more.")]


class OverHttp:
    """In a parameter's annotation, these arguments of `Field` hold for the route alone."""

    def __init__(self, **overrides: Any) -> None:
        self.overrides = overrides


Limit = Annotated[int, Field(ge=1, le=1000, description="How many to show.")]
TurnPageLimit = Annotated[Limit, OverHttp(le=100)]
"""A turn comes with its whole answer, and ingress has other work than to carry those."""
After = Annotated[
    str | None,
    Field(max_length=4000, title="CURSOR", description="The `next` of the page before."),
]


def iso_text(given: str) -> str:
    """A typed date or time, ready to parse. In a query, an offset's plus may arrive as a space."""
    return re.sub(r"(:[0-9.]+) (?=[0-9:]{2,5}$)", r"\1+", given.strip()[:64].upper())


def _read_time(time_of_day: time, given: object) -> object:
    """Reads an ISO time, or a date as that time of its day. Without an offset, it is in UTC."""
    if not isinstance(given, str):
        return given
    text = iso_text(given)
    try:
        is_date = len(text) <= len("2026-03-31")
        read = (
            datetime.combine(date.fromisoformat(text), time_of_day)
            if is_date
            else datetime.fromisoformat(text)
        )
    except ValueError:
        raise ValueError("write a date, as in 2026-03-31, or 2026-03-31T14:00:00Z") from None
    if not 1970 <= read.year < 9000:
        raise ValueError("the year must be from 1970 to 8999")
    return read if read.tzinfo else read.replace(tzinfo=UTC)


Since = Annotated[
    datetime | None,
    BeforeValidator(partial(_read_time, time.min)),
    Field(title="TIME", description="From this date or ISO time on."),
]
Until = Annotated[
    datetime | None,
    BeforeValidator(partial(_read_time, time.max)),
    Field(title="TIME", description="Up to and including this date or ISO time."),
]


class WrongUsage(InvalidInput):
    """The arguments do not go together."""


@dataclass
class Context:
    """What an operation works with."""

    store: Store
    registry: Registry
    programs: Programs
    own_url: str = ""
    """Where a browser reaches ingress, unless the account says."""
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    caller: Caller = COMMAND_LINE
    archive_readers: FairSemaphore = field(default_factory=lambda: FairSemaphore(4))
    """Each takes a connection, so no token can use up those of the archive's database."""

    @classmethod
    def of(cls, store: Store, catalog: Catalog, caller: Caller = COMMAND_LINE) -> Self:
        registry = Registry(store, store.settings, catalog)
        return cls(store, registry, Programs(store, store.settings), caller=caller)

    async def note_own(self, chat: str, turn: str) -> None:
        """Notes that the caller has begun this turn, which `own_scopes` then let it reach."""
        if not self.caller.is_operator:
            note = partial(self.store.tokens.note_origin, chat, turn, self.caller.name)
            await retry_redis(note, BRIEFLY)


_STRICT = ConfigDict(extra="forbid", hide_input_in_errors=True)


@dataclass(frozen=True, eq=False)
class Operation:
    function: Callable[..., Awaitable[Any]]
    scope: Scope | None
    """With None, any token may run it."""
    route: str = ""
    """Its method and its path under /v1."""
    command: str = ""
    view: View = summary
    is_masked: bool = True
    """Whether secrets are taken out of its report. A program gets its own turn's text as it is."""
    starts_redis: bool = False
    """Whether its command starts the Redis of a `lastword up` that has stopped."""
    in_body: bool = False
    """Whether its keyword-only parameters come in a JSON body, and not in the query."""
    own_scopes: Sequence[Scope] = ()
    """Any of these is enough for a turn or a prompt that the token itself has begun."""
    if_missing: Callable[[str], Report] | None = None
    """It gives the report on a turn that is out of reach, where a missing one is no error."""
    is_fleet_wide: bool = False
    """Whether it tells of all accounts, so that a token that is limited to some is refused."""
    is_recorded: bool = False
    """Whether it is entered in the journal once it has succeeded. So is all that needs `manage`."""
    recorded_as: str = ""
    """The name of the route's operation, if this is the same action as a command."""
    erases: bool = False
    """Whether its record must name the account alone, and no person or chat."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def help(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def parameters(self) -> list[Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def names(self) -> dict[str, Names]:
        """What each parameter names, for those that name something."""
        return {each.name: kind for each in self.parameters if (kind := _named_by(each.annotation))}

    @cached_property
    def input(self) -> type[BaseModel]:
        return self._model(over_http=False)

    @cached_property
    def http_input(self) -> type[BaseModel]:
        return self._model(over_http=True)

    @cached_property
    def body_fields(self) -> list[str]:
        options = [each.name for each in self.parameters if each.kind is each.KEYWORD_ONLY]
        return [name for name in options if self.in_body and name != "key"]

    @cached_property
    def body(self) -> Any:
        """The type of its JSON body, or None if it takes none."""
        fields = self.http_input.model_fields
        if not self.in_body:
            return next((each.annotation for each in self.parameters if each.name == "body"), None)
        own: dict[str, Any] = {n: (fields[n].annotation, fields[n]) for n in self.body_fields}
        return create_model(f"{to_pascal(self.name)}Body", __config__=_STRICT, **own)

    @property
    def needs_body(self) -> bool:
        fields = self.input.model_fields
        return any(fields[n].is_required() for n in ("body", *self.body_fields) if n in fields)

    @property
    def output(self) -> Any:
        return inspect.signature(self.function).return_annotation

    async def run(self, context: Context, /, **given: object) -> Report:
        """Checks the caller and the arguments, acts, and returns the report as plain JSON."""
        self.check_caller(context.caller)
        try:
            arguments = dict(self.input.model_validate({n.rstrip("_"): given[n] for n in given}))
        except ValidationError as error:
            raise InvalidInput(describe_invalid(error).removeprefix("body.")) from None
        if "key" in arguments:
            arguments["key"] = context.caller.own_key(arguments["key"])
        for name, kind in self.names.items():
            if kind is Names.CHAT and arguments[name]:
                arguments[name] = await context.registry.find_chat(arguments[name])
        named = [(kind, arguments[name]) for name, kind in self.names.items() if arguments[name]]
        target: dict[str, str] = {}
        for kind, value in named:
            try:
                target |= await self._reach(context, kind, value)
            except (NotFound, Forbidden):
                if self.if_missing:
                    return self.if_missing(value)
                raise
        result = await self.function(context, **arguments)
        if self.is_recorded:
            await self._record(context, target)
        report = dict(self._output.dump_python(result, mode="json", warnings=False))
        context.caller.hide_other_chats(report)
        return report

    def check_caller(self, caller: Caller) -> None:
        """Refuses a caller who may not run it with any arguments."""
        if self.scope and caller.scopes.isdisjoint(self.own_scopes):
            caller.check_scope(self.scope)
        if self.is_fleet_wide and caller.accounts is not None:
            raise Forbidden("this is about the whole fleet, so it needs a token for all accounts")

    async def _reach(self, context: Context, kind: Names, value: str) -> dict[str, str]:
        """Raises unless the caller may reach what a value names. Returns that, for the record."""
        caller = context.caller
        match kind:
            case Names.SUBJECT:
                return {"subject": value}
            case Names.ACCOUNT:
                caller.check_account(value)
                return {"account": value}
            case Names.CHAT:
                if caller.accounts is not None:
                    caller.check_account(Address.parse(value).account)
                return {"account": value.partition(":")[0], "chat": value}
            case _:
                return await self._reach_turn(context, kind, value)

    async def _reach_turn(self, context: Context, kind: Names, value: str) -> dict[str, str]:
        """`_reach` for a turn or a prompt. One that is out of reach seems not to exist."""
        caller = context.caller
        has_scope = self.scope in caller.scopes
        sees_all = has_scope and caller.accounts is None
        if sees_all and not self.is_recorded:
            return {}
        turn = value.rpartition("-")[0] if kind is Names.PROMPT else value
        origin = await retry_redis(lambda: context.store.tokens.read_origin(turn), BRIEFLY)
        is_seen = origin and caller.may_see(account := origin.chat.partition(":")[0])
        if origin and is_seen and (has_scope or origin.token == caller.name):
            return {"account": account, "chat": origin.chat, "turn": turn}
        if sees_all:
            return {}
        noun = kind.name.lower()
        if has_scope:
            raise NotFound(f"there is no {noun} {value[:40]!r}, or it has expired")
        raise Forbidden(
            f"the token {caller.name} has begun no {noun} {value[:40]!r} that is still kept, and "
            f"any other needs the scope {self.scope}"
        )

    async def _record(self, context: Context, target: dict[str, str]) -> None:
        named = {"account": target.get("account", "")} if self.erases else target
        name, token = self.recorded_as or self.name, context.caller.name
        await context.store.journal.record_action(name, token=token, **named)

    @cached_property
    def _output(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.output)

    def _model(self, over_http: bool) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for each in self.parameters:
            overrides: dict[str, Any] = {}
            for mark in getattr(each.annotation, "__metadata__", ()) if over_http else ():
                overrides |= mark.overrides if isinstance(mark, OverHttp) else {}
            overrides |= {"alias": each.name[:-1]} if each.name.endswith("_") else {}
            default = overrides.pop("default", ... if each.default is each.empty else each.default)
            fields[each.name] = Annotated[each.annotation, Field(**overrides)], default
        return create_model(self.name, __config__=_STRICT, **fields)


def _named_by(annotation: Any) -> Names | None:
    if isinstance(annotation, Names):
        return annotation
    return next(filter(None, map(_named_by, get_args(annotation))), None)


OPERATIONS: dict[str, Operation] = {}
"""By name. Importing the package fills it."""


def operation(scope: Scope | None, **declared: Any) -> Callable[[F], F]:
    """Enters a function in the table. The keywords are the fields of `Operation`."""

    declared.setdefault("is_recorded", scope == "manage")

    def enter(function: F) -> F:
        OPERATIONS[function.__name__] = Operation(function, scope, **declared)
        return function

    return enter
