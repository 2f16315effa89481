"""Reads typed words as the value that a JSON Schema describes. These functions are pure."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import orjson
from pydantic_core import SchemaError, SchemaValidator, core_schema

from lastword_producer.backends.references import target_of
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_json
from lastword_shared.notices import Notice
from lastword_shared.text.fences import literal

MOST_DIGITS = 15
"""Every reader of JSON keeps a number of so many digits exactly."""
MOST_BRACKETS = 200
_PATTERN_CHARACTERS = 200
_MOST_REFERENCES = 8
_NUMBERS = {
    "integer": (re.compile(r"[+-]?\d+"), Notice("form.integer")),
    "number": (re.compile(r"[+-]?(\d+(\.\d+)?|\.\d+)"), Notice("form.number")),
}
_FORMATS: dict[str, tuple[str, Callable[[str], object], Notice]] = {
    "email": (r"[^\s@]+@[^\s@.]+(\.[^\s@.]+)+", str, Notice("form.email")),
    "uri": (r"[A-Za-z][\w+.-]*:\S+", str, Notice("form.link")),
    "date": (r"\d{4}-\d\d-\d\d", date.fromisoformat, Notice("form.date")),
    "date-time": (
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*",
        datetime.fromisoformat,
        Notice("form.date_and_time"),
    ),
}
_BOUNDS = {
    "minimum": (operator.ge, "form.at_least"),
    "maximum": (operator.le, "form.at_most"),
    "exclusiveMinimum": (operator.gt, "form.more_than"),
    "exclusiveMaximum": (operator.lt, "form.less_than"),
}
_LENGTHS = {
    "minLength": (operator.ge, "form.too_short"),
    "maxLength": (operator.le, "form.too_long"),
}
_COUNTS = {
    "minItems": (operator.ge, "form.too_few"),
    "maxItems": (operator.le, "form.too_many"),
}
_CONTAINERS = {
    "object": (dict, Notice("form.json_object")),
    "array": (list, Notice("form.json_array")),
}
_PLAIN = ("string", *_NUMBERS)


class Misfit(Exception):
    """An answer is not what was asked for."""

    def __init__(self, why: Notice) -> None:
        super().__init__(why)
        self.why = why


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


def hint_for(schema: Json) -> Notice | None:
    """Says how to type the value, unless any words will do."""
    if is_json(schema):
        return Notice("form.type_json")
    if _kind(schema) == "array":
        return Notice("form.type_items")
    known = _NUMBERS.get(_kind(schema)) or _FORMATS.get(as_string(schema.get("format")))
    return Notice("form.type", kind=known[-1]) if known and not options_of(schema) else None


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
        if "$ref" in schema:
            target = as_object(target_of(schema, root))
            del schema["$ref"]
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
        raise Misfit(Notice("form.not_listed"))
    return (exact or alike)[0]


def _number(schema: Json, text: str) -> float:
    pattern, what = _NUMBERS[_kind(schema)]
    if not pattern.fullmatch(text):
        raise Misfit(Notice("form.is_not", kind=what))
    if sum(map(str.isdecimal, text)) > MOST_DIGITS:
        raise Misfit(Notice("form.digits", limit=MOST_DIGITS))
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
            raise Misfit(Notice("form.is_not", kind=what))
    if pattern := as_string(schema.get("pattern")):
        with suppress(SchemaError):  # This engine takes linear time, and so cannot look around.
            if not SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(text):
                raise Misfit(Notice("form.pattern", pattern=literal(pattern[:_PATTERN_CHARACTERS])))
    return text


def _container(schema: Json, text: str) -> Any:
    container, what = _CONTAINERS[_kind(schema)]
    if not is_json(schema):
        items = filter(None, map(str.strip, text.split("\n" if "\n" in text else ",")))
        typed = value if isinstance(value := _parsed(text), list) else items
        value = [read_value(schema["items"], _name_of(item)) for item in typed]
    elif not isinstance(value := _parsed(text), container):
        raise Misfit(Notice("form.is_not", kind=what))
    _check(schema, _COUNTS, len(value))
    return value


def _check(schema: Json, limits: dict[str, tuple[Any, str]], measure: float) -> None:
    for keyword, (holds, code) in limits.items():
        if type(limit := schema.get(keyword)) in (int, float) and not holds(measure, limit):
            raise Misfit(Notice(code, limit=str(limit)))


def _parsed(text: str) -> Any:
    """The value that the text spells in JSON, or else the text."""
    if text.count("[") + text.count("{") > MOST_BRACKETS:  # It might be too deep to be sent.
        raise Misfit(Notice("form.brackets", limit=MOST_BRACKETS))
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text
