"""What adapters share for `Body.mentions`."""

from collections.abc import Iterable

from cachetools import TTLCache

from lastword_shared import clock
from lastword_shared.model.address import Address, Person
from lastword_shared.text.fences import literal

REMEMBERED, REMEMBERED_SECONDS = 1000, 600


def name_of(person: Person) -> str:
    return " ".join(person.name.split()) or person.id


def markdown_name(person: Person) -> str:
    """Names someone who cannot be mentioned. It alerts nobody, and adds at most 4 characters."""
    return literal(name_of(person).replace("`", "'"))


class RefusedMentions:
    """The people for whose mention a platform has refused a whole message.

    The adapter notes them and returns `Failed`, and names them as text when the call is repeated.
    """

    def __init__(self) -> None:
        self._refused = TTLCache[tuple[str, str], bool](REMEMBERED, REMEMBERED_SECONDS, clock.now)

    def note(self, chat: Address, people: Iterable[Person]) -> None:
        self._refused.update({(chat.chat, person.id): True for person in people})

    def allow(self, chat: Address, people: Iterable[Person]) -> list[Person]:
        """Those of the people who have not been refused in this chat."""
        return [person for person in people if (chat.chat, person.id) not in self._refused]
