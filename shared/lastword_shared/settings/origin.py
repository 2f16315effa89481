"""Where a value was typed, so that an error names the setting the same way."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from lastword_shared.errors import SettingsError
from lastword_shared.settings.documents import shown
from lastword_shared.settings.shape import Keys, settings_under

PREFIX = "LASTWORD_"


@dataclass(frozen=True, slots=True)
class Origin:
    schema: Any
    file: str = ""
    variable: Keys = ()
    """The keys in the variable's name; none for a YAML file."""

    def spell(self, keys: Keys) -> str:
        if not self.variable:
            return _dotted(keys).removeprefix(".")
        depth = len(self.variable)
        if as_in_a_variable(keys[:depth]) == as_in_a_variable(self.variable):
            return _name(self.variable) + _dotted(keys[depth:])
        return _name(keys)

    def error(self, keys: Keys, problem: str) -> SettingsError:
        place = " in ".join(part for part in (self.spell(keys), self.file) if part)
        return SettingsError(f"{place}: {problem}")

    def unknown(self, section: Any, keys: Keys, typed: Keys) -> SettingsError:
        """`typed` starts with a key that `section`, which is at `keys`, does not have."""
        wanted = _words(typed)

        def likeness(setting: Keys) -> float:
            # The last key alone finds a setting that was put in the wrong section.
            return max(_ratio(wanted, _words(setting)), 0.9 * _ratio(wanted, str(setting[-1])))

        near = {(*keys, *setting): likeness(setting) for setting in settings_under(section)}
        elsewhere = {setting: 0.9 * likeness(setting) for setting in settings_under(self.schema)}
        scores = elsewhere | near
        nearest = max(scores, key=scores.__getitem__)
        if scores[nearest] < 0.75:
            nearest = max(near, key=near.__getitem__, default=keys)
        return self.error((*keys, *typed), f"no such setting; the nearest is {self.spell(nearest)}")


def as_in_a_variable(keys: Keys) -> Keys:
    """What is left of the keys in a variable's name, which has neither case nor punctuation."""
    return tuple(re.sub(r"\W", "_", str(key)).upper() for key in keys)


def _name(keys: Keys) -> str:
    return PREFIX + "__".join(map(shown, keys)).upper()


def _dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{shown(key)}" for key in keys)


def _words(keys: Keys) -> str:
    return "_".join(map(shown, keys)).lower()


def _ratio(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
