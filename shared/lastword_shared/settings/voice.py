"""How an account's bot speaks: its language, its own sentences, and what it offers."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from lastword_shared.model.labels import LABEL_CHARACTERS, has_controls
from lastword_shared.model.languages import language_tag, typed_language
from lastword_shared.model.prompts import OWN_CHOICES, Choice, check_own_labels
from lastword_shared.notices import LANGUAGES, Notice, Wording, check_sentence, spoken_language
from lastword_shared.notices.catalogue import SENTENCE_CHARACTERS, all_codes
from .fields import VERBATIM, Names, Section

COMMAND_NAMES = ("new", "stop", "retry", "stream", "reasoning", "usage", "help", "start")
LISTED_BY_DEFAULT = ("new", "stop", "retry", "help")
MOST_TOOL_NAMES = 200
_LINE_CHARACTERS = {"choice": LABEL_CHARACTERS, "menu": 256}
"""The sentences of these subjects go on a button or into a platform's menu."""
_GREETING = Notice("commands.greeting")

# This tells the reader of settings how deep they may nest, and that a sentence's spaces matter.
_Text = Annotated[str, VERBATIM]
_ByLanguage = Annotated[str | dict[str, _Text], VERBATIM]
_ByName = Annotated[str | dict[str, _ByLanguage], VERBATIM]


def _language(typed: str) -> str:
    if not spoken_language(tag := typed_language(typed)):
        raise ValueError(f"{typed[:40]!r} is not one of the languages {', '.join(LANGUAGES)}")
    return tag


def _language_or_none(typed: str) -> str | None:
    return None if typed.strip().lower() in ("", "auto") else _language(typed)


def _check_line(what: str, text: str, most: int) -> None:
    if has_controls(text) or not 0 < len(text) <= most:
        raise ValueError(f"{what} must be one line of 1 to {most} characters")


def _sentences(given: object) -> dict[str, str | dict[str, str]]:
    """Returns each under its whole code, as one sentence or as one for each of some languages."""
    if not isinstance(given, Mapping):
        raise ValueError('must hold sentences by their codes, as in {"ending.stopped": "Halted."}')
    sentences: dict[str, str | dict[str, str]] = {}
    for code, typed in _by_code(given):
        if code in sentences:
            raise ValueError(f"{code} is set twice")
        if isinstance(typed, Mapping) and typed:
            by_language = {spoken_language(_language(str(tag))): typed[tag] for tag in typed}
            if len(by_language) < len(typed):
                raise ValueError(f"{code} has two sentences for one language")
            sentences[code] = {tag: _sentence(code, each) for tag, each in by_language.items()}
        else:
            sentences[code] = _sentence(code, typed)
    check_own_labels(_labels_in(sentences))
    return sentences


def _by_code(given: Mapping[Any, object]) -> Iterator[tuple[str, object]]:
    """A code may be nested under its subject, or have `_` for its dot, as in a variable's name."""
    codes = {code.replace(".", "_"): code for code in all_codes()} if given else {}
    for key, value in given.items():
        name = str(key).strip().lower()
        is_subject = any(code.startswith(f"{name}.") for code in codes.values())
        inner = value if is_subject and isinstance(value, Mapping) else {"": value}
        for rest, sentence in inner.items():
            code = f"{name}.{str(rest).strip().lower()}".rstrip(".")
            yield codes.get(re.sub("[.-]", "_", code), code), sentence


def _sentence(code: str, typed: object) -> str:
    check_sentence(code, typed if isinstance(typed, str) else "…")
    if not isinstance(typed, str):
        raise ValueError(f"{code} must be text, or hold one text for each language")
    if most := _LINE_CHARACTERS.get(code.partition(".")[0]):
        _check_line(code, typed.strip(), most)
        return typed.strip()
    return typed.strip("\r\n")


def _labels_in(sentences: Mapping[str, str | Mapping[str, object]]) -> dict[Choice, list[str]]:
    given = {choice: sentences.get(label.code, {}) for choice, label in OWN_CHOICES.items()}
    return {
        choice: [own] if isinstance(own, str) else list(map(str, own.values()))
        for choice, own in given.items()
    }


def _commands(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.lstrip("/!") for name in " ".join(typed).lower().split()]
    if names in (["none"], ["off"], ["false"]):
        return ()
    if names in (["all"], ["*"]):
        return COMMAND_NAMES
    if unknown := [name for name in names if name not in COMMAND_NAMES]:
        known = ", ".join(COMMAND_NAMES)
        raise ValueError(f"there is no command {unknown[0][:40]!r}; name some of {known}, or none")
    return tuple(dict.fromkeys(names))


def _tool_names(given: dict[str, str]) -> dict[str, str]:
    """A variable's name has no lower case, so `GET_WEATHER` also stands for `get_weather`."""
    names = {tool.strip(): name.strip() for tool, name in given.items()}
    if len(set(map(str.lower, names))) > MOST_TOOL_NAMES:
        raise ValueError(f"may name {MOST_TOOL_NAMES} tools")
    for tool, name in names.items():
        if not re.fullmatch(r"[\w.-]{1,128}", tool):
            raise ValueError(f"{tool[:40]!r} is not the name of a tool, as its model calls it")
        _check_line(f"the name for {tool}", name, LABEL_CHARACTERS)
    return {tool.lower(): name for tool, name in names.items() if tool.isupper()} | names


class Voice(Section):
    """Every account's settings have these."""

    language: Annotated[str, AfterValidator(_language_or_none)] | None = None
    """The bot's language. Unset, it is each person's own."""
    sentences: Annotated[dict[str, _ByName], BeforeValidator(_sentences)] = {}
    """Replacements for the bot's own sentences, by code.

    Each is one sentence for every language, or one for each of some.
    """
    greeting: (
        Annotated[str, Field(max_length=SENTENCE_CHARACTERS), AfterValidator(str.strip)] | None
    ) = None
    """What `/start` and an empty web chat say."""
    commands: Annotated[Names, AfterValidator(_commands)] | None = None
    """The chat commands that it lists and obeys. Unset, it obeys all."""
    tool_names: Annotated[dict[str, str], AfterValidator(_tool_names)] = {}
    """What the bot calls each tool."""
    feedback: bool = False
    """Whether answers get thumbs."""

    @property
    def listed_commands(self) -> tuple[str, ...]:
        return LISTED_BY_DEFAULT if self.commands is None else self.commands

    def offers_command(self, name: str) -> bool:
        """Telegram sends `/start` by itself, so that always works."""
        return self.commands is None or name in (*self.commands, "start")

    @property
    def own_labels(self) -> dict[Choice, list[str]]:
        """What it calls the bot's own choices, in all of its languages."""
        return _labels_in(self.sentences)

    def language_for(self, persons_language: str) -> str:
        """The tag of the language in which to answer someone. The catalogue need not have it."""
        return self.language or language_tag(persons_language)

    def wording(self, persons_language: str = "") -> Wording:
        language = spoken_language(self.language or persons_language) or "en"
        sentences = {
            code: sentence if isinstance(sentence, str) else str(sentence.get(language, ""))
            for code, sentence in self.sentences.items()
        }
        return Wording(language, sentences, self.tool_names)

    def greeting_for(self, persons_language: str) -> Notice | None:
        """Its own greeting, if it has one. One among `sentences` goes before `greeting`."""
        if self.wording(persons_language).sentences.get(_GREETING.code):
            return _GREETING
        return Notice.verbatim(self.greeting) if self.greeting else None


PLAIN_VOICE = Voice()
