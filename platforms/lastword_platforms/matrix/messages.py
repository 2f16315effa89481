"""Turns a room's events into messages, edits and quotations."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lastword_platforms.matrix.client import Homeserver, room_path
from lastword_platforms.matrix.content import FILE_TYPES, Words
from lastword_platforms.matrix.events import Event, read
from lastword_platforms.matrix.ids import chat_of
from lastword_shared.protocol.people import Person, Place
from lastword_shared.seam.commands import COMMAND
from lastword_shared.seam.inbound import (
    Addressed,
    Edit,
    FetchFailed,
    Message,
    Quote,
    RemoteFile,
    TooLarge,
)

THREAD_MESSAGES = 50
MEMBER_LIST_BYTES = 1_000_000

# `m.notice` is not here: bots send it, and answering one could start a loop.
_SPOKEN_TYPES = ("m.text", "m.emote", "m.location", *FILE_TYPES)


@dataclass
class RoomReader:
    server: Homeserver
    account: str
    bot: str
    room: str
    allows: Callable[[str], Awaitable[bool]]
    """Only an allowed person's message is worth a call to learn what it points at."""
    _names: dict[str, str] = field(default_factory=dict)
    _has_all_members: bool | None = None
    """None until the list of members has been asked for."""

    def note_membership(self, event: Event) -> None:
        if event.member and event.membership == "join":
            self._names[event.member] = read(event.content, str, "displayname")
        elif event.member:
            self._names.pop(event.member, None)

    async def message(self, event: Event) -> Message | None:
        message = await self._message(event, event.content)
        return message and self._with_payload(message, event)

    async def edit(self, event: Event) -> Edit | None:
        """An edit names neither its thread nor the author of what it changes. The original does."""
        content = read(event.content, dict, "m.new_content")
        if not (_is_spoken(event, content) and await self.allows(event.sender)):
            return None
        original = await self.server.event(self.room, event.replaces)
        if original.sender != event.sender or original.is_redacted or original.replaces:
            return None
        message = await self._message(original, content)
        return Edit(self._with_payload(message, event), event.sent_at) if message else None

    async def read(self, event: Event) -> Message | Edit | None:
        return await (self.edit if event.replaces else self.message)(event)

    @classmethod
    async def read_again(
        cls, server: Homeserver, account: str, bot: str, payload: dict[str, Any]
    ) -> Message | Edit | None:
        """The room may have other members by now, so the payload says whether it was direct."""

        async def was_allowed(sender: str) -> bool:
            return True

        reader = cls(server, account, bot, payload["room"], was_allowed)
        reader._names, reader._has_all_members = payload["names"], payload["is_direct"]
        return await reader.read(Event(payload["event"]))

    def _with_payload(self, message: Message, event: Event) -> Message:
        payload = {
            "room": self.room,
            "event": {name: value for name, value in event.fields.items() if name != "unsigned"},
            "is_direct": message.place.kind == "direct",
            "names": {user: self._names.get(user, "") for user in (event.sender, self.bot)},
        }
        return replace(message, payload=payload)

    async def _message(self, event: Event, content: dict[str, Any]) -> Message | None:
        if not _is_spoken(event, content):
            return None
        is_direct, is_sticker = await self._is_direct(), event.type == "m.sticker"
        words = Words(content, is_reply="m.relates_to" in event.content)
        text = "" if is_sticker else words.text_for(self.bot, self._names.get(self.bot, ""))
        addressed = Addressed.DIRECTLY if is_direct else await self._addressed(event, words, text)
        message = Message(
            chat=chat_of(self.account, self.room, event.thread_root),
            id=event.id,
            sender=self._person(event.sender),
            sent_at=event.sent_at,
            place=Place("direct" if is_direct else "group"),
            addressed=addressed,
            mentions_bot=(words.names if event.replies_to else words.mentions)(self.bot),
            text=text,
            files=self._files(content),
            unreadable="stickers" if is_sticker else "",
            answer_to=event.id if event.thread_root or not is_direct else "",
            thread=partial(self._thread_before, event) if event.thread_root else None,
        )
        return replace(message, complete=partial(self._complete, message, event))

    async def _addressed(self, event: Event, words: Words, text: str) -> Addressed:
        if words.mentions(self.bot) or await self._points_at_bot(event, event.replies_to):
            return Addressed.DIRECTLY
        if words.mentioned - {event.sender}:
            return Addressed.NOT
        if COMMAND.fullmatch(text) or await self._points_at_bot(event, event.thread_root):
            return Addressed.IMPLICITLY
        return Addressed.AS_FOLLOW_UP if event.thread_root else Addressed.NOT

    async def _points_at_bot(self, event: Event, target: str) -> bool:
        if not (target and await self.allows(event.sender)):
            return False
        return (await self.server.event(self.room, target)).sender == self.bot

    async def _is_direct(self) -> bool:
        """Matrix has no direct chats as such, only rooms in which the bot has one companion."""
        if self._has_all_members is None:
            try:
                self._names = await self.server.members(self.room, MEMBER_LIST_BYTES)
                self._has_all_members = True
            except TooLarge:
                self._has_all_members = False
            except FetchFailed as failure:
                if failure.status != 403:  # That is for a room which the bot has left since.
                    raise
        return bool(self._has_all_members) and len(self._names) <= 2

    async def _complete(self, message: Message, event: Event) -> Message:
        if event.replies_to:
            quoted = await self.server.event(self.room, event.replies_to)
            message = replace(message, reply_to=self._quote(quoted))
        if message.place.kind == "group":
            state = await self.server.look_up(room_path(self.room, "state", "m.room.name"))
            message = replace(message, place=Place("group", read(state, str, "name")))
        return message

    async def _thread_before(self, event: Event) -> list[Quote]:
        root = await self.server.event(self.room, event.thread_root)
        path = room_path(self.room, "relations", event.thread_root, "m.thread", version="v1")
        latest = Event.listed(await self.server.look_up(path, limit=THREAD_MESSAGES), "chunk")
        earlier = [e for e in reversed(latest) if e.id != event.id and e.sent_at <= event.sent_at]
        return [quote for other in (root, *earlier) if (quote := self._quote(other))]

    def _quote(self, event: Event) -> Quote | None:
        content = event.latest_content
        text = Words(content, is_reply="m.relates_to" in event.content).text()
        files = self._files(content)
        if not (text or files):
            return None
        return Quote(
            author=self._person(event.sender),
            text=text,
            files=files,
            sent_at=event.sent_at,
            id=event.id,
            by_bot=event.sender == self.bot,
        )

    def _person(self, user_id: str) -> Person:
        return Person(user_id, self._names.get(user_id) or user_id[1:].partition(":")[0])

    def _files(self, content: dict[str, Any]) -> list[RemoteFile]:
        if content.get("msgtype") not in FILE_TYPES:
            return []
        file = RemoteFile(
            name=read(content, str, "filename") or read(content, str, "body") or None,
            mime=read(content, str, "info", "mimetype") or None,
            size=read(content, int, "info", "size") or None,
            fetch=partial(self.server.download, read(content, str, "url")),
            is_voice="org.matrix.msc3245.voice" in content,
        )
        return [file]


def _is_spoken(event: Event, content: dict[str, Any]) -> bool:
    if event.type == "m.sticker":
        return bool(content)
    return event.type == "m.room.message" and content.get("msgtype") in _SPOKEN_TYPES
