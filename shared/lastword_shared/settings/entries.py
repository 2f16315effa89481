"""Takes what was typed apart into single settings, guided by the schema.

A variable and a YAML key then look alike, so that sources can merge and each value still knows
where it came from.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lastword_shared.settings.documents import Bare, guess_types, parse_json
from lastword_shared.settings.fields import VERBATIM
from lastword_shared.settings.origin import Origin
from lastword_shared.settings.shape import Keys, choices_of, fields_of, is_marked, item_of, value_of

_SWITCH_OFF = ("false", "no")


@dataclass(frozen=True, slots=True)
class Entry:
    keys: Keys
    value: Any
    origin: Origin
    within: Keys | None = None
    """The list of sections that this was typed as a part of, if the list was typed whole."""


def of_document(schema: Any, document: Any, file: str) -> list[Entry]:
    return list(_entries(schema, (), document, Origin(schema, file)))


def of_variable(schema: Any, name: str, text: str, file: str) -> list[Entry]:
    """`name` is without its prefix."""
    parts = tuple(name.split("__"))
    origin = Origin(schema, file, parts)
    kind = schema
    keys: Keys = ()
    for depth, part in enumerate(parts):
        if fields_of(item_of(kind)) and part.isdecimal() and len(part) < 4:
            kind, keys = item_of(kind), (*keys, int(part))
        elif held := value_of(kind):
            kind, keys = held, (*keys, _name_in(keys, held, part))
        elif part.lower() in fields_of(kind):
            kind, keys = fields_of(kind)[part.lower()], (*keys, part.lower())
        elif kind is Any:
            keys = (*keys, part.lower())
        else:
            raise origin.unknown(kind, keys, parts[depth:])
    return list(_entries(kind, keys, Bare(text), origin))


def _name_in(mapping: Keys, held: Any, part: str) -> str:
    """Upper case suits the names of variables and headers, and lower case all others."""
    if held is Any or fields_of(held):
        return part.lower()
    return part.replace("_", "-") if mapping[-1] == "headers" else part


def _entries(kind: Any, keys: Keys, value: Any, origin: Origin) -> Iterator[Entry]:
    if kind is Any:
        yield Entry(keys, guess_types(value), origin)
    elif isinstance(value, str) and is_marked(kind, VERBATIM):
        yield Entry(keys, str(value), origin)
    elif value is None or (isinstance(value, str) and not value.strip()):
        return
    elif fields_of(kind):
        yield from _section(kind, keys, _structure(keys, value, origin), origin)
    elif fields_of(item_of(kind)):
        yield from _sections(item_of(kind), keys, _structure(keys, value, origin), origin)
    elif value_of(kind):
        for name, item in _mapping(keys, _structure(keys, value, origin), origin).items():
            yield from _entries(value_of(kind), (*keys, str(name)), item, origin)
    elif item_of(kind):
        yield Entry(keys, _list(item_of(kind), value), origin)
    else:
        yield Entry(keys, _scalar(kind, value), origin)


def _section(kind: Any, keys: Keys, value: Any, origin: Origin) -> Iterator[Entry]:
    fields = fields_of(kind)
    if "enabled" in fields and isinstance(value, str | bool):
        yield Entry((*keys, "enabled"), _scalar(bool, value), origin)
        return
    seen = set()
    for typed, item in _mapping(keys, value, origin).items():
        name = str(typed).strip().lower().replace("-", "_")
        if name not in fields:
            raise origin.unknown(kind, keys, (str(typed),))
        if name in seen:
            raise origin.error((*keys, name), "set twice")
        seen.add(name)
        yield from _entries(fields[name], (*keys, name), item, origin)


def _sections(kind: Any, keys: Keys, value: Any, origin: Origin) -> Iterator[Entry]:
    items = value if isinstance(value, list) else [_mapping(keys, value, origin)]
    if not items:
        yield Entry(keys, [], origin, within=keys)
    for index, item in enumerate(items):
        for entry in _entries(kind, (*keys, index), item, origin):
            yield Entry(entry.keys, entry.value, origin, within=keys)


def _structure(keys: Keys, value: Any, origin: Origin) -> Any:
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return parse_json(value)
    except ValueError as error:
        raise origin.error(keys, str(error)) from None


def _mapping(keys: Keys, value: Any, origin: Origin) -> dict[Any, Any]:
    if not isinstance(value, dict):
        form = "JSON" if origin.variable else "`key: value` lines"
        raise origin.error(keys, f"must hold settings, as {form}")
    return value


def _list(kind: Any, value: Any) -> Any:
    if isinstance(value, str):
        try:
            parsed = parse_json(value)
        except ValueError:
            parsed = None
        value = parsed if isinstance(parsed, list) else value
    if isinstance(value, list):
        return [_scalar(kind, item) for item in value if item is not None]
    return _scalar(kind, value)


def _scalar(kind: Any, value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    text = value.strip() if isinstance(value, str) else str(value).lower()
    choices = {str(choice).lower().replace("_", "-"): choice for choice in choices_of(kind)}
    word = text.lower().replace("_", "-")
    if word in _SWITCH_OFF and "off" in choices:
        return "off"
    return choices.get(word, text)
