"""Takes what was typed apart into single settings, guided by the schema.

A variable and a YAML key then look alike, so that sources can merge and each value still knows
where it came from.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lastword_shared.settings.documents import Bare, guess_types, parse_json
from lastword_shared.settings.fields import VERBATIM
from lastword_shared.settings.origin import Entry
from lastword_shared.settings.shape import choices_of, fields_of, is_marked, item_of, value_of


def of_variable(schema: Any, name: str, text: str, file: str) -> Iterator[Entry]:
    """`name` is without its prefix."""
    kind, parts = schema, tuple(name.split("__"))
    entry = Entry(schema, Bare(text), file, parts)
    for depth, part in enumerate(parts):
        key: str | int = part.lower()
        if fields_of(item_of(kind)) and part.isdecimal() and len(part) < 4:
            kind, key = item_of(kind), int(part)
        elif held := value_of(kind):
            # The names of headers and of a program's own variables stay in upper case.
            if not (held is Any or fields_of(held)):
                key = part.replace("_", "-") if entry.keys[-1] == "headers" else part
            kind = held
        elif key in fields_of(kind):
            kind = fields_of(kind)[part.lower()]
        elif kind is not Any:
            raise entry.unknown(kind, parts[depth:])
        entry = entry.part(key, entry.value)
    return take_apart(kind, entry)


def take_apart(kind: Any, entry: Entry) -> Iterator[Entry]:
    value = entry.value
    if kind is Any:
        yield replace(entry, value=guess_types(value))
    elif isinstance(value, str) and is_marked(kind, VERBATIM):
        yield replace(entry, value=str(value))
    elif value is None or (isinstance(value, str) and not value.strip()):
        return
    elif fields_of(kind):
        yield from _section(kind, _parsed(entry))
    elif fields_of(item := item_of(kind)):
        entry = replace(_parsed(entry), within=entry.keys)
        if entry.value == []:
            yield entry
        sections = entry.value if isinstance(entry.value, list) else [dict(_items(entry))]
        for index, each in enumerate(sections):
            yield from take_apart(item, entry.part(index, each))
    elif held := value_of(kind):
        for name, each in _items(_parsed(entry)):
            yield from take_apart(held, entry.part(name, each))
    else:
        yield replace(entry, value=_list(item, value) if item else _scalar(kind, value))


def _section(kind: Any, entry: Entry) -> Iterator[Entry]:
    fields = fields_of(kind)
    if "enabled" in fields and isinstance(entry.value, str | bool):
        entry = replace(entry, value={"enabled": entry.value})
    seen = set()
    for typed, value in _items(entry):
        name = typed.strip().lower().replace("-", "_")
        if name not in fields:
            raise entry.unknown(kind, (typed,))
        if name in seen:
            raise entry.error("set twice", (*entry.keys, name))
        seen.add(name)
        yield from take_apart(fields[name], entry.part(name, value))


def _parsed(entry: Entry) -> Entry:
    if not (isinstance(entry.value, str) and entry.value.lstrip().startswith(("{", "["))):
        return entry
    try:
        return replace(entry, value=parse_json(entry.value))
    except ValueError as error:
        raise entry.error(str(error)) from None


def _items(entry: Entry) -> list[tuple[str, Any]]:
    if not isinstance(entry.value, dict):
        form = "JSON" if entry.variable else "`key: value` lines"
        raise entry.error(f"must hold settings, as {form}")
    return [(str(key), value) for key, value in entry.value.items()]


def _list(kind: Any, value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = parse_json(value)
    if isinstance(value, list):
        return [_scalar(kind, item) for item in value if item is not None]
    return _scalar(kind, value)


def _scalar(kind: Any, value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    text = value.strip() if isinstance(value, str) else str(value).lower()
    choices = {str(choice).lower().replace("_", "-"): choice for choice in choices_of(kind)}
    if "off" in choices:
        choices = {"false": "off", "no": "off"} | choices
    return choices.get(text.lower().replace("_", "-"), text)
