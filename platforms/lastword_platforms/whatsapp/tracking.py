"""What is known of each send, from WhatsApp's responses and from its statuses.

WhatsApp drops no repeated message and has no history, so these notes are all that `find` has. Only
the adapter starts one. Every method raises `Unavailable` while Redis is away.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from lastword_shared import clock, codec
from lastword_shared.model.address import Address
from lastword_shared.model.notes import Note, Notes
from lastword_shared.platform.adapter import Origin

SEND_SECONDS = 2 * 86_400
PAGE_SECONDS = 600
PART_SECONDS = 7 * 86_400
"""For so long, a reply to a page's later message is known as a reply to that page."""
EARLY_SECONDS = 120
"""A status that comes before the response to its send waits so long for that."""

_TRACKER = re.compile(
    r"lastword:([\w-]{1,64}):([a-z0-9-]{1,25}):(\w{1,32}):(template|[0-9]{1,12}):([!-~]{0,256})",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Tracker:
    """A message's `biz_opaque_callback_data`, which each of its statuses brings back."""

    turn: str
    key: str
    part: str
    """Tells this message from the others that show the same page."""
    wrote_at: int | None
    """When the person had last written, as far as the adapter knew. A template has None."""
    first_id: str = ""
    """That of the page's first message, which stands for the page. That message has none here."""

    @classmethod
    def read(cls, text: str) -> Self | None:
        """None for the data of a message that lastword did not send."""
        if not (found := _TRACKER.fullmatch(text)):
            return None
        turn, key, part, window, first_id = found.groups()
        return cls(turn, key, part, None if window == "template" else int(window), first_id)

    def __str__(self) -> str:
        window = "template" if self.wrote_at is None else self.wrote_at
        return f"lastword:{self.turn}:{self.key}:{self.part}:{window}:{self.first_id}"


@dataclass(frozen=True, slots=True)
class Progress:
    """How far one page has come."""

    chat: str
    since: float
    """`Origin.since`. It differs if the turn is gone, and its id has been used again."""
    parts: tuple[str, ...] = ()
    tried_at: float = 0
    accepted: dict[str, str] = field(default_factory=dict)
    """The id of each part's message."""
    arrived: tuple[str, ...] = ()
    """The ids of the messages that have reached a device."""

    @property
    def message_id(self) -> str | None:
        """The id that stands for the page, once all its parts are accepted."""
        is_whole = self.parts and all(part in self.accepted for part in self.parts)
        return self.accepted[self.parts[0]] if is_whole else None


@dataclass(frozen=True)
class Sends:
    notes: Notes
    bot: str

    async def progress(self, origin: Origin) -> Progress | None:
        _, progress = await self._read(origin.key)
        return progress if progress and progress.since == origin.since else None

    async def begin(self, chat: Address, origin: Origin, parts: tuple[str, ...]) -> Progress:
        """Notes that a call is about to be made. Returns what earlier tries have achieved."""

        def begun(earlier: Progress | None) -> Progress:
            if not (earlier and earlier.since == origin.since):
                earlier = Progress(str(chat), origin.since)
            return replace(earlier, parts=parts, tried_at=clock.now())

        progress = await self._change(origin.key, begun)
        assert progress, "`begun` always gives one"
        return progress

    async def accepted(
        self, tracker: Tracker, message_id: str, has_arrived: bool = False
    ) -> Progress | None:
        """Notes that WhatsApp has the message. It returns None if the send has no note."""

        def with_it(progress: Progress | None) -> Progress | None:
            if progress is None:
                return None
            arrived = dict.fromkeys([*progress.arrived, *[message_id] * has_arrived])
            accepted = {tracker.part: message_id} | progress.accepted
            return replace(progress, accepted=accepted, arrived=tuple(arrived))

        progress = await self._change(tracker.key, with_it)
        if progress and tracker.first_id:
            note = _note(tracker.first_id, PART_SECONDS, progress.chat, progress.since)
            await self.notes.put({f"part:{message_id}": note})
        return progress

    async def track(
        self, chat: Address, origin: Origin, tracker: Tracker, message_id: str
    ) -> int | None:
        """Notes whose message it is, for `tracker_of`. Returns the code of an early failure."""
        name = _tracker_name(message_id)
        note = _note(str(tracker), SEND_SECONDS, str(chat), origin.since)
        if await self.notes.put({name: note}, {name: None}):
            return None
        early = (await self.notes.get(name)).get(name, "")
        return int(early) if early.isdecimal() else None

    async def tracker_of(self, message_id: str, failed_with: int | None) -> Tracker | None:
        """For a status that brings no tracker back. An early failure is left for `track`."""
        name = _tracker_name(message_id)
        if failed_with is not None:
            await self.notes.put({name: Note(str(failed_with), EARLY_SECONDS)}, {name: None})
        return Tracker.read((await self.notes.get(name)).get(name, ""))

    async def note_page(self, chat: Address, origin: Origin, is_template: bool) -> None:
        """Notes, for `follows_free_form`, which page of a turn is being tried and in what form."""
        if origin.pages > 1:
            note = _note(str(origin.page), PAGE_SECONDS, str(chat), origin.since)
            await self.notes.put({f"page:{origin.turn}": None if is_template else note})

    async def follows_free_form(self, origin: Origin) -> bool:
        """Whether the turn's last try was of the page before this one, and not in a template."""
        name = f"page:{origin.turn}"
        return (await self.notes.get(name)).get(name) == str(origin.page - 1)

    async def page_id(self, message_id: str) -> str:
        """The id under which the receipts have the page that a message of the bot's belongs to."""
        name = f"part:{message_id}"
        return (await self.notes.get(name)).get(name, message_id)

    async def _change(
        self, key: str, change: Callable[[Progress | None], Progress | None]
    ) -> Progress | None:
        while True:
            stored, before = await self._read(key)
            if (after := change(before)) is None or after == before:
                return after
            note = _note(codec.dump(after), SEND_SECONDS, after.chat, after.since)
            if await self.notes.put({self._name(key): note}, {self._name(key): stored}):
                return after

    async def _read(self, key: str) -> tuple[str | None, Progress | None]:
        stored = (await self.notes.get(self._name(key))).get(self._name(key))
        return stored, codec.load(Progress, stored) if stored else None

    def _name(self, key: str) -> str:
        return f"send:{self.bot}:{key}"


def _tracker_name(message_id: str) -> str:
    """A message's id spells out the person's number, and nobody's erasure finds an early note."""
    return f"tracker:{hashlib.sha256(message_id.encode()).hexdigest()[:32]}"


def _note(value: str, seconds: float, chat: str, since: float) -> Note:
    """A note that goes with its chat, and is not stored if that was erased since the turn began."""
    address = Address.parse(chat)
    return Note(value, seconds, address, address.chat, made_at=since or clock.now())
