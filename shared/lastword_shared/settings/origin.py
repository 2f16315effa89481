"""A value with the place where it was typed, so that an error names the setting the same way."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any, Self

from pydantic import ValidationError

from lastword_shared.errors import SettingsError
from lastword_shared.settings.documents import shown
from lastword_shared.settings.shape import Keys, keys_at, settings_under

PREFIX = "LASTWORD_"

_PLAIN_WORDS = {
    "missing": "must be set",
    "union_tag_not_found": "must be set",
    "union_tag_invalid": "must be one of {expected_tags}",  # pydantic's repeats what was typed
    "extra_forbidden": "is not a setting of this platform",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number, in digits alone",
    "float_parsing": "must be a number such as 0.5, with no unit",
    "string_type": "must be text; put it in quotes",
    "tuple_type": "must be a list",
}


@dataclass(frozen=True, slots=True)
class Entry:
    schema: Any
    value: Any
    file: str
    variable: Keys = ()
    """The keys in the variable's name. There are none for a YAML file."""
    keys: Keys = ()
    within: Keys | None = None
    """The list of sections that this was typed as a part of, if the list was typed whole."""

    def part(self, key: str | int, value: Any) -> Self:
        return replace(self, keys=(*self.keys, key), value=value)

    def error(self, problem: str, keys: Keys | None = None) -> SettingsError:
        name = self._spell(self.keys if keys is None else keys)
        return SettingsError(f"{' in '.join(filter(None, (name, self.file)))}: {problem}")

    def unknown(self, section: Any, typed: Keys) -> SettingsError:
        """`typed` starts with a key that this entry, whose type is `section`, does not have."""

        def likeness(setting: Keys) -> float:
            # The last key alone finds a setting that was put in the wrong section.
            return max(_ratio(typed, setting), 0.9 * _ratio(typed, setting[-1:]))

        near = {(*self.keys, *setting): likeness(setting) for setting in settings_under(section)}
        scores = {setting: 0.9 * likeness(setting) for setting in settings_under(self.schema)}
        plausible = {setting: score for setting, score in (scores | near).items() if score >= 0.75}
        choice = plausible or near or {self.keys: 0}
        nearest = self._spell(max(choice, key=choice.__getitem__))
        return self.error(f"no such setting; the nearest is {nearest}", (*self.keys, *typed))

    def _spell(self, keys: Keys) -> str:
        depth = len(self.variable)
        if as_in_a_variable(keys[:depth]) != as_in_a_variable(self.variable):
            depth = len(keys)
        name = PREFIX + "__".join(map(shown, keys[:depth])).upper() if depth else ""
        rest = (f"[{key}]" if isinstance(key, int) else f".{shown(key)}" for key in keys[depth:])
        return (name + "".join(rest)).removeprefix(".")


def explain(error: ValidationError, found: list[Entry]) -> SettingsError:
    """Says the first thing that validation found, of the entry that is closest to it."""
    first = error.errors(include_input=False)[0]
    keys = keys_at(found[0].schema, first["loc"])
    if words := _PLAIN_WORDS.get(first["type"]):
        problem = words.format_map(first.get("ctx", {}))
    else:
        problem = re.sub(r"(Input|String|Value) should", "must", " ".join(first["msg"].split()))
    closest = max(found, key=lambda e: sum(e.keys[:n] == keys[:n] for n in range(len(keys) + 1)))
    return closest.error(problem.removeprefix("Value error, "), keys)


def as_in_a_variable(keys: Keys) -> Keys:
    """What is left of the keys in a variable's name, which has neither case nor punctuation."""
    return tuple(re.sub(r"\W", "_", str(key)).upper() for key in keys)


def _ratio(one: Keys, other: Keys) -> float:
    first, second = ("_".join(map(shown, keys)).lower() for keys in (one, other))
    return SequenceMatcher(None, first, second).ratio()
