"""Mends what is lax in a tool's JSON Schema, and in the arguments that a model writes for it."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from lastword_producer.backends.references import target_of
from lastword_shared.codec import Json, as_object

_BRANCHES = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = (*_BRANCHES, "items", "prefixItems", "additionalProperties", "not")
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_LONGEST_LITERAL = 100_000


def mended(schema: Json) -> Json:
    """The schema as providers demand it. They refuse the whole request over one tool's."""
    parts = [*_branches(schema), schema]
    properties = {
        name: value
        for part in parts
        for name, value in as_object(as_object(part).get("properties")).items()
    }
    kept = {key: value for key, value in schema.items() if key not in (*_BRANCHES, "enum", "not")}
    return as_object(_strict(kept | {"type": "object", "properties": properties}))


def unwrapped(value: Any, schema: Any, root: Json) -> Any:
    """The value, with data read out of each string that stands where the schema allows none."""
    options = list(_options(schema, root))
    types = {str(kind) for option in options for kind in _list(option.get("type") or "string")}
    if isinstance(value, str) and types and "string" not in types:
        value = _data_in(value)
    if isinstance(value, list):
        items = {"anyOf": [option["items"] for option in options if "items" in option]}
        return [unwrapped(item, items, root) for item in value]
    if isinstance(value, dict):
        return {
            name: unwrapped(item, _property(name, options), root) for name, item in value.items()
        }
    return value


def without_stray_nulls(value: Any, schemas: list[Any], root: Json) -> Any:
    """The value without each null that stands for an optional property which allows none.

    Some models write null for whatever they leave out. `schemas` are those that the value may fit.
    """
    if not isinstance(value, list | dict):
        return value
    shapes = _shapes(schemas, root)
    if isinstance(value, list):
        return [
            without_stray_nulls(item, [_item(place, shape) for shape in shapes], root)
            for place, item in enumerate(value)
        ]
    kept = {}
    for name, item in value.items():
        holders = [shape for shape in shapes if name in as_object(shape.get("properties"))]
        own = [shape["properties"][name] for shape in holders] or _of_others(shapes)
        is_required = holders and all(name in _list(shape.get("required")) for shape in holders)
        if item is not None or is_required or not own or any(_allows_null(s, root) for s in own):
            kept[name] = without_stray_nulls(item, own, root)
    return kept


def _shapes(schemas: list[Any], root: Json) -> list[Json]:
    """The schemas, and all that their references and branches lead to."""
    found: dict[int, Json] = {}
    waiting = list(schemas)
    while waiting:
        if isinstance(node := waiting.pop(), dict) and id(node) not in found:
            found[id(node)] = node
            waiting += [target_of(node, root), *_branches(node)]
    return list(found.values())


def _item(place: int, shape: Json) -> Any:
    leading = _list(shape.get("prefixItems"))
    return leading[place] if place < len(leading) else shape.get("items")


def _of_others(shapes: list[Json]) -> list[Any]:
    """The schemas for a property that none of these names."""
    patterned = (each for s in shapes for each in as_object(s.get("patternProperties")).values())
    return [*patterned, *(s["additionalProperties"] for s in shapes if "additionalProperties" in s)]


def _allows_null(schema: Any, root: Json, seen: tuple[int, ...] = ()) -> bool:
    if not isinstance(schema, dict) or id(schema) in seen or schema.get("nullable") is True:
        return schema is not False
    allows = partial(_allows_null, root=root, seen=(*seen, id(schema)))
    return (
        "null" in _list(schema.get("type") or "null")
        and None in (_list(schema.get("enum")) or [None])
        and schema.get("const") is None
        and all(map(allows, [target_of(schema, root), *_list(schema.get("allOf"))]))
        and all(any(map(allows, _list(schema[key]))) for key in ("anyOf", "oneOf") if key in schema)
    )


def _data_in(text: str) -> Any:
    """Reads JSON, or a list or an object as Python writes it. Nothing is evaluated."""
    with suppress(ValueError):
        return json.loads(text, strict=False)
    if len(text) <= _LONGEST_LITERAL and text.lstrip().startswith(("[", "{", "(")):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            # The round trip refuses what JSON cannot hold, such as a set or bytes.
            return json.loads(json.dumps(ast.literal_eval(text.strip())))
    return text  # The tool says what is wrong with it.


def _strict(node: Any) -> Any:
    if isinstance(node, list):
        return [_strict(each) for each in node]
    if not isinstance(node, dict):
        return node
    strict = node | {key: _strict(node[key]) for key in _SUBSCHEMAS if key in node}
    for key in _NAMED_SUBSCHEMAS:
        if key in node:
            strict[key] = {
                name: _strict(each) if isinstance(each, dict | bool) else {}
                for name, each in as_object(node[key]).items()
            }
    if "array" in _list(node.get("type")) and not isinstance(node.get("items"), dict):
        strict["items"] = {}
    if not isinstance(required := node.get("required", []), list):
        del strict["required"]
    elif required and "properties" in node:
        strict["required"] = [name for name in required if str(name) in strict["properties"]]
    return strict


def _options(schema: Any, root: Json, seen: tuple[str, ...] = ()) -> Iterator[Json]:
    """The plain schemas behind references and branches. One that is not found allows anything."""
    node = as_object(schema)
    if isinstance(reference := node.get("$ref"), str):
        if reference not in seen:
            yield from _options(target_of(node, root), root, (*seen, reference))
    elif (branches := _branches(node)) and "type" not in node:
        for branch in branches:
            yield from _options(branch, root, seen)
    else:
        yield node


def _branches(node: Json) -> list[Any]:
    return [branch for key in _BRANCHES for branch in _list(node.get(key))]


def _property(name: str, options: list[Json]) -> Json:
    found = (as_object(option.get("properties")).get(name) for option in options)
    return {"anyOf": [each for each in found if each is not None]}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
