"""The catalogue of the bot's own sentences, for whoever wants to replace some."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput
from lastword_shared.model.languages import typed_language
from lastword_shared.notices import LANGUAGES, spoken_language
from lastword_shared.notices.catalogue import all_codes, forms_of, translations
from .reports import Report, Table
from .table import Context, operation


class SentenceList(TypedDict):
    language: str
    sentences: dict[str, str]


def sentences_in(typed: str) -> SentenceList:
    """Of a sentence that has a singular too, this gives the plural."""
    if not (language := spoken_language(typed_language(typed))):
        raise InvalidInput(f"{typed[:40]!r} is not one of the languages {', '.join(LANGUAGES)}")
    sentences = {code: forms_of(translations(code)[language])[-1] for code in all_codes()}
    return {"language": language, "sentences": sentences}


def _view_sentences(report: Report) -> list[Table]:
    rows = [(code, text.replace("\n", "\\n")) for code, text in report["sentences"].items()]
    return [[("CODE", "SENTENCE"), *rows]]


@operation("read", route="GET /sentences", view=_view_sentences)
async def list_sentences(
    context: Context, *, language: Annotated[str, Field(description="Such as de.")] = "en"
) -> SentenceList:
    """List the bot's own sentences.

    Each has a code, with which an account can replace it.
    """
    return sentences_in(language)
