"""Says what validation found, in the terms in which the setting was typed."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lastword_shared.errors import SettingsError
from lastword_shared.settings.entries import Entry
from lastword_shared.settings.shape import (
    Keys,
    fields_of,
    item_of,
    sections_of,
    value_of,
)

_PLAIN_WORDS = {
    "missing": "must be set",
    "union_tag_not_found": "must be set",
    "extra_forbidden": "is not a setting of this platform",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number, in digits alone",
    "float_parsing": "must be a number such as 0.5, with no unit",
    "string_type": "must be text; put it in quotes",
    "tuple_type": "must be a list",
}


def explain(error: ValidationError, found: list[Entry]) -> SettingsError:
    details = error.errors(include_input=False)[0]
    keys = _keys(found[0].origin.schema, details)
    closest = max(found, key=lambda entry: _shared(entry.keys, keys))
    return closest.origin.error(keys, _problem(details))


def _keys(kind: object, details: ErrorDetails) -> Keys:
    """Pydantic's location, without the steps that it adds for unions and the names in a mapping."""
    keys: Keys = ()
    steps = iter(details["loc"])
    for step in steps:
        if fields_of(kind):
            kind = fields_of(kind).get(str(step))
        elif not (kind := value_of(kind) or item_of(kind)):
            break
        keys = (*keys, step)
        if len(sections_of(kind)) > 1 and next(steps, None) is None:
            return (*keys, "platform")
    return keys


def _shared(one: Keys, other: Keys) -> int:
    return next(depth for depth in range(len(one), -1, -1) if one[:depth] == other[:depth])


def _problem(details: ErrorDetails) -> str:
    if details["type"] == "union_tag_invalid":  # pydantic's message repeats what was typed
        return f"must be one of {details['ctx']['expected_tags']}"
    message = details["msg"].removeprefix("Value error, ")
    for subject in ("Input should", "String should", "Value should"):
        message = message.replace(subject, "must")
    return _PLAIN_WORDS.get(details["type"], " ".join(message.split()))
