"""Turns a room's events into messages, edits, deletions and quotations."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote

from lastword_shared.codec import dig
from lastword_shared.model.address import Person, Place
from lastword_shared.platform.cards import location_card, poll_card, unreadable_card
from lastword_shared.platform.inbound import (
    COMMAND,
    Addressed,
    Deletion,
    Edit,
    FetchFailed,
    Message,
    Quote,
    RemoteFile,
    TooLarge,
    UnreadableKind,
)
from . import chat_of
from .client import Homeserver, RoomEvent, room_path

FILE_TYPES = ("m.image", "m.file", "m.audio", "m.video")
MAX_LINKS = 100

_USER_LINK = re.compile(r"https://matrix\.to/#/(@[^/?]+)|matrix:u/([^/?]+)")
# Clients before Matrix 1.13 start a reply with a copy of the message that it answers.
_REPLY_FALLBACK = re.compile(r"> (?:\* )?<(@[^>\n]+)>.*\n(?:>.*\n)*\n?")


@dataclass(slots=True)
class _Link:
    url: str
    label: str = ""

    @property
    def user_id(self) -> str:
        found = _USER_LINK.match(unquote(self.url))
        return (found[1] or f"@{found[2]}") if found else ""


class _LinkFinder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[_Link] = []
        self._is_in_link = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.links.append(_Link(dict(attrs).get("href") or ""))
            self._is_in_link = True

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._is_in_link = False

    def handle_data(self, data: str) -> None:
        if self._is_in_link:
            self.links[-1].label += data


class Words:
    """A message's `body` is what its sender typed, which is Markdown in most clients."""

    def __init__(self, content: dict[str, Any], *, is_reply: bool) -> None:
        body = dig(content, str, "body")
        if content.get("msgtype") in FILE_TYPES and content.get("filename", body) == body:
            body = ""  # It is the file's name, and no caption.
        fallback = _REPLY_FALLBACK.match(body) if is_reply else None
        self._body = body[fallback.end() :] if fallback else body

        finder = _LinkFinder()
        markup = dig(content, str, "formatted_body").rpartition("</mx-reply>")[2]
        # The parser raises on a marked section that it does not know, and none holds a link.
        finder.feed(markup.replace("<![", "&lt;!["))
        self._links = finder.links[:MAX_LINKS]

        listed = dig(content, list, "m.mentions", "user_ids")
        linked = [link.user_id for link in self._links]
        users = [*listed, *linked, fallback[1] if fallback else ""]
        self.mentioned = {user for user in users if user and isinstance(user, str)}

    def mentions(self, user_id: str) -> bool:
        return user_id in self.mentioned or bool(re.search(_whole(user_id), self._body))

    def names(self, user_id: str) -> bool:
        """Whether the words themselves do. A client also lists the author of what is replied to."""
        is_linked = user_id in [link.user_id for link in self._links]
        return is_linked or bool(re.search(_whole(user_id), self._body))

    def text(self) -> str:
        text = self._body
        for link in self._links:
            is_web_link = link.url.startswith(("https://", "http://")) and not link.user_id
            if is_web_link and link.url not in text:
                written = f"[{link.label}]({link.url})"
                is_shown = link.label and link.label in text
                text = text.replace(link.label, written, 1) if is_shown else f"{text}\n{written}"
        return text.strip()

    def text_for(self, user_id: str, name: str) -> str:
        """The text without the mention of the user who reads it."""
        forms = [_whole(user_id)]
        for link in self._links:
            if link.user_id == user_id and link.label:
                forms += [re.escape(f"[{link.label}]({link.url})"), _whole(link.label)]
        if name and user_id in self.mentioned:
            forms.append(rf"\A{_whole(name)}(?=[:,])")
        return re.sub(rf"(?:{'|'.join(forms)})[:,]? ?", "", self.text(), count=1).strip()


def _whole(name: str) -> str:
    """A pattern for a name or an id that is not the start or the end of a longer one."""
    return rf"(?<![\w/])@?{re.escape(name)}(?![.-]?\w)"


# Clients send polls and live locations under the names of their proposals.
POLL, BEACON = "org.matrix.msc3381.poll.start", "org.matrix.msc3672.beacon"
_LOCATION, _TEXT = "org.matrix.msc3488.location", "org.matrix.msc1767.text"
_GEO_URI = re.compile(r"geo:(-?[0-9.]{1,32}),(-?[0-9.]{1,32})", re.IGNORECASE)


def with_card(event: RoomEvent, content: dict[str, Any]) -> dict[str, Any]:
    """The content, as that of a text if it is a place or a poll."""
    is_place = event.type == BEACON or content.get("msgtype") == "m.location"
    uri = dig(content, str, "geo_uri") or dig(content, str, _LOCATION, "uri")
    if event.type == POLL and (poll := dig(content, dict, POLL)):
        question = dig(poll, str, "question", _TEXT) or dig(poll, str, "question", "body")
        card = poll_card(question, (dig(each, str, _TEXT) for each in dig(poll, list, "answers")))
    elif is_place and (spot := _GEO_URI.match(uri)):
        body = dig(content, str, "body")  # Element's only repeats the coordinates.
        name = dig(content, str, _LOCATION, "description") or ("" if spot[0] in body else body)
        card = location_card(spot[1], spot[2], name, is_live=event.type == BEACON)
    else:
        return content
    return {"msgtype": "m.text"} | content | {"body": card, "formatted_body": ""}


THREAD_MESSAGES = 50
MEMBER_LIST_BYTES = 1_000_000

# `m.notice` is not here: bots send it, and answering one could start a loop.
_SPOKEN_TYPES = ("m.text", "m.emote", "m.location", *FILE_TYPES)
_NOT_SHOWN: dict[str, UnreadableKind] = {"m.sticker": "sticker", f"{BEACON}_info": "location"}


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

    def note_membership(self, event: RoomEvent) -> None:
        if event.member and event.membership == "join":
            self._names[event.member] = dig(event.content, str, "displayname")
        elif event.member:
            self._names.pop(event.member, None)

    async def message(self, event: RoomEvent) -> Message | None:
        message = await self._message(event, event.content)
        return message and self._with_payload(message, event)

    async def edit(self, event: RoomEvent) -> Edit | None:
        """An edit names neither its thread nor the author of what it changes. The original does."""
        content = dig(event.content, dict, "m.new_content")
        if not (_is_spoken(event, content) and await self.allows(event.sender)):
            return None
        original = await self.server.event(self.room, event.replaces)
        if original.sender != event.sender or original.is_redacted or original.replaces:
            return None
        message = await self._message(original, content)
        return Edit(self._with_payload(message, event), event.sent_at) if message else None

    async def read(self, event: RoomEvent) -> Message | Edit | Deletion | None:
        if event.redacts:  # The server passes on only a redaction that it has applied.
            kept = {"type": event.type, "redacts": event.redacts}
            payload = {"room": self.room, "event": kept, "is_direct": False, "names": {}}
            return Deletion(chat_of(self.account, self.room), event.redacts, payload)
        return await (self.edit if event.replaces else self.message)(event)

    @classmethod
    async def read_again(
        cls, server: Homeserver, account: str, bot: str, payload: dict[str, Any]
    ) -> Message | Edit | Deletion | None:
        """The room may have other members by now, so the payload says whether it was direct."""

        async def was_allowed(sender: str) -> bool:
            return True

        reader = cls(server, account, bot, payload["room"], was_allowed)
        reader._names, reader._has_all_members = payload["names"], payload["is_direct"]
        return await reader.read(RoomEvent(payload["event"]))

    def _with_payload(self, message: Message, event: RoomEvent) -> Message:
        payload = {
            "room": self.room,
            "event": {name: value for name, value in event.fields.items() if name != "unsigned"},
            "is_direct": message.place.kind == "direct",
            "names": {user: self._names.get(user, "") for user in (event.sender, self.bot)},
        }
        return replace(message, payload=payload)

    async def _message(self, event: RoomEvent, content: dict[str, Any]) -> Message | None:
        if not _is_spoken(event, content := with_card(event, content)):
            return None
        is_direct, is_sticker = await self._is_direct(), event.type == "m.sticker"
        if event.type == BEACON and not (is_direct and event.refers_to):
            return None
        words = Words(content, is_reply="m.relates_to" in event.content)
        text = "" if is_sticker else words.text_for(self.bot, self._names.get(self.bot, ""))
        addressed = Addressed.DIRECTLY if is_direct else await self._addressed(event, words, text)
        message = Message(
            chat=chat_of(self.account, self.room, event.thread_root),
            # All positions of one live location have one id, so the later ones are repeats.
            id=event.refers_to if event.type == BEACON else event.id,
            sender=self._person(event.sender),
            sent_at=event.sent_at,
            place=Place("direct" if is_direct else "group"),
            addressed=addressed,
            mentions_bot=(words.names if event.replies_to else words.mentions)(self.bot),
            text=text,
            files=self._files(content),
            unreadable="sticker" if is_sticker else None,
            answer_to=event.id if event.thread_root or not is_direct else "",
            thread=partial(self._thread_before, event) if event.thread_root else None,
        )
        return replace(message, complete=partial(self._complete, message, event))

    async def _addressed(self, event: RoomEvent, words: Words, text: str) -> Addressed:
        if words.mentions(self.bot) or await self._bots_own(event, event.replies_to):
            return Addressed.DIRECTLY
        if words.mentioned - {event.sender}:
            return Addressed.NOT
        if COMMAND.fullmatch(text):
            return Addressed.IMPLICITLY
        # The bot's answer is a reply. A program's alert is none, and people discuss it themselves.
        if (root := await self._bots_own(event, event.thread_root)) and root.replies_to:
            return Addressed.IMPLICITLY
        return Addressed.AS_FOLLOW_UP if event.thread_root else Addressed.NOT

    async def _bots_own(self, event: RoomEvent, target: str) -> RoomEvent | None:
        """What the event points at, if the bot sent that."""
        if not (target and await self.allows(event.sender)):
            return None
        found = await self.server.event(self.room, target)
        return found if found.sender == self.bot else None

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

    async def _complete(self, message: Message, event: RoomEvent) -> Message:
        if event.replies_to:
            quoted = await self.server.event(self.room, event.replies_to)
            message = replace(message, reply_to=self._quote(quoted))
        if message.place.kind == "group":
            state = await self.server.state(self.room, "m.room.name")
            message = replace(message, place=Place("group", dig(state, str, "name")))
        return message

    async def _thread_before(self, event: RoomEvent) -> list[Quote]:
        root = await self.server.event(self.room, event.thread_root)
        path = room_path(self.room, "relations", event.thread_root, "m.thread", version="v1")
        latest = RoomEvent.listed(await self.server.look_up(path, limit=THREAD_MESSAGES), "chunk")
        earlier = [e for e in reversed(latest) if e.id != event.id and e.sent_at <= event.sent_at]
        return [quote for other in (root, *earlier) if (quote := self._quote(other))]

    def _quote(self, event: RoomEvent) -> Quote | None:
        content = with_card(event, event.latest_content)
        text = Words(content, is_reply="m.relates_to" in event.content).text()
        if kind := _NOT_SHOWN.get(event.type if content else ""):
            text = unreadable_card(kind, text)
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
            name=dig(content, str, "filename") or dig(content, str, "body") or None,
            mime=dig(content, str, "info", "mimetype") or None,
            size=dig(content, int, "info", "size") or None,
            fetch=partial(self.server.download, dig(content, str, "url")),
            is_voice="org.matrix.msc3245.voice" in content,
        )
        return [file]


def _is_spoken(event: RoomEvent, content: dict[str, Any]) -> bool:
    if event.type == "m.sticker":
        return bool(content)
    return (
        event.type in ("m.room.message", POLL, BEACON) and content.get("msgtype") in _SPOKEN_TYPES
    )
