"""How work gets in: questions, notices and stops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lastword_shared import codec
from lastword_shared.errors import InboxFull, InvalidInput, LimitExceeded
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import Final, Media, Segment, valid_text
from lastword_shared.protocol.messages import File
from lastword_shared.settings import Limits
from lastword_shared.store.files import Files
from lastword_shared.store.link import Link, as_dict
from lastword_shared.store.records import Closing, turn_id

StopVerdict = Literal["stopped", "idle", "repeat"]


@dataclass(frozen=True, slots=True)
class Question:
    text: str = ""
    kind: Literal["question", "new"] = "question"
    """`new` clears the history when its turn comes."""
    files: Sequence[File] = ()
    sender: str = ""
    reply_to: str = ""
    """The platform's id of the message that asks."""


@dataclass(frozen=True)
class Intake:
    link: Link
    limits: Limits

    async def accept(self, chat: Address, question: Question, key: str | None = None) -> str:
        """Returns the turn that will answer. The same key again adds nothing."""
        self._check(question)
        media = [
            Media(f"in{n}", valid_text(file.name)[:200], file.mime)
            for n, file in enumerate(question.files)
        ]
        fields = {
            "kind": question.kind,
            "question": valid_text(question.text),
            "sender": question.sender,
            "reply_to": question.reply_to,
        } | ({"attachments": codec.dump(media)} if media else {})
        files = {entry.ref: file for entry, file in zip(media, question.files, strict=True)}
        return await self.accept_fields(chat, key, fields, files)

    async def accept_fields(
        self,
        chat: Address,
        key: str | None,
        fields: Mapping[str, str],
        files: Mapping[str, File],
        **more: object,
    ) -> str:
        """Makes a turn with these fields, and with these files by ref. `more` is for the script."""
        turn, depth = turn_id(str(chat), key), self.limits.inbox_depth
        await self.stage_files(turn, files)
        verdict = await self.link.admit(
            "accept", chat=str(chat), turn=turn, fields=fields, depth=depth, **more
        )
        if verdict == "full":
            raise InboxFull(f"{depth} messages already wait in this chat, which is the limit")
        return turn

    async def stage_files(self, turn: str, files: Mapping[str, File]) -> None:
        for ref, file in files.items():
            await self.link.memory.check_room()
            await Files(self.link).stage(turn, ref, file.data)

    async def notify(
        self,
        chat: Address,
        text: str,
        key: str | None = None,
        preferences: Mapping[str, bool] | None = None,
    ) -> str:
        """Delivers a notice, once for each key, and sets the chat's preferences with it.

        It is left out while eight others wait in the chat, or a flood would hold up the answers.
        """
        turn = turn_id(str(chat), key)
        await self.link.admit(
            "post",
            chat=str(chat),
            turn=turn,
            worker=self.link.worker,
            closing=Closing(Final((Segment(valid_text(text)),))).as_argument(),
            preferences={name: "on" if on else "off" for name, on in (preferences or {}).items()},
        )
        return turn

    async def stop(
        self, chat: Address, *, turn: str | None = None, key: str | None = None
    ) -> StopVerdict:
        """Stops `turn`, or else the one that is being written; once for each key."""
        update = f"stop:{turn_id(str(chat), key)}" if key else None
        verdict: StopVerdict = await self.link.script(
            "stop", chat=str(chat), turn=turn, update=update
        )
        return verdict

    async def open_turns(self, chat: Address) -> list[str]:
        """The turns that are neither acked nor dead, oldest first."""
        return list(await self.link.command("ZRANGE", self.link.key("open", str(chat)), 0, -1))

    async def preferences(self, chat: Address) -> dict[str, bool]:
        state = as_dict(await self.link.command("HGETALL", self.link.key("state", str(chat))))
        return {name: state[name] == "on" for name in ("stream", "reasoning") if name in state}

    async def claim_leadership(self, name: str) -> bool:
        """Takes or renews the lease of a job that one replica at a time may do."""
        return bool(await self.link.script("claim_leadership", name=name, worker=self.link.worker))

    async def resign_leadership(self, name: str) -> None:
        await self.link.script("claim_leadership", name=name, worker=self.link.worker, resign=True)

    def _check(self, question: Question) -> None:
        if question.kind == "question" and not (question.text.strip() or question.files):
            raise InvalidInput("the question is empty")
        if len(question.text) > self.limits.question_chars:
            raise LimitExceeded(f"a question may have {self.limits.question_chars:,} characters")
        check_files(question.files, self.limits)


def check_files(files: Sequence[File], limits: Limits, already: int = 0) -> None:
    if already + len(files) > limits.files_per_turn:
        raise LimitExceeded(f"a turn may have {limits.files_per_turn} files")
    if any(len(file.data) > limits.file_bytes for file in files):
        raise LimitExceeded(f"a file may have {limits.file_bytes:,} bytes")
