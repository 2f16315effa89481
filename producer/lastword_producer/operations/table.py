"""The table of operations. An operator's or a program's action is declared once, with `operation`.

Its command, its route, its entry in the OpenAPI description and its masking all come from that. The
function's signature is its input and its output, and its docstring is its help.

| Parameter | On the command line | Over HTTP |
|---|---|---|
| positional | an argument | a part of the path, in order, and then of the query |
| keyword-only | an option | a part of the query |
| `key` | | the header `Idempotency-Key` |
| `body` | | the JSON body |
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from lastword_producer.writing.programs import Programs
from lastword_shared.errors import InvalidInput, describe_invalid
from lastword_shared.platform.catalog import Catalog
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.masking import Scrubber
from lastword_shared.store import Store

Report = dict[str, Any]
Table = Sequence[Sequence[object]]
View = Callable[[Report], Iterable[Table]]
"""How a report looks in a terminal."""

# Only these can quote a user, a model or a server. Elsewhere a secret such as "dead" is chance.
_QUOTING = {"summary", "question", "answer", "error", "reason", "detail", "preview", "text"}


def scrubbed(value: Any, scrub: Scrubber, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: scrubbed(item, scrub, key) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) and name in _QUOTING else value


def moment(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def summary(report: Report) -> list[Table]:
    """The view of a report that is one sentence."""
    return [[[report["summary"]]]]


def table(heads: Sequence[str], rows: Table, if_empty: str, *below: str) -> list[Table]:
    """The view of a list, with any sentences that are to stand below it."""
    return [[heads, *rows], [[line] for line in below]] if rows else [[[if_empty]]]


def short_name(name: str) -> str:
    return shortened(name, 40) or "-"


F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
Scope = Literal["send", "ask", "read", "decide", "manage"]

Chat = Annotated[str, Field(description="A chat, such as telegram:1001.")]
OneChat = Annotated[str | None, Field(description="Only this chat.")]
TurnId = Annotated[str, Field(title="ID", description="A turn's id.")]
AccountName = Annotated[str, Field(title="ACCOUNT", description="An account's name.")]
OneAccount = Annotated[str | None, Field(description="Only this account.")]
Key = Annotated[str | None, Field(description="The same key again does nothing more.")]


class OverHttp:
    """In a parameter's annotation, these arguments of `Field` hold for the route alone."""

    def __init__(self, **overrides: Any) -> None:
        self.overrides = overrides


Limit = Annotated[int, Field(ge=1, le=1000, description="How many to show.")]
TurnLimit = Annotated[Limit, OverHttp(le=100)]
"""A turn comes with its whole answer, and ingress has other work than to carry those."""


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

    @classmethod
    def of(cls, store: Store, catalog: Catalog) -> Self:
        return cls(store, Registry(store, store.settings, catalog), Programs(store, store.settings))


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Awaitable[Any]]
    scope: Scope
    route: str = ""
    """Its method and its path under /v1."""
    command: str = ""
    view: View = summary
    is_masked: bool = True
    """Whether secrets are taken out of its report. A program gets its own turn's text as it is."""
    starts_redis: bool = False
    """Whether its command starts the Redis of a `lastword up` that has stopped."""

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
    def input(self) -> type[BaseModel]:
        return self._model(over_http=False)

    @cached_property
    def http_input(self) -> type[BaseModel]:
        return self._model(over_http=True)

    @property
    def needs_body(self) -> bool:
        return "body" in self.input.model_fields and self.input.model_fields["body"].is_required()

    @property
    def output(self) -> Any:
        return inspect.signature(self.function).return_annotation

    async def run(self, context: Context, /, **given: object) -> Report:
        """Checks the arguments, acts, and returns the report as plain JSON."""
        try:
            arguments = self.input.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(describe_invalid(error).removeprefix("body.")) from None
        result = await self.function(context, **dict(arguments))
        return dict(self._output.dump_python(result, mode="json", warnings=False))

    @cached_property
    def _output(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.output)

    def _model(self, over_http: bool) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for each in self.parameters:
            overrides: dict[str, Any] = {}
            for mark in getattr(each.annotation, "__metadata__", ()) if over_http else ():
                overrides |= mark.overrides if isinstance(mark, OverHttp) else {}
            default = overrides.pop("default", ... if each.default is each.empty else each.default)
            fields[each.name] = Annotated[each.annotation, Field(**overrides)], default
        config = ConfigDict(extra="forbid", hide_input_in_errors=True)
        return create_model(self.name, __config__=config, **fields)


OPERATIONS: dict[str, Operation] = {}
"""By name. Importing the package fills it."""


def operation(scope: Scope, **declared: Any) -> Callable[[F], F]:
    """Enters a function in the table. The keywords are the fields of `Operation`."""

    def enter(function: F) -> F:
        OPERATIONS[function.__name__] = Operation(function, scope, **declared)
        return function

    return enter
