"""How an account's bot speaks: its language, its own sentences, and what it offers."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lastword_shared.notices import LANGUAGES, Wording, check_sentence, spoken_language
from .fields import VERBATIM, Names, Section


def _known_language(tag: str) -> str:
    if not spoken_language(tag):
        raise ValueError(f"must be one of {', '.join(LANGUAGES)}")
    return tag


def _sentences(given: dict[str, str | dict[str, str]]) -> dict[str, str | dict[str, str]]:
    for code, sentence in given.items():
        for text in [sentence] if isinstance(sentence, str) else sentence.values():
            check_sentence(code, text)
    return given


class Voice(Section):
    """Every account's settings have these."""

    language: Annotated[str, AfterValidator(_known_language)] | None = None
    """Without one, the bot speaks each person's own, where the platform tells it."""
    sentences: Annotated[dict[str, str | dict[str, str]], AfterValidator(_sentences)] = {}
    """By their codes: one sentence for every language, or one for each of some."""
    greeting: Annotated[str | None, VERBATIM, Field(max_length=2000)] = None
    commands: Names | None = None
    """The commands that it offers. Without a list, those are all."""
    tool_names: dict[str, str] = {}
    feedback: bool = False
    """Whether its agent's answers get thumbs."""

    @property
    def listed_commands(self) -> tuple[str, ...]:
        return ("new", "stop", "retry", "help") if self.commands is None else self.commands

    def wording(self, persons_language: str = "") -> Wording:
        language = spoken_language(self.language or persons_language) or "en"
        sentences = {
            code: sentence if isinstance(sentence, str) else sentence.get(language, "")
            for code, sentence in self.sentences.items()
        }
        return Wording(language, sentences, self.tool_names)


PLAIN_VOICE = Voice()
