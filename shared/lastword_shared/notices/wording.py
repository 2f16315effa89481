"""A notice, and how it becomes a sentence in someone's language."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from .catalogue import PLACEHOLDER, translations

_VERBATIM, _TOOL = "verbatim", "tool"
_THOUSANDS = {"de": ".", "es": ".", "pt": ".", "fr": "\u202f", "ru": "\u00a0"}
_UNSPACED = ("ja", "zh")


@dataclass(frozen=True, init=False)
class Notice:
    """Something that the bot says of its own, before it has a language. `str` gives its English.

    A parameter is put in as it is, so pass what a person or a model wrote through `literal`.
    """

    code: str
    params: "dict[str, str | int | Notice | tuple[str | Notice, ...]]" = field(repr=False)

    def __init__(
        self, code: str, /, **params: "str | int | Notice | Sequence[str | Notice]"
    ) -> None:
        frozen = {
            k: v if isinstance(v, str | int | Notice) else tuple(v) for k, v in params.items()
        }
        vars(self).update(code=code, params=frozen)

    def __hash__(self) -> int:
        return hash((self.code, *self.params.values()))

    def __str__(self) -> str:
        return ENGLISH.say(self)

    @classmethod
    def verbatim(cls, text: str) -> Self:
        """Words that are not the bot's, such as a program's, which stay as they are."""
        return cls(_VERBATIM, text=text)

    @classmethod
    def tool(cls, name: str) -> Self:
        """A tool's name as a parameter. A model wrote it, so it may hold anything."""
        return cls(_TOOL, name=re.sub(r"[^\w.-]", "_", name))


@dataclass(frozen=True, slots=True)
class Wording:
    """One of the catalogue's languages, with an account's own sentences and names for tools."""

    language: str = "en"
    sentences: Mapping[str, str] = field(default_factory=dict)
    tool_names: Mapping[str, str] = field(default_factory=dict)

    def say(self, *notices: Notice) -> str:
        return ("" if self.language in _UNSPACED else " ").join(map(self._sentence, notices))

    def _sentence(self, notice: Notice) -> str:
        code, params = notice.code, notice.params
        if code == _VERBATIM:
            return str(params["text"])
        if code == _TOOL:
            return self.tool_names.get(str(params["name"])) or f"`{params['name']}`"
        sentence = self.sentences.get(code) or translations(code)[self.language]
        if not isinstance(sentence, str):
            sentence = sentence["one" if params.get("count") == 1 else "other"]
        return PLACEHOLDER.sub(lambda found: self._value(params[found[1]], found[2]), sentence)

    def _value(self, value: str | int | Notice | tuple[str | Notice, ...], join: str = "") -> str:
        match value:
            case str():
                return value
            case int():
                return f"{value:,}".replace(",", _THOUSANDS.get(self.language, ","))
            case Notice():
                return self._sentence(value)
        between = "\n" if join == "lines" else self._sentence(_OR if join else _COMMA)
        return between.join(map(self._value, value))


_COMMA, _OR = Notice("lists.comma"), Notice("lists.or")
ENGLISH = Wording()
