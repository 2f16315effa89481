"""Reads offers and mentions in the forms in which programs, tools and settings give them."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lastword_shared.errors import InvalidInput, LimitExceeded, describe_invalid
from .address import Person
from .offers import MOST_LINKS, MOST_MENTIONS, MOST_SUGGESTIONS, Link, Offers, check_mentions


def _listed(given: Any, example: str) -> list[Any]:
    if not isinstance(given, list | tuple | None):
        raise ValueError(f"must be a list, as in {example}")
    return list(given or ())


def _as_links(given: Any) -> list[Any]:
    """A link may also be a pair, and a mapping goes from labels to urls."""
    if isinstance(given, Mapping):
        given = [given] if "url" in given else list(given.items())
    links = _listed(given, '[{"label": "Docs", "url": "https://example.com"}]')
    return [
        {"label": link[0], "url": link[1]} if isinstance(link, tuple) and len(link) == 2 else link
        for link in links
    ]


def _as_people(given: Any) -> list[Any]:
    people = _listed(given, '["1001"] or [{"id": "1001", "name": "Ann"}]')
    return [{"id": each} if isinstance(each, str | int) else each for each in people]


def _checked_people(people: tuple[Person, ...]) -> tuple[Person, ...]:
    by_id = {person.id.strip(): person.name.strip() for person in people}
    people = tuple(Person(*each) for each in by_id.items())
    try:
        check_mentions(people)
    except LimitExceeded as limit:
        raise ValueError(str(limit)) from None
    return people


Links = Annotated[tuple[Link, ...], Field(max_length=MOST_LINKS), BeforeValidator(_as_links)]
Suggestions = Annotated[
    tuple[str, ...],
    Field(max_length=MOST_SUGGESTIONS),
    BeforeValidator(lambda given: _listed(given, '["Yes", "No"]')),
]
Mentions = Annotated[
    tuple[Person, ...],
    Field(max_length=MOST_MENTIONS),
    BeforeValidator(_as_people, list[str | Person]),
    AfterValidator(_checked_people),
]


class GivenOffers(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)

    links: Links = ()
    suggestions: Suggestions = ()
    feedback: bool | None = None

    @property
    def offers(self) -> Offers:
        """Raises InvalidInput or LimitExceeded, with the cause."""
        links = tuple(Link(link.label.strip(), link.url.strip()) for link in self.links)
        suggestions = tuple(suggestion.strip() for suggestion in self.suggestions)
        return Offers().adding(Offers(links, suggestions, self.feedback))


def read_offers(given: object) -> Offers:
    """Reads an object of `links`, `suggestions` and `feedback`, or raises with the cause."""
    try:
        return GivenOffers.model_validate(given).offers
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error, "the offers")) from None
