"""How work gets in: questions, notices and stops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lastword_shared import codec
from lastword_shared.errors import InboxFull, InvalidInput, LimitExceeded
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import Final, Media, Segment, valid_text
from lastword_shared.protocol.messages import File
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.runtime import tracing
from lastword_shared.settings import Limits
from lastword_shared.store.erasures import Arrival
from lastword_shared.store.files import Files
from lastword_shared.store.link import as_dict
from lastword_shared.store.quota import Quota
from lastword_shared.store.records import Closing, turn_id
from lastword_shared.store.routing import Routing
from lastword_shared.store.shards import Shards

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
    shards: Shards
    limits: Limits
    routing: Routing

    async def accept(self, chat: Address, question: Question, key: str | None = None) -> str:
        """Returns the turn that will answer. The same key again adds nothing."""
        self.check(question)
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
        turn, _ = await self.accept_fields(chat, key, fields, files)
        return turn

    async def accept_fields(
        self,
        chat: Address,
        key: str | None,
        fields: Mapping[str, str],
        files: Mapping[str, File],
        arrival: Arrival | None = None,
        **more: object,
    ) -> tuple[str, str]:
        """Makes a turn with these fields, and with these files by ref. `more` is for the script.

        Returns the turn, and the script's verdict.
        """
        link = self.shards.of_chat(chat)
        turn, depth = turn_id(str(chat), key), self.limits.inbox_depth
        if agent := self.routing.agent_for(chat):
            fields = {**fields, "agent": agent}
        with tracing.accepting(str(chat), turn) as span:
            if span.trace:
                fields = {**fields, "trace": span.trace}
            await self.stage_files(chat, turn, files, fields.get("sender", ""), arrival)
            self.shards.remember(turn, link)
            verdict = await link.admit(
                "accept",
                chat=str(chat),
                turn=turn,
                fields=fields,
                depth=depth,
                when_busy=self.routing.when_busy_in(chat),
                arrival=arrival and arrival.as_argument(),
                **more,
            )
        if verdict == "full":
            raise InboxFull(f"{depth} messages already wait in this chat, which is the limit")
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
        text: str,
        key: str | None = None,
        preferences: Mapping[str, bool] | None = None,
        about: str = "",
    ) -> str:
        """Delivers a notice, once for each key, and sets the chat's preferences with it.

        It is left out while eight others wait in the chat, or a flood would hold up the answers.
        `about` is the id of a person whom it names or answers, and with whom it is erased.
        """
        link = self.shards.of_chat(chat)
        turn = turn_id(str(chat), key)
        await link.admit(
            "post",
            about=f"{chat.account}:{about}" if about else None,
            chat=str(chat),
            turn=turn,
            worker=self.shards.worker,
            closing=Closing(Final((Segment(valid_text(text)),))).as_argument(),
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

    async def claim_leadership(self, name: str) -> bool:
        """Takes or renews the lease of a job that one replica at a time may do."""
        return await self._lead(name, resign=False)

    async def resign_leadership(self, name: str) -> None:
        await self._lead(name, resign=True)

    async def _lead(self, name: str, resign: bool) -> bool:
        """Every primary keeps the lease, and the first of them that answers decides. So an account
        is still read while one is away, and the one that decides next knows the leader already."""
        verdicts = await self.shards.ask_reachable(
            lambda link: link.script(
                "claim_leadership", name=name, worker=link.worker, resign=resign or None
            ),
            await self.shards.locate_primaries(),
        )
        return bool(next(iter(verdicts.values())))

    def check(self, question: Question) -> None:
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
