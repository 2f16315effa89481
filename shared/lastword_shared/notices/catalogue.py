"""The catalogue: every sentence of the bot, by its code and its language.

The code `commands.nothing_to_stop` is the table `[nothing_to_stop]` in `sentences/commands.toml`.
It has a sentence for each language, or `{ one = "...", other = "..." }`, between which the
parameter `count` chooses. A sentence is Markdown, with its parameters in braces. A list is written
with commas, as alternatives for `{name:or}`, and one to a line for `{name:lines}`.
"""

import difflib
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

LANGUAGES = ("en", "de", "es", "fr", "pt", "ru", "ja", "zh")
SENTENCE_CHARACTERS = 2000
PLACEHOLDER = re.compile(r"\{(\w+)(?::(or|lines))?\}")

Sentence = str | Mapping[str, str]

_MOST_USES = 2
"""Sentences nest, so a parameter that is repeated multiplies a message's length."""
_DECIDING = ("approval", "decision", "form", "parts", "prompt")
"""People decide by the sentences of these subjects, so a replacement may leave nothing out."""
_FOLDER = files(__package__) / "sentences"


def spoken_language(tag: str) -> str:
    """The language of the catalogue for a tag such as `pt-BR`, or empty if it has none."""
    language = re.split("[-_]", tag.strip().lower(), maxsplit=1)[0]
    return language if language in LANGUAGES else ""


def translations(code: str) -> Mapping[str, Sentence]:
    """Raises KeyError if no notice has this code."""
    subject, _, name = code.partition(".")
    return _subject(subject)[name]


def all_codes() -> list[str]:
    return [f"{subject}.{name}" for subject in _subjects() for name in _subject(subject)]


def forms_of(sentence: Sentence) -> list[str]:
    return [sentence] if isinstance(sentence, str) else list(sentence.values())


def placeholders(sentence: Sentence) -> set[str]:
    return {found[1] for form in forms_of(sentence) for found in PLACEHOLDER.finditer(form)}


def check_sentence(code: str, sentence: str) -> None:
    """Raises ValueError, with the cause, if this cannot replace the sentence with that code."""
    try:
        known = placeholders(translations(code)["en"])
    except KeyError:
        close = difflib.get_close_matches(code, all_codes(), 1)
        hint = f"did you mean {close[0]}?" if close else "`lastword sentences` lists them"
        raise ValueError(f"no sentence has the code {code[:80]!r}; {hint}") from None
    if not 0 < len(sentence.strip()) <= SENTENCE_CHARACTERS:
        raise ValueError(f"{code} must have 1 to {SENTENCE_CHARACTERS:,} characters")
    if unknown := sorted(placeholders(sentence) - known):
        offered = ", ".join(f"{{{name}}}" for name in sorted(known)) or "none"
        raise ValueError(f"{code} has no parameter {{{unknown[0][:40]}}}; it has {offered}")
    subject, uses = code.partition(".")[0], [name for name, _ in PLACEHOLDER.findall(sentence)]
    if subject == "acp":
        raise ValueError(f"{code} is said by `lastword acp`, which knows no account's sentences")
    for name in sorted(known):
        if subject in _DECIDING and uses.count(name) != 1:
            raise ValueError(f"{code} must have {{{name}}} once, since people decide by it")
        if uses.count(name) > _MOST_USES:
            raise ValueError(f"{code} may have {{{name}}} {_MOST_USES} times")


@cache
def _subjects() -> list[str]:
    return sorted(each.name.removesuffix(".toml") for each in _FOLDER.iterdir())


@cache
def _subject(name: str) -> dict[str, dict[str, Sentence]]:
    if name not in _subjects():
        raise KeyError(name)
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8"))
