"""An endpoint of the API, and the OpenAPI description that is made of all of them."""

import inspect
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NotRequired, Self

from aiohttp import web
from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from lastword_producer.operations.table import Operation
from lastword_shared.codec import Json
from lastword_shared.model.tokens import Scope
from lastword_shared.model.turn import KEY_CHARACTERS
from .sessions import Session

_PATH_PARAMETER = re.compile(r"\{(\w+)[^}]*\}")
_JSON = "application/json"

Handler = Callable[[web.Request, Session], Awaitable[web.StreamResponse]]


class Problem(TypedDict):
    code: str
    message: str


class Error(TypedDict):
    """docs/http-api.md lists the codes. `turn` holds what a turn's request had brought."""

    error: Problem
    turn: NotRequired[str]


@dataclass(frozen=True)
class Endpoint:
    route: str
    scope: Scope | None
    handler: Handler
    query: type[BaseModel] | None
    answers: Mapping[str, Any]
    takes: Mapping[str, Any] = field(default_factory=dict)
    """These two have the type of the body in each media type."""
    headers: Sequence[str] = ()
    required_headers: Sequence[str] = ()
    operation: Operation | None = None

    @property
    def scopes(self) -> list[Scope]:
        """A token needs one of these, if there are any."""
        own = self.operation.own_scopes if self.operation else ()
        return [self.scope, *own] if self.scope else []

    @classmethod
    def of(cls, operation: Operation, handler: Handler) -> Self:
        takes = {_JSON: operation.body} if operation.body else {}
        headers = ("Idempotency-Key",) if "key" in operation.input.model_fields else ()
        query, answers = query_of(operation), {_JSON: operation.output}
        route, scope = operation.route, operation.scope
        return cls(route, scope, handler, query, answers, takes, headers, (), operation)


@cache
def query_of(operation: Operation) -> type[BaseModel]:
    """The parameters that are not in the path, the key or the body."""
    in_path = len(_PATH_PARAMETER.findall(operation.route))
    rest = list(operation.http_input.model_fields.items())[in_path:]
    elsewhere = ("key", "body", *operation.body_fields)
    fields: dict[str, Any] = {n: (f.annotation, f) for n, f in rest if n not in elsewhere}
    return create_model("Query", __config__=ConfigDict(extra="forbid"), **fields)


def describe(endpoints: Sequence[Endpoint]) -> Json:
    bodies = [(kind, "validation") for each in endpoints for kind in each.takes.values()]
    bodies += [(kind, "serialization") for each in endpoints for kind in each.answers.values()]
    bodies.append((Error, "serialization"))
    wanted: Any = [(kind, mode, TypeAdapter(kind)) for kind, mode in bodies]
    schemas, named = TypeAdapter.json_schemas(wanted, ref_template="#/components/schemas/{model}")

    def content(kinds: Mapping[str, Any], mode: Any = "serialization") -> Json:
        by_media = {media: {"schema": schemas[kind, mode]} for media, kind in kinds.items()}
        return {"content": by_media}

    paths: dict[str, Json] = defaultdict(dict)
    for each in endpoints:
        method, path = each.route.split()
        function = each.operation.function if each.operation else each.handler
        summary, _, more = (inspect.getdoc(function) or "").partition("\n\n")
        # Generated clients name their methods by the id, so a route's function keeps its name.
        entry: Json = {
            "operationId": to_camel(function.__name__.lstrip("_")),
            "summary": summary,
            "description": f"{more}\n\n{_needs(each)}".strip(),
            "security": [{"token": [scope]} for scope in each.scopes] or [{"token": []}],
            "parameters": list(_parameters(each)),
            "responses": {
                "200": {"description": "It is done.", **content(each.answers)},
                "default": {"description": "It is refused.", **content({_JSON: Error})},
            },
        }
        if each.takes:
            is_required = not each.operation or each.operation.needs_body
            entry["requestBody"] = {"required": is_required, **content(each.takes, "validation")}
        paths["/v1" + _PATH_PARAMETER.sub(r"{\1}", path)][method.lower()] = entry
    return {
        "openapi": "3.1.0",
        "info": {"title": "lastword", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": named["$defs"],
        },
    }


def _needs(endpoint: Endpoint) -> str:
    if not endpoint.scopes:
        return "It needs no scope."
    usual, *own = (f"`{scope}`" for scope in endpoint.scopes)
    needs = f"It needs the scope {usual}"
    if own:
        needs += f", or {' or '.join(own)} for what the token itself has begun"
    if endpoint.operation and endpoint.operation.is_fleet_wide:
        needs += ", and a token for all accounts"
    return f"{needs}."


def _parameters(endpoint: Endpoint) -> Iterator[Json]:
    text: Json = {"type": "string"}
    for name in _PATH_PARAMETER.findall(endpoint.route):
        yield {"name": name, "in": "path", "required": True, "schema": text}
    for name in endpoint.headers:
        is_required = name in endpoint.required_headers
        schema = text | ({"maxLength": KEY_CHARACTERS} if name == "Idempotency-Key" else {})
        yield {"name": name, "in": "header", "required": is_required, "schema": schema}
    query = endpoint.query.model_json_schema() if endpoint.query else {"properties": {}}
    for name, schema in query["properties"].items():
        about, is_required = schema.pop("description", ""), name in query.get("required", ())
        parameter = {"name": name, "in": "query", "required": is_required}
        yield parameter | {"description": about, "schema": schema}
