"""Questions and answers that wait for their time."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from lastword_shared import codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import InboxFull
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.messages import File
from lastword_shared.model.turn import turn_id
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.telemetry import tracing
from .questions import Intake, PlainQuestion

PREVIEW_CHARACTERS = 100
STARTED_AT_ONCE = 50


@dataclass(frozen=True, slots=True)
class Scheduled:
    """A turn that waits for its time."""

    turn: str
    chat: str
    at: datetime
    kind: Literal["message", "question"]
    preview: str
    """The start of its text."""


@dataclass(frozen=True)
class Schedule:
    shards: Shards
    intake: Intake

    async def add_question(self, chat: Address, text: str, key: str, at: float) -> str:
        """As `Intake.accept`, which names the same turn for the same key.

        Its agent is chosen when its time has come, as the account then stands.
        """
        self.intake.check(question := PlainQuestion(text))
        turn = turn_id(str(chat), key)
        await self._add(
            chat, turn, at, valid_text(text), {"source": "agent"}, question.as_request()
        )
        return turn

    async def add_answer(
        self,
        chat: Address,
        turn: str,
        at: float,
        final: Final,
        files: Mapping[str, File],
        remember: bool,
    ) -> None:
        await self.intake.stage_files(chat, turn, files)
        fields = {"source": "outside", "draft_status": final.status}
        fields |= {"remember": "1"} if remember else {}
        await self._add(chat, turn, at, final.text, fields, {}, codec.dump(final.as_json()))

    async def knows(self, chat: Address, turn: str) -> bool:
        """Whether this turn's key has been used, also by a turn that a full Redis has shed."""
        link = self.shards.of_chat(chat)
        return bool(
            await link.command("EXISTS", link.key("turn", turn))
            or await link.command("ZSCORE", link.key("seen", str(chat)), turn)
        )

    async def waiting(self, chat: Address | None, limit: int) -> tuple[list[Scheduled], int]:
        """Those that come first, and how many there are in all."""
        name = str(chat) if chat else None

        async def read(link: Link) -> tuple[list[Scheduled], int]:
            page = named(await link.script("list_scheduled", chat=name, limit=limit, alone=True))
            return [_scheduled(**vars(named(row))) for row in page.turns], page.total

        if chat:
            return await read(self.shards.of_chat(chat))
        pages = await self.shards.ask_all(read)
        turns = sorted((turn for page, _ in pages for turn in page), key=lambda turn: turn.at)
        return turns[:limit], sum(total for _, total in pages)

    async def cancel(self, turn: str) -> bool:
        """False if the turn does not wait for its time, or does not exist."""
        if not turn.isalnum():
            return False
        link = await self.shards.of_turn(turn)
        async with link.confirming():
            return bool(await link.script("cancel_scheduled", turn=turn))

    async def start_due(self, link: Link) -> bool:
        """Starts some of a shard's turns whose time has come. Tells whether more may be due."""
        return bool(await link.script("start_scheduled", count=STARTED_AT_ONCE, worker=link.worker))

    async def _add(
        self,
        chat: Address,
        turn: str,
        at: float,
        text: str,
        fields: dict[str, str],
        request: dict[str, str],
        *draft: str,
    ) -> None:
        link, limit = self.shards.of_chat(chat), self.intake.limits.scheduled_turns
        self.shards.remember(turn, link)
        with tracing.accepting(str(chat), turn) as span:
            if span.trace:
                request = {**request, "trace": span.trace}
            verdict = await link.admit(
                "schedule_turn",
                *draft,
                chat=str(chat),
                turn=turn,
                at=ms(at),
                limit=limit,
                request=request,
                fields=fields | {"preview": text.strip()[:PREVIEW_CHARACTERS]},
            )
        if verdict == "full":
            raise InboxFull.at(limit, "turns are scheduled")


def _scheduled(turn: str, chat: str, at: str, source: str, preview: str) -> Scheduled:
    when = datetime.fromtimestamp(int(at) / 1000, UTC)
    return Scheduled(turn, chat, when, "question" if source == "agent" else "message", preview)
