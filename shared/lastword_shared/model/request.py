"""A person's message as its turn stores it: their own words, and all that they point at."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from .address import Person, Place
from .events import Media

PassageKind = Literal["own", "reply", "forward", "thread", "overheard", "sent", "missed", "staff"]
ERASED = "[This was erased.]"


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file of a passage. Its bytes are among the turn's files, exactly as they were sent."""

    ref: str
    """It is empty for a file that was not downloaded."""
    name: str
    mime: str
    size: int = 0
    is_voice: bool = False

    @property
    def media(self) -> Media:
        return Media(self.ref, self.name, self.mime)


@dataclass(frozen=True, slots=True)
class Passage:
    """What one person wrote at one time. Any kind but `own` is a quotation."""

    kind: PassageKind
    text: str = field(default="", repr=False)
    files: tuple[Attachment, ...] = ()
    author: Person = field(default_factory=Person)
    by_bot: bool = False
    id: str = ""
    sent_at: float = 0
    edited_at: float = 0


@dataclass(frozen=True, slots=True)
class PartEnd:
    """How the latest part of a message ended, which decides what may still join it."""

    sent_at: float = 0
    album: str = ""
    is_cut: bool = False
    is_forward: bool = False


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """An album, a comment with its forwards, and a paste that was cut are each one of these."""

    passages: tuple[Passage, ...]
    sent_at: float
    """In Unix seconds, by the platform's clock."""
    sender: Person = field(default_factory=Person)
    place: Place | None = None
    """A question from a program or a terminal has none."""
    ending: PartEnd = field(default_factory=PartEnd)

    @property
    def own_text(self) -> str:
        return "\n".join(each.text for each in self.passages if each.kind == "own" and each.text)

    @property
    def files(self) -> list[Attachment]:
        """Those that are stored."""
        return [file for passage in self.passages for file in passage.files if file.ref]

    def without(self, is_erased: Callable[[Passage], bool]) -> Self:
        """The message without some of its quotations. Those that its sender chose leave a note."""
        kept = []
        for passage in self.passages:
            if passage.kind == "own" or not is_erased(passage):
                kept.append(passage)
            elif passage.kind in ("reply", "forward"):
                kept.append(Passage(passage.kind, ERASED))
        return replace(self, passages=tuple(kept))

    @property
    def length(self) -> int:
        """The characters that count toward a question's limit: all that the sender sent."""
        forwarded = (each.text for each in self.passages if each.kind == "forward")
        return len(self.own_text) + sum(map(len, forwarded))
