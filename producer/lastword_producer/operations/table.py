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
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from lastword_producer.operations.reports import Report, View, summary
from lastword_producer.writing.programs import Programs
from lastword_shared.errors import InvalidInput, describe_invalid
from lastword_shared.platform.catalog import Catalog
from lastword_shared.runtime.registry import Registry
from lastword_shared.store import Store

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
    skips_unknown: bool = False
    """Whether its route passes over a part of the query that it does not know."""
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
