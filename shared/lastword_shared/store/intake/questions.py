"""Questions from their acceptance to their answer, with the notices and stops around them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from lastword_shared import codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import InboxFull, InvalidInput, LimitExceeded
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import Final
from lastword_shared.model.messages import File
from lastword_shared.model.model_text import NAME_CHARACTERS
from lastword_shared.model.request import Attachment, Passage, StoredMessage
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.notices import Notice
from lastword_shared.redis.link import as_dict, in_steps, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Limits
from lastword_shared.settings.schema import Routing
from lastword_shared.store.files.files import Files
from lastword_shared.store.files.quota import Quota
from lastword_shared.store.people.marks import Arrival, ErasureMarks, HeardAt
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.telemetry import tracing
from .moves import Moves

STAGING_SECONDS = 60
QUOTES_THE_ERASED = "quotes the erased"

StopVerdict = Literal["stopped", "idle", "repeat"]


@dataclass(frozen=True, slots=True)
class PlainQuestion:
    """A question from a program, a terminal or a command. It quotes only the group's talk."""

    text: str = ""
    kind: Literal["question", "new"] = "question"
    """`new` clears the history when its turn comes."""
    files: Sequence[File] = ()
    sender: str = ""
    reply_to: str = ""
    """The platform's id of the message that asks."""
    language: str = ""

    def as_request(self) -> dict[str, str]:
        """The fields of its request. The refs of its files are `in0`, `in1` and so on."""
        files = tuple(
            Attachment(f"in{number}", valid_text(file.name)[:200], file.mime, len(file.data))
            for number, file in enumerate(self.files)
        )
        own = Passage("own", valid_text(self.text), files)
        message = codec.dump(StoredMessage((own,), 0, Person(self.sender)))
        return {
            "kind": self.kind,
            "message": message,
            "sender": self.sender,
            "reply_to": self.reply_to,
            **_language_field(self.language),
        }


@dataclass(frozen=True, slots=True)
class OpenQuestion:
    """A question that can still be changed, since nothing has been shown or done for it."""

    turn: str
    revision: int
    message: StoredMessage
    is_too_long: bool = False


@dataclass(frozen=True, slots=True)
class MessageLookup:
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
    heard: HeardAt | None = None
    thread_read_until: float = 0
    """How far its thread is quoted once it starts a question. With 0, that stays as it was."""


class UnfinishedQuestion(NamedTuple):
    turn: str
    sender: str
    is_stalled: bool
    """Whether it is the one to be answered, was asked over 10 s ago, and has no worker."""


def _language_field(language: str) -> dict[str, str]:
    return {"language": language} if language else {}


def asked_mark(message_id: str) -> str:
    """What a chat remembers a platform's message by."""
    return f"asked:{message_id}"


@dataclass(frozen=True)
class Intake:
    shards: Shards
    limits: Limits
    routing: Routing
    moves: Moves

    async def accept(self, chat: Address, question: PlainQuestion, key: str | None = None) -> str:
        """Returns the turn that will answer. The same key again adds nothing."""
        self.check(question)
        files = {f"in{number}": file for number, file in enumerate(question.files)}
        turn, _ = await self._accept(chat, key, question.as_request(), files)
        return turn

    async def _accept(
        self,
        chat: Address,
        key: str | None,
        request: Mapping[str, str],
        files: Mapping[str, File],
        arrival: Arrival | None = None,
        **more: object,
    ) -> tuple[str, str]:
        """Makes a turn for this request, with these files by ref. `more` is for the script.

        Returns the turn, and the script's verdict.
        """
        link = self.shards.of_chat(chat)
        turn, depth = turn_id(str(chat), key), self.limits.inbox_depth
        known_as = await self.moves.name_in_settings(chat)
        if agent := self.routing.agent_for(known_as):
            request = {**request, "agent": agent}
        with tracing.accepting(str(chat), turn) as span:
            if span.trace:
                request = {**request, "trace": span.trace}
            await self.stage_files(chat, turn, files, request.get("sender", ""), arrival)
            self.shards.remember(turn, link)
            accept = partial(
                link.admit,
                "accept",
                chat=str(chat),
                turn=turn,
                request=request,
                depth=depth,
                question_chars=self.limits.question_chars,
                when_busy=self.routing.when_busy_in(known_as),
                arrival=arrival and arrival.as_argument(),
                **more,
            )
            verdict = await in_steps(accept)
        if verdict == "full":
            raise InboxFull.at(depth, "messages already wait")
        return turn, verdict

    async def stage_files(
        self,
        chat: Address,
        turn: str,
        files: Mapping[str, File],
        sender: str = "",
        arrival: Arrival | None = None,
    ) -> None:
        """Raises `OverQuota`, and then stores none of them."""
        link, sizes = self.shards.of_chat(chat), {ref: len(f.data) for ref, f in files.items()}
        async with Quota(self.shards, self.limits).storing(chat, sender, turn, sizes):
            for ref, file in files.items():
                await link.check_room()
                await Files(self.shards).stage(chat, turn, ref, file.data, arrival)

    async def notify(
        self,
        chat: Address,
        notice: Notice,
        key: str | None = None,
        preferences: Mapping[str, bool] | None = None,
        about: str = "",
        language: str = "",
    ) -> str:
        """Delivers a notice, once for each key, and sets the chat's preferences with it.

        It is left out while eight others wait in the chat, or a flood would hold up the answers.
        `about` is the id of a person whom it names or answers, and with whom it is erased.
        Without that person's `language`, it is worded in the chat's.
        """
        link = self.shards.of_chat(chat)
        turn = turn_id(str(chat), key)
        await link.admit(
            "post",
            about=f"{chat.account}:{about}" if about else None,
            chat=str(chat),
            turn=turn,
            worker=self.shards.worker,
            language=language or None,
            closing=Closing(Final.saying(notice)).as_argument(),
            preferences={name: "on" if on else "off" for name, on in (preferences or {}).items()},
        )
        return turn

    async def stop(
        self, chat: Address, *, turn: str | None = None, key: str | None = None
    ) -> StopVerdict:
        """Stops `turn`, or else the one that is being written; once for each key."""
        link = self.shards.of_chat(chat)
        update = f"stop:{turn_id(str(chat), key)}" if key else None
        verdict: StopVerdict = await link.script("stop", chat=str(chat), turn=turn, update=update)
        return verdict

    async def open_turns(self, chat: Address) -> list[str]:
        """The turns that are neither acked nor dead, oldest first."""
        link = self.shards.of_chat(chat)
        return list(await link.command("ZRANGE", link.key("open", str(chat)), 0, -1))

    async def list_remarks(self, turn: TurnRecord) -> list[str]:
        """The turns that have come so far to steer this one, oldest first."""
        link = self.shards.of_chat(turn.chat)
        return str(await link.command("HGET", link.key("turn", turn.id), "remarks") or "").split()

    async def preferences(self, chat: Address) -> dict[str, bool]:
        link = self.shards.of_chat(chat)
        state = as_dict(await link.command("HGETALL", link.key("state", str(chat))))
        return {name: state[name] == "on" for name in ("stream", "reasoning") if name in state}

    def check(self, question: PlainQuestion) -> None:
        if question.kind == "question" and not (question.text.strip() or question.files):
            raise InvalidInput("the question is empty")
        if len(question.text) > self.limits.question_chars:
            raise LimitExceeded(f"a question may have {self.limits.question_chars:,} characters")
        check_files(question.files, self.limits)

    async def lookup(
        self, chat: Address, sender: str, key: str, message_id: str, edited: bool = False
    ) -> MessageLookup:
        link = self.shards.of_chat(chat)
        reply = await link.script(
            "look_up_message",
            chat=str(chat),
            sender=sender,
            turn=turn_id(str(chat), key),
            mark=asked_mark(message_id),
            edited=edited,
        )
        found, question = named(reply), None
        if found.question:
            row = named(found.question)
            message = codec.load(StoredMessage, row.message)
            question = OpenQuestion(row.turn, int(row.revision), message, row.kind == "too long")
        return MessageLookup(
            is_repeat=bool(found.is_repeat),
            was_asked=bool(found.was_asked),
            last_asked_at=found.last_asked_at,
            is_answering=bool(found.is_answering),
            thread_read_until=float(found.thread_read_until),
            question=question,
            has_prompts=bool(found.has_prompts),
            erased_at=found.erased_at,
        )

    async def has_turn(self, chat: Address, key: str) -> bool:
        """Whether this key has made a turn."""
        link = self.shards.of_chat(chat)
        turn = link.key("turn", turn_id(str(chat), key))
        return bool(await link.command("EXISTS", turn))

    async def unfinished(self, chat: Address) -> list[UnfinishedQuestion]:
        link = self.shards.of_chat(chat)
        rows = await link.script("list_questions", chat=str(chat))
        return [UnfinishedQuestion(q.turn, q.sender, bool(q.is_stalled)) for q in map(named, rows)]

    async def accept_message(
        self,
        chat: Address,
        message: StoredMessage,
        part: Part,
        *,
        reply_to: str,
        language: str,
    ) -> None:
        """As `accept`, for a person's message, with what it quotes."""
        asker = {"kind": "question", "sender": message.sender.id, "reply_to": reply_to}
        _, verdict = await self._accept(
            chat,
            part.key,
            asker | {"message": codec.dump(message)} | _language_field(language),
            part.files,
            Arrival(chat, message, part.heard),
            is_direct=message.place is not None and message.place.kind == "direct",
            mark=asked_mark(part.message_id),
            read_until=str(part.thread_read_until) if part.thread_read_until else None,
            hold=ms(part.hold),
            sender_name=valid_text(message.sender.name)[:NAME_CHARACTERS],
        )
        if verdict == QUOTES_THE_ERASED:
            message = await ErasureMarks(self.shards).without_the_erased(chat, message)
            files = {file.ref: part.files[file.ref] for file in message.files}
            part = replace(part, files=files)
            await self.accept_message(chat, message, part, reply_to=reply_to, language=language)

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
        await self.stage_files(chat, question.turn, part.files, question.message.sender.id, arrival)
        seen_as, mark = turn_id(str(chat), part.key), asked_mark(part.message_id)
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
        entries: list[str] = await link.script(
            "overhear",
            chat=str(chat),
            most=most,
            passage=passage and codec.dump(passage),
            mark=passage and asked_mark(passage.id),
            author=passage and passage.author.id,
            written_at=passage and ms(passage.edited_at or passage.sent_at),
        )
        return entries

    async def _amend(
        self, chat: Address, question: OpenQuestion, heard: HeardAt | None, **more: object
    ) -> bool:
        link = self.shards.of_chat(chat)
        request = {"message": codec.dump(question.message)}
        if question.is_too_long:
            request["kind"] = "too long"
        which = {"chat": str(chat), "turn": question.turn, "revision": question.revision}
        arrival = Arrival(chat, question.message, heard).as_argument()
        verdict = await link.admit("amend", request=request, arrival=arrival, **which, **more)
        if verdict == QUOTES_THE_ERASED:
            message = await ErasureMarks(self.shards).without_the_erased(chat, question.message)
            refs = [file.ref for file in question.message.files if file not in message.files]
            await Files(self.shards).drop(question.turn, refs)
            question = replace(question, message=message)
            return await self._amend(chat, question, heard, **more)
        return bool(verdict)


def check_files(files: Sequence[File], limits: Limits, already: int = 0) -> None:
    if already + len(files) > limits.files_per_turn:
        raise LimitExceeded(f"a turn may have {limits.files_per_turn} files")
    if any(len(file.data) > limits.file_bytes for file in files):
        raise LimitExceeded(f"a file may have {limits.file_bytes:,} bytes")
