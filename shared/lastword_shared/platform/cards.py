"""Words for the model in place of what a chat shows as a card: a place, a contact or a poll.

Each is in square brackets, so it can never be a command or name a choice.
"""

from collections.abc import Iterable

from .inbound import UnreadableKind


def location_card(
    latitude: float | str, longitude: float | str, *names: str | None, is_live: bool = False
) -> str:
    """`names` are such as a venue's title and its address."""
    kind = "Live location, as it was when sent" if is_live else "Location"
    return _card(kind, [*names, f"latitude {latitude}, longitude {longitude}"])


def contact_card(*details: str | None) -> str:
    return _card("Contact", details)


def poll_card(question: str, options: Iterable[str]) -> str:
    return _card("Poll", [question, *(f"({n}) {option}" for n, option in enumerate(options, 1))])


def unreadable_card(kind: UnreadableKind | None, name: str | None = None) -> str:
    """For a quotation, so that the model learns that it held something. It is empty for None."""
    if kind is None:
        return ""
    return _card("Not shown", ["an attachment" if kind == "other" else kind, name])


def with_cards(text: str | None, *cards: str) -> str:
    return "\n".join(filter(None, [text, *cards]))


def _card(kind: str, parts: Iterable[str | None]) -> str:
    lines = (" ".join((part or "").split()) for part in parts)
    return f"[{kind}: {'; '.join(filter(None, lines))}]"
