"""Puts whole sentences together into one notice. Parts that are None or empty are left out."""

from dataclasses import replace
from functools import reduce

from lastword_shared.notices import Notice
from .prompts import Prompt

Part = Notice | str | None
"""A string is someone else's words, which stay as they are."""


def sentences(*parts: Part) -> Notice:
    return reduce(lambda a, b: Notice("parts.sentences", first=a, second=b), _notices(parts))


def paragraphs(*parts: Part) -> Notice:
    return reduce(lambda a, b: Notice("parts.paragraphs", first=a, second=b), _notices(parts))


def lines(*parts: Part) -> Notice:
    return Notice("parts.lines", lines=_notices(parts))


def saying(prompt: Prompt, *parts: Part) -> Prompt:
    """The prompt with these paragraphs as its question. Its `text` and `says` change together."""
    says = paragraphs(*parts)
    is_own = any(isinstance(part, Notice) for part in parts)
    return replace(prompt, text=str(says), says=says if is_own else None)


def introduced(prompt: Prompt, opening: Part) -> Prompt:
    """The prompt with a paragraph before its question."""
    return saying(prompt, opening, prompt.says or prompt.text) if opening else prompt


def _notices(parts: tuple[Part, ...]) -> list[Notice]:
    given = [Notice.verbatim(part) if isinstance(part, str) else part for part in parts if part]
    return given or [Notice.verbatim("")]
