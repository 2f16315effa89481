"""Reads typed words as the value that a JSON Schema describes. These functions are pure."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import orjson
from pydantic_core import SchemaError, SchemaValidator, core_schema

from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_json
from lastword_shared.text.fences import literal

MOST_DIGITS = 15
"""Every reader of JSON keeps a number of so many digits exactly."""
MOST_BRACKETS = 200
_PATTERN_CHARACTERS = 200
_MOST_REFERENCES = 8
_NUMBERS = {
    "integer": (re.compile(r"[+-]?\d+"), "a whole number"),
    "number": (re.compile(r"[+-]?(\d+(\.\d+)?|\.\d+)"), "a number, such as 12 or 0.5"),
}
_FORMATS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "email": (r"[^\s@]+@[^\s@.]+(\.[^\s@.]+)+", str, "an email address"),
    "uri": (r"[A-Za-z][\w+.-]*:\S+", str, "a link, such as `https://example.com`"),
    "date": (r"\d{4}-\d\d-\d\d", date.fromisoformat, "a date, such as 2030-12-31"),
    "date-time": (
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*",
        datetime.fromisoformat,
        "a date and time, such as 2030-12-31T09:30:00Z",
    ),
}
_BOUNDS = {
    "minimum": (operator.ge, "be at least {}"),
    "maximum": (operator.le, "be at most {}"),
    "exclusiveMinimum": (operator.gt, "be more than {}"),
    "exclusiveMaximum": (operator.lt, "be less than {}"),
}
_LENGTHS = {
    "minLength": (operator.ge, "have at least {} characters"),
    "maxLength": (operator.le, "have at most {} characters"),
}
_COUNTS = {
    "minItems": (operator.ge, "have at least {} items"),
    "maxItems": (operator.le, "have at most {} items"),
}
_CONTAINERS = {"object": dict, "array": list}
_PLAIN = ("string", *_NUMBERS)


class Misfit(Exception):
    """An answer is not what was asked for. Its message tells the person why, as Markdown."""


def resolved(written: Any, root: Json) -> Json:
    """The schema with its own and its items' references followed, and without the choice of null
    by which pydantic writes that something is optional."""
    schema = _followed(written, root)
    return schema | {"items": _followed(schema["items"], root)} if "items" in schema else schema


def options_of(schema: Json) -> list[tuple[str, Any]]:
    """The values of which it allows only one, each after its name."""
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        return [(_name_of(value), value) for value in values]
    options = as_objects(schema.get("oneOf") or schema.get("anyOf"))
    if not all("const" in each for each in options):
        return []
    return [(as_string(o.get("title")) or _name_of(o["const"]), o["const"]) for o in options]


def is_json(schema: Json) -> bool:
    """Whether its value has a structure that cannot be typed more simply."""
    kind, items = _kind(schema), as_object(schema.get("items"))
    is_a_plain_list = kind == "array" and (_kind(items) in _PLAIN or options_of(items))
    return kind in _CONTAINERS and not is_a_plain_list


def hint_for(schema: Json) -> str:
    """Says how to type the value, unless any words will do."""
    if is_json(schema):
        return "Type it as JSON."
    if _kind(schema) == "array":
        return "Put commas or line breaks between the items."
    known = _NUMBERS.get(_kind(schema)) or _FORMATS.get(as_string(schema.get("format")))
    return f"Type {known[-1]}." if known and not options_of(schema) else ""


def read_value(schema: Json, text: str) -> Any:
    """Raises Misfit if the text spells no value that the schema allows."""
    kind = _kind(schema)
    if options := options_of(schema):
        return _option(options, text)
    if kind in _NUMBERS:
        return _number(schema, text)
    if kind in _CONTAINERS:
        return _container(schema, text)
    if kind == "string":
        return _string(schema, text)
    # Any value will do, so one is sent only if it reads back as what was typed.
    value = _parsed(text)
    is_exact = value is not None and valid_json(value) == text
    return value if is_exact or isinstance(value, dict | list) else text


def _followed(written: Any, root: Json) -> Json:
    schema = dict(as_object(written))
    for _ in range(_MOST_REFERENCES):
        keyword = next((name for name in ("anyOf", "oneOf", "allOf") if name in schema), "")
        cases = [each for each in as_objects(schema.get(keyword)) if each.get("type") != "null"]
        if (reference := as_string(schema.pop("$ref", ""))).startswith("#"):
            target = root
            for name in reference.split("/")[1:]:
                target = as_object(target.get(name))
            schema = target | schema
        elif len(cases) == 1:
            del schema[keyword]
            schema = cases[0] | schema
        else:
            break
    if isinstance(kinds := schema.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        schema["type"] = kinds[0] if len(kinds) == 1 else ""
    return schema


def _kind(schema: Json) -> str:
    return as_string(schema.get("type"))


def _name_of(value: Any) -> str:
    return value if isinstance(value, str) else valid_json(value)


def _option(options: list[tuple[str, Any]], text: str) -> Any:
    exact = [value for name, value in options if name == text]
    alike = [value for name, value in options if name.casefold() == text.casefold()]
    if not exact and len(alike) != 1:
        raise Misfit("That is not among those that are listed.")
    return (exact or alike)[0]


def _number(schema: Json, text: str) -> float:
    pattern, what = _NUMBERS[_kind(schema)]
    if not pattern.fullmatch(text):
        raise Misfit(f"That is not {what}.")
    if sum(map(str.isdecimal, text)) > MOST_DIGITS:
        raise Misfit(f"A number may have {MOST_DIGITS} digits.")
    number = float(text) if "." in text else int(text)
    _check(schema, _BOUNDS, number)
    return number


def _string(schema: Json, text: str) -> str:
    _check(schema, _LENGTHS, len(text))
    if known := _FORMATS.get(as_string(schema.get("format"))):
        shape, parse, what = known
        try:
            parse(text)
            fits = re.fullmatch(shape, text) is not None
        except ValueError:
            fits = False
        if not fits:
            raise Misfit(f"That is not {what}.")
    if pattern := as_string(schema.get("pattern")):
        with suppress(SchemaError):  # This engine takes linear time, and so cannot look around.
            if not SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(text):
                raise Misfit(f"It must match {literal(pattern[:_PATTERN_CHARACTERS])}.")
    return text


def _container(schema: Json, text: str) -> Any:
    if not is_json(schema):
        items = filter(None, map(str.strip, text.split("\n" if "\n" in text else ",")))
        typed = value if isinstance(value := _parsed(text), list) else items
        value = [read_value(schema["items"], _name_of(item)) for item in typed]
    elif not isinstance(value := _parsed(text), _CONTAINERS[_kind(schema)]):
        raise Misfit(f"That is not a JSON {_kind(schema)}.")
    _check(schema, _COUNTS, len(value))
    return value


def _check(schema: Json, limits: dict[str, tuple[Any, str]], measure: float) -> None:
    for keyword, (holds, words) in limits.items():
        if type(limit := schema.get(keyword)) in (int, float) and not holds(measure, limit):
            raise Misfit(f"It must {words.format(limit)}.")


def _parsed(text: str) -> Any:
    """The value that the text spells in JSON, or else the text."""
    if text.count("[") + text.count("{") > MOST_BRACKETS:  # It might be too deep to be sent.
        raise Misfit(f"It may have {MOST_BRACKETS} opening brackets.")
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text
