"""A chat's questions between their acceptance and their answer, and the talk around them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lastword_shared import codec
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.messages import File
from lastword_shared.protocol.passages import Passage, StoredMessage
from lastword_shared.protocol.wording import word_plainly
from lastword_shared.store.erasures import Arrival, Erasures, Heard
from lastword_shared.store.files import Files
from lastword_shared.store.intake import Intake
from lastword_shared.store.link import ms
from lastword_shared.store.people import NAME_CHARACTERS
from lastword_shared.store.records import turn_id
from lastword_shared.store.shards import Shards

OVERHEARD_SECONDS = 86_400
STAGING_SECONDS = 60
QUOTES_THE_ERASED = "quotes the erased"
_PICTURES_OF_VERSION_1 = ("image/jpeg", "image/png", "image/gif", "image/webp")


@dataclass(frozen=True, slots=True)
class OpenQuestion:
    """A question that can still be changed, since nothing has been shown or done for it."""

    turn: str
    revision: int
    message: StoredMessage
    text: str = field(repr=False)
    is_too_long: bool = False


@dataclass(frozen=True, slots=True)
class Standing:
    """What a chat already knows of a message and its sender. It remembers them for two days."""

    is_repeat: bool
    was_asked: bool
    """Whether the message with this id has become a question, or a part of one."""
    last_asked_at: int
    """When the sender last asked here, in milliseconds, or 0."""
    is_answering: bool
    thread_read_until: float
    """The thread's messages up to this time, by the platform's clock, have been quoted."""
    question: OpenQuestion | None
    """The sender's latest question or, for an edit, the one that holds the message."""
    has_prompts: bool = False
    """Whether a prompt waits in the chat, which the message may answer."""
    erased_at: int = 0
    """When the sender or the chat was last erased, in milliseconds."""


@dataclass(frozen=True, slots=True)
class Part:
    """One of a platform's messages, as it starts a question or joins one."""

    key: str
    message_id: str
    files: Mapping[str, File]
    """By their refs."""
    hold: float
    """The seconds for which the question then waits for a further part."""
    heard: Heard | None = None


class UnfinishedQuestion(NamedTuple):
    turn: str
    sender: str
    is_slow: bool
    """Whether it is being answered, and has called a tool or was asked over 10 s ago."""


def _message_fields(message: StoredMessage, text: str) -> dict[str, str]:
    """A turn's fields for a message. A worker of version 1 reads only `question` and
    `attachments`, and takes every attachment for a picture."""
    pictures = [file.media for file in message.files if file.mime in _PICTURES_OF_VERSION_1]
    fields = {"message": codec.dump(message), "question": text}
    return fields | ({"attachments": codec.dump(pictures)} if pictures else {})


def _asked_mark(message_id: str) -> str:
    return f"asked:{message_id}"


@dataclass(frozen=True)
class Questions:
    shards: Shards
    intake: Intake

    async def standing(
        self, chat: Address, sender: str, key: str, message_id: str, edited: bool = False
    ) -> Standing:
        link = self.shards.of_chat(chat)
        reply = await link.script(
            "read_standing",
            chat=str(chat),
            sender=sender,
            turn=turn_id(str(chat), key),
            mark=_asked_mark(message_id),
            edited=edited,
        )
        is_repeat, was_asked, asked_at, is_answering, read_until, found, has_prompts, erased = reply
        question = None
        if found:
            turn, revision, kind, message, text = found
            stored = codec.load(StoredMessage, message)
            question = OpenQuestion(turn, int(revision), stored, text, kind == "too long")
        return Standing(
            is_repeat=bool(is_repeat),
            was_asked=bool(was_asked),
            last_asked_at=int(asked_at),
            is_answering=bool(is_answering),
            thread_read_until=float(read_until),
            question=question,
            has_prompts=bool(has_prompts),
            erased_at=int(erased),
        )

    async def exists(self, chat: Address, key: str) -> bool:
        """Whether this key has made a turn."""
        link = self.shards.of_chat(chat)
        turn = link.key("turn", turn_id(str(chat), key))
        return bool(await link.command("EXISTS", turn))

    async def unfinished(self, chat: Address) -> list[UnfinishedQuestion]:
        link = self.shards.of_chat(chat)
        rows = await link.script("list_questions", chat=str(chat))
        return [UnfinishedQuestion(turn, by, bool(slow)) for turn, by, slow in rows]

    async def accept(
        self,
        chat: Address,
        message: StoredMessage,
        part: Part,
        *,
        text: str,
        reply_to: str,
        in_thread: bool,
    ) -> None:
        """As `Intake.accept`, for a person's message. `text` is its plain wording."""
        asker = {"kind": "question", "sender": message.sender.id, "reply_to": reply_to}
        _, verdict = await self.intake.accept_fields(
            chat,
            part.key,
            asker | _message_fields(message, text),
            part.files,
            Arrival(chat, message, part.heard),
            is_direct=message.place is not None and message.place.kind == "direct",
            mark=_asked_mark(part.message_id),
            read_until=str(message.sent_at) if in_thread else None,
            hold=ms(part.hold),
            sender_name=valid_text(message.sender.name)[:NAME_CHARACTERS],
        )
        if verdict == QUOTES_THE_ERASED:
            message = await Erasures(self.shards).without_the_erased(chat, message)
            files = {file.ref: part.files[file.ref] for file in message.files}
            part, text = replace(part, files=files), word_plainly(message, {})
            await self.accept(
                chat, message, part, text=text, reply_to=reply_to, in_thread=in_thread
            )

    async def hold(self, chat: Address, turn: str, seconds: float) -> bool:
        """Keeps a question from the agent for so long. False if it is too late for that."""
        link = self.shards.of_chat(chat)
        return bool(await link.script("amend", chat=str(chat), turn=turn, hold=ms(seconds)))

    async def correct(self, chat: Address, question: OpenQuestion) -> bool:
        """False if the question has changed since it was read, or is no longer open."""
        return await self._amend(chat, question, heard=None)

    async def join(self, chat: Address, question: OpenQuestion, part: Part) -> bool:
        """Stores a question that now includes `part`. False as for `correct`."""
        if part.files and not await self.hold(chat, question.turn, STAGING_SECONDS):
            return False
        arrival = Arrival(chat, replace(question.message, passages=()), part.heard)
        await self.intake.stage_files(
            chat, question.turn, part.files, question.message.sender.id, arrival
        )
        seen_as, mark = turn_id(str(chat), part.key), _asked_mark(part.message_id)
        return await self._amend(
            chat, question, part.heard, part=seen_as, mark=mark, hold=ms(part.hold)
        )

    async def overhear(self, chat: Address, passage: Passage, most: int) -> None:
        link = self.shards.of_chat(chat)
        await link.check_room()
        await self._overheard(chat, most, passage)

    async def overheard(self, chat: Address, most: int) -> list[Passage]:
        """The talk since the chat's last question. An edit takes the place of its original."""
        passages = [codec.load(Passage, entry) for entry in await self._overheard(chat, most)]
        return list({passage.id: passage for passage in passages}.values())

    async def _overheard(
        self, chat: Address, most: int, passage: Passage | None = None
    ) -> list[str]:
        link = self.shards.of_chat(chat)
        lifetime = ms(OVERHEARD_SECONDS)
        entries: list[str] = await link.script(
            "overhear",
            chat=str(chat),
            most=most,
            lifetime=lifetime,
            passage=passage and codec.dump(passage),
            author=passage and passage.author.id,
            written_at=passage and ms(passage.edited_at or passage.sent_at),
        )
        return entries

    async def _amend(
        self, chat: Address, question: OpenQuestion, heard: Heard | None, **more: object
    ) -> bool:
        link = self.shards.of_chat(chat)
        fields = _message_fields(question.message, question.text)
        if question.is_too_long:
            fields["kind"] = "too long"
        place = {"chat": str(chat), "turn": question.turn, "revision": question.revision}
        arrival = Arrival(chat, question.message, heard).as_argument()
        verdict = await link.admit("amend", fields=fields, arrival=arrival, **place, **more)
        if verdict == QUOTES_THE_ERASED:
            message = await Erasures(self.shards).without_the_erased(chat, question.message)
            refs = [file.ref for file in question.message.files if file not in message.files]
            await Files(self.shards).drop(question.turn, refs)
            question = replace(question, message=message, text=word_plainly(message, {}))
            return await self._amend(chat, question, heard, **more)
        return bool(verdict)
