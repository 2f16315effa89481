"""What a source makes of its platform's payloads: a message, an edit, a deletion or a press.

Whatever costs a call to the platform is a function here. Ingress runs it only for a message that
it will keep, so a stranger or a bystander causes no call.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import ClassVar, Literal

from lastword_shared import clock
from lastword_shared.model.address import Address, Person, Place
from lastword_shared.model.messages import File
from lastword_shared.model.turn import KEY_CHARACTERS, as_key
from lastword_shared.notices import Notice
from lastword_shared.settings.voice import Voice

_NOT_DOWNLOADED = Notice("files.not_downloaded")


class Unreadable(Exception):
    """Asking again would not help. The sender is told why, and a text is shown as it is.

    With no `why`, they are told in their own language that the file could not be downloaded.
    """

    def __init__(self, why: Notice | str = _NOT_DOWNLOADED) -> None:
        self.notice = Notice.verbatim(why) if isinstance(why, str) else why
        super().__init__(self.notice)


class FetchFailed(Exception):
    """Asking again may help, after `wait` seconds. The reason is logged, so it holds no URL and no
    message text."""

    def __init__(self, reason: str, status: int | None = None, wait: float = 0) -> None:
        super().__init__(reason)
        self.status, self.wait = status, wait


class TooLarge(Exception):
    """A file has more bytes than were asked for."""


@dataclass(frozen=True, slots=True)
class RemoteFile:
    """A file as the platform describes it."""

    name: str | None
    mime: str | None
    size: int | None
    fetch: Callable[[int], Awaitable[bytes]]
    """Makes one attempt to download at most that many bytes. It raises `TooLarge`, `FetchFailed`
    or `Unreadable`."""
    is_voice: bool = False
    """Whether it is a voice note, as opposed to an audio file that someone attached."""
    is_in_memory: bool = False
    """Whether the source holds its bytes already, so that fetching them takes no further room."""


def file_in_memory(file: File) -> RemoteFile:
    """Describes a file that came whole with its message."""

    async def fetch(max_bytes: int) -> bytes:
        if len(file.data) > max_bytes:
            raise TooLarge
        return file.data

    return RemoteFile(file.name, file.mime or None, len(file.data), fetch, is_in_memory=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Quote:
    """Words that are not the sender's own, or not new. They are never a command."""

    author: Person = field(default_factory=Person)
    text: str = ""
    files: Sequence[RemoteFile] = ()
    sent_at: float = 0
    id: str = ""
    by_bot: bool = False
    """Whether this account's own bot wrote it."""
    is_bare: bool = False
    """Whether a reply has only its `id`. Ingress looks for its words in the chat's latest turns,
    and keeps `text` if it finds none."""
    is_gap: bool = False
    """Whether it is a remark that stands for the rest of a thread, which could not be fetched."""

    @property
    def ids_in_receipts(self) -> tuple[str, str]:
        """Where a message's id starts with its author, a receipt has only the rest."""
        return self.id, self.id.rpartition(":")[2]


class Addressed(Enum):
    """How clearly a message is meant for the bot."""

    DIRECTLY = auto()
    """It is in a direct chat, mentions the bot or replies to it. A stranger is refused aloud."""
    IMPLICITLY = auto()
    """It is a bare command, or talk in the bot's own thread. A stranger is ignored."""
    AS_FOLLOW_UP = auto()
    """It is in a thread and names nobody. It counts if its sender has asked the bot there
    before, if it is `stop` while the bot is answering there, or if `is_the_bots_thread`."""
    NOT = auto()
    """It is talk among people. Hand it in all the same: it may be the rest of a paste or of an
    album, or be kept for `group_context`."""


Flaw = Literal["undecryptable", "unencrypted", "unverified"]
"""Why a message in an encrypted chat cannot be taken for its sender's own."""
UnreadableKind = Literal[
    "sticker", "animation", "video", "story", "poll", "location", "contact", "other", Flaw
]
UNREADABLE: dict[UnreadableKind, Notice] = {
    "sticker": Notice("unreadable.sticker"),
    "animation": Notice("unreadable.animation"),
    "video": Notice("unreadable.video"),
    "story": Notice("unreadable.story"),
    "poll": Notice("unreadable.poll"),
    "location": Notice("unreadable.location"),
    "contact": Notice("unreadable.contact"),
    "other": Notice("unreadable.other"),
    "undecryptable": Notice("matrix.undecryptable"),
    "unencrypted": Notice("matrix.unencrypted"),
    "unverified": Notice("matrix.unverified"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """What a person wrote. A source leaves out what bots write, and service messages."""

    chat: Address
    """Where the answer belongs."""
    id: str
    """The platform's id of the message. An edit has the id of the message that it changes."""
    key: str = ""
    """The same for each delivery of this message, and for no other in the chat. It is needed only
    where `id` does not do for that."""
    sender: Person
    other_ids: Sequence[str] = ()
    """The sender's further ids, where a person has several. A deny of any of them holds."""
    is_anonymous: bool = False
    """Whether `sender` is a group or a channel, in whose name someone wrote."""
    is_via_app: bool = False
    """Whether an app posted it with the sender's token."""
    sent_at: float
    """In Unix seconds, by the platform's clock."""
    is_undated: bool = False
    """Whether `sent_at` is only when it arrived, as with an SMS. It may then be a late answer to an
    earlier prompt, so soon after one it decides another only with that one's code."""
    heard_at: float = field(default_factory=clock.now, compare=False)
    """When ingress first heard it. If its sender has been erased since, it is not stored."""
    place: Place = field(default_factory=Place)
    language: str = ""
    """The sender's language as a tag such as `pt-BR`, where the platform tells it."""
    addressed: Addressed = Addressed.DIRECTLY
    mentions_bot: bool = False
    """Whether the sender named the bot. The ping that a client adds to a reply does not count."""
    text: str = ""
    """The sender's own words as Markdown, with the addresses of links and the names of those
    mentioned, and without the bot's own mention."""
    is_from_button: bool = False
    """Whether a button wrote `text`. A Stop that was pressed too late then gets no reply."""
    files: Sequence[RemoteFile] = ()
    unreadable: UnreadableKind | None = None
    """What it holds that is neither text nor a file, or why none of it is read."""
    reply_to: Quote | None = None
    forwards: Sequence[Quote] = ()
    """What the sender passed on. A bare forward has its words and files here, and no `text`."""
    album: str = ""
    """Messages that were sent as one album share this."""
    may_continue: bool = False
    """Whether it is so long that the client may have cut it, with the rest to follow."""
    starts_thread: bool = False
    """Whether it was written in the room, and `chat` is a thread that the answer will open."""
    answer_to: str = ""
    """The id of the message to which the answer should be a reply, if it should be one."""
    thread: Callable[[], Awaitable[Sequence[Quote]]] | None = None
    """Fetches the earlier messages of its thread, oldest first. It may raise `FetchFailed`."""
    is_the_bots_thread: Callable[[], Awaitable[bool]] | None = None
    """Tells whether any allowed person's follow-up counts there. It may raise `FetchFailed`."""
    complete: Callable[[], Awaitable["Message"]] | None = None
    """Gives the same message with the details that cost a call, such as names. If it raises
    `FetchFailed`, the message is used as it is."""
    clean_up: Callable[[], Awaitable[None]] | None = None
    """It is called once ingress has dealt with the message, and needs its files no more."""
    payload: object = field(default=None, compare=False, repr=False)
    """What the source's `PayloadParser` needs to make this again, as JSON with no token in it. With
    it, ingress can confirm the message before its files are fetched."""

    def __post_init__(self) -> None:
        if len(key := self.key or self.id) > KEY_CHARACTERS:
            object.__setattr__(self, "key", as_key(key))

    @property
    def written_in(self) -> Address:
        return replace(self.chat, thread=None) if self.starts_thread else self.chat

    @property
    def all_files(self) -> list[RemoteFile]:
        """Its own files, and then those of what it forwards or replies to."""
        quotes = [*self.forwards, *filter(None, [self.reply_to])]
        return [*self.files, *(file for quote in quotes for file in quote.files)]


@dataclass(frozen=True, slots=True)
class Edit:
    message: Message
    """The message as it now reads, with its original `id` and `sent_at`."""
    edited_at: float


@dataclass(frozen=True, slots=True)
class Deletion:
    """A message was deleted. Hand in every one: ingress knows which it has kept."""

    chat: Address
    """Where the message was written. Leave out the thread if the platform does not tell it."""
    id: str
    """As the deleted `Message` had it."""
    payload: object = field(default=None, compare=False, repr=False)
    sender: ClassVar[None] = None
    """The platform has judged the right to delete, so it does not matter who did."""
    heard_at: float = field(default_factory=clock.now, compare=False)


@dataclass(frozen=True, slots=True)
class StopDraft:
    """The Stop button of a draft."""

    shows: Callable[[str], bool]
    """Whether it is the draft of the turn with this id."""


@dataclass(frozen=True, slots=True)
class Choose:
    """A button under a prompt or an answer."""

    value: str
    """It is the button's value as the platform gave it back, unchecked."""


PressKind = StopDraft | Choose
"""What a press says that it is. Anyone can forge one, so ingress checks it against the store."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Press:
    chat: Address
    also_named: Address | None = None
    """Another name of the chat, under which the prompt may have been sent."""
    claim: PressKind
    sender: Person | None = None
    """None where the platform does not say who pressed."""
    place: Place = field(default_factory=Place)
    language: str = ""
    """These two are as for a message, since a suggested reply becomes one."""
    answer: Callable[[str], Awaitable[None]] | None = None
    """Tells the person who pressed what came of it; the text is empty if there is nothing to say.
    It may raise `FetchFailed`."""
    on_rated: Callable[[], None] = field(default=lambda: None, compare=False)
    """Called once a thumb is stored, for a platform that then shows it as pressed."""
    heard_at: float = field(default_factory=clock.now, compare=False)
    payload: object = field(default=None, compare=False, repr=False)
    """These two are as for a message."""

    def is_in(self, shown: Address) -> bool:
        """Platforms differ in which thread they name for a press, so only the room must match.

        Where a thread is a channel of its own, a chat may also be named by that thread alone.
        """
        chat, alias = self.chat, self.also_named
        is_its_alias = alias is not None and shown.room.lower() == alias.room.lower()
        is_the_thread = (shown.account, shown.chat) == (chat.account, chat.thread)
        return shown.room == chat.room or is_the_thread or is_its_alias


Inbound = Message | Edit | Deletion | Press


@dataclass(frozen=True, slots=True)
class GroupMoved:
    """The platform has given a group a new id."""

    old: Address
    new: Address


@dataclass(frozen=True, slots=True)
class Undelivered:
    """The platform accepted a message of ours, and now says that it will not arrive.

    Its turn is opened again, to send it and all later pages anew or to become a dead letter.
    """

    turn: str
    """`Origin.turn`, which the adapter has had the platform give back."""
    message_id: str
    """As the send's `Done` had it."""
    reason: str
    """It is logged and stored, so it holds no secret and no message text."""
    retry_after: float | None = None
    """The seconds to wait at least before it is sent again. None says that it would fail again."""


def message_or_press(inbound: Inbound) -> Message | Deletion | Press:
    """The part that has the chat, the sender and the payload."""
    return inbound.message if isinstance(inbound, Edit) else inbound


COMMANDS = {
    "new": Notice("menu.new"),
    "stop": Notice("menu.stop"),
    "retry": Notice("menu.retry"),
    "stream": Notice("menu.stream"),
    "reasoning": Notice("menu.reasoning"),
    "usage": Notice("menu.usage"),
    "help": Notice("menu.help"),
    "start": None,
}
"""Each command, with its line in a menu if it has one."""

# Some platforms keep `/` for their own commands, so `!` works too.
COMMAND = re.compile(rf"[/!](?:new\s.*|(?:{'|'.join(COMMANDS)})(?:\s+\S+)?)", re.I | re.S)
"""A whole message of this form calls on the bot in a group, also without a mention."""


def command_menu(account: Voice, language: str = "") -> dict[str, str]:
    """The commands that an account lists, each with its line for someone with this language tag.

    It may be empty. If the account has a language of its own, every tag gives the same menu.
    """
    wording = account.wording(language)
    return {name: wording.say(line) for name in account.listed_commands if (line := COMMANDS[name])}
