"""Questions and answers that wait for their time, once or again and again.

One that recurs is a turn that stays `scheduled`, so it is listed, counted, moved between shards and
erased as any other is. Each of its firings is a turn of its own.
"""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace
from typing import Literal
from zoneinfo import ZoneInfoNotFoundError

from lastword_shared import codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import Conflict, InboxFull, Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import Final, Segment
from lastword_shared.model.messages import File
from lastword_shared.model.recurrence import Recurrence
from lastword_shared.model.turn import turn_id
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.outage import Full
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import FactAway, Shards, unless_away
from lastword_shared.settings import Settings
from lastword_shared.store.files.quota import Quota
from lastword_shared.store.fleet.workers import read_clock
from lastword_shared.store.lists.paging import Listing, ListQuery, SortedList
from lastword_shared.store.people.access import Access
from lastword_shared.store.people.accounts import Identities
from lastword_shared.telemetry import tracing
from .questions import Intake, PlainQuestion

log = logging.getLogger(__name__)

PREVIEW_CHARACTERS = 100
STARTED_AT_ONCE = 50
_LISTED = (
    *("state", "chat", "scheduled_for", "source", "preview"),
    *("cron", "time_zone", "about", "setting"),
)
_WHY_SKIPPED = {
    "skipped": "the firing before is still under way",
    "unreachable": "the last answers did not reach the chat",
    "denied": "its owner is denied",
}


@dataclass(frozen=True, slots=True)
class Scheduled:
    """A turn that waits for its time."""

    turn: str
    chat: str
    at: datetime
    """For one that recurs, it is the next time."""
    kind: Literal["message", "question"]
    preview: str
    """The start of its text."""
    cron: str | None
    time_zone: str | None
    owner: str | None
    setting: str | None
    """The name of the entry of `schedules` that it is."""


@dataclass(frozen=True, slots=True)
class ScheduleOptions:
    """What a scheduled turn may have beside its first time."""

    recurrence: Recurrence | None = None
    owner: str = ""
    """The person for whom it is asked or sent, and with whom it is erased."""


ONCE = ScheduleOptions()


@dataclass(frozen=True, slots=True)
class _Content:
    """What is scheduled, as the fields of a turn and of its request."""

    text: str
    fields: Mapping[str, str]
    request: Mapping[str, str]
    draft: tuple[str, ...] = ()
    """It has an answer's final."""

    @classmethod
    def of_question(cls, question: PlainQuestion) -> "_Content":
        return cls(valid_text(question.text), {"source": "agent"}, question.as_request())

    @classmethod
    def of_answer(
        cls, final: Final, remember: bool, mentions: Sequence[Person], **more: str
    ) -> "_Content":
        fields = {"source": "outside", "draft_status": final.status, **more}
        fields |= {"remember": "1"} if remember else {}
        fields |= {"mentions": codec.dump(mentions)} if mentions else {}
        return cls(final.text, fields, {}, (codec.dump(final.as_json()),))

    def as_argument(
        self, chat: Address, at: float, scheduling: ScheduleOptions, trace: str = "", **more: str
    ) -> dict[str, object]:
        fields = {**self.fields, "preview": self.text.strip()[:PREVIEW_CHARACTERS], **more}
        if recurrence := scheduling.recurrence:
            fields |= {"cron": recurrence.cron, "time_zone": recurrence.time_zone}
        request = {**self.request, "trace": trace} if trace else self.request
        about = scheduling.owner and f"{chat.account}:{scheduling.owner}"
        return {"at": ms(at), "fields": fields, "request": request, "about": about}


@dataclass(frozen=True)
class Schedule:
    shards: Shards
    intake: Intake

    async def add_question(
        self, chat: Address, text: str, key: str, at: float, scheduling: ScheduleOptions = ONCE
    ) -> str:
        """As `Intake.accept`, which names the same turn for the same key.

        Its agent is chosen when its time has come, as the account then stands.
        """
        self.intake.check(question := PlainQuestion(text, sender=scheduling.owner))
        turn = turn_id(str(chat), key)
        await self._add(chat, turn, at, scheduling, _Content.of_question(question))
        return turn

    async def add_answer(
        self,
        chat: Address,
        turn: str,
        at: float,
        final: Final,
        files: Mapping[str, File],
        remember: bool,
        scheduling: ScheduleOptions = ONCE,
        author: str = "",
        mentions: Sequence[Person] = (),
    ) -> None:
        await self.intake.stage_files(chat, turn, files, scheduling.owner)
        sizes = {ref: len(file.data) for ref, file in files.items()}
        more = {"file_sizes": codec.dump(sizes)} if files and scheduling.recurrence else {}
        more |= {"author": author} if author else {}
        content = _Content.of_answer(final, remember, mentions, **more)
        await self._add(chat, turn, at, scheduling, content)

    async def configure(self, link: Link, settings: Settings) -> None:
        """Makes a shard's entries of `schedules` those of these settings.

        An entry's name and its chat give its id, so no number of callers can double it.
        """
        entries = {
            turn_id(f"schedule {entry.chat}", name): (name, entry)
            for name, entry in settings.schedules.items()
            if self.shards.of_chat(entry.chat) is link
        }
        for turn in await link.command("ZRANGE", link.key("configured"), 0, -1):
            if turn not in entries:
                async with link.confirming():
                    await link.script("cancel_scheduled", turn=turn, has_left_the_settings=True)
        for turn, (name, entry) in entries.items():
            if entry.question:
                content = _Content.of_question(PlainQuestion(entry.question))
            else:
                final = Final((Segment(valid_text(entry.message)),), offers=entry.offers)
                content = _Content.of_answer(final, remember=True, mentions=entry.mentions)
            recurrence = Recurrence(entry.cron, entry.time_zone or settings.time_zone)
            chat, at = Address.parse(entry.chat), recurrence.after(await read_clock(link))
            given = content.as_argument(chat, at, ScheduleOptions(recurrence), setting=name)
            async with link.confirming():
                await link.script(
                    "configure_scheduled", *content.draft, chat=entry.chat, turn=turn, given=given
                )

    async def knows(self, chat: Address, turn: str) -> bool:
        """Whether this turn's key has been used, also by a turn that a full Redis has shed."""
        link = self.shards.of_chat(chat)
        return bool(
            await link.command("EXISTS", link.key("turn", turn))
            or await link.command("ZSCORE", link.key("seen", str(chat)), turn)
        )

    async def recurs(self, turn: str) -> bool:
        link = await self.shards.of_turn(turn)
        return bool(await link.command("HGET", link.key("turn", turn), "cron"))

    async def list_waiting(self, chat: Address | None, query: ListQuery) -> Listing[Scheduled]:
        """The soonest comes first."""
        page = await self._list_of(chat).page(query)
        found = await asyncio.gather(*map(self._read, page.rows))
        return Listing(list(filter(None, found)), page.next)

    async def count_waiting(
        self, chat: Address | None, accounts: Collection[str] | None = None
    ) -> int:
        return await self._list_of(chat).count(accounts)

    async def cancel(self, turn: str) -> bool:
        """False if the turn does not wait for its time, or does not exist."""
        if not turn.isalnum():
            return False
        link = await self.shards.of_turn(turn)
        async with link.confirming():
            verdict = await link.script("cancel_scheduled", turn=turn)
        if isinstance(verdict, str):
            raise Conflict(
                f"this is the entry {verdict} of `schedules`: take it out of the settings, and "
                "restart the watchdog"
            )
        return bool(verdict)

    async def cancel_recurring(self, account: str) -> None:
        """Erases all that recurs on a removed account. What it misses goes at its next time."""

        async def cancel_in(link: Link) -> None:
            for chat in await link.scan_names("upcoming", f"{account}:*"):
                for turn in await link.command("ZRANGE", link.key("upcoming", chat), 0, -1):
                    if await link.command("HGET", link.key("turn", turn), "cron"):
                        await link.script("cancel_scheduled", turn=turn, has_left_the_settings=True)

        with suppress(Unavailable):
            await self.shards.ask_reachable(cancel_in)

    async def start_due(self, link: Link) -> bool:
        """Starts some of a shard's turns whose time has come. Tells whether more may be due."""
        page = named(
            await link.script(
                "start_scheduled",
                count=STARTED_AT_ONCE,
                worker=link.worker,
                question_chars=self.intake.limits.question_chars,
            )
        )
        due = list(map(named, page.recurring))
        chats = {(chat := Address.parse(each.chat)).account: chat for each in due}
        is_removed = await asyncio.gather(*map(self._is_removed, chats.values()))
        removed = {account for account, is_so in zip(chats, is_removed, strict=True) if is_so}
        for each in due:
            if each.chat.partition(":")[0] in removed:
                await link.script("cancel_scheduled", turn=each.turn, has_left_the_settings=True)
                continue
            try:
                with suppress(Full, FactAway):  # It stays due, and fires once when that is over.
                    await self._fire(link, each, page.now / 1000)
            except ZoneInfoNotFoundError:
                log.error("turn %s waits, since this machine lacks %s", each.turn, each.time_zone)
        return bool(page.seen)

    def _list_of(self, chat: Address | None) -> SortedList:
        if chat:
            return SortedList(self.shards, "upcoming", str(chat))
        return SortedList(self.shards, "scheduled")

    async def _read(self, turn: str) -> Scheduled | None:
        """Returns None if it has just started, or was cancelled."""
        link = await self.shards.of_turn(turn)
        stored = await link.command("HMGET", link.key("turn", turn), *_LISTED)
        row = SimpleNamespace(turn=turn, **dict(zip(_LISTED, stored, strict=True)))
        return _scheduled(row) if row.state == "scheduled" else None

    async def _fire(self, link: Link, due: SimpleNamespace, now: float) -> None:
        """The next time counts from now, so the times that were missed give one firing together."""
        await link.check_room()
        verdict = await link.script(
            "fire_scheduled",
            schedule=due.turn,
            turn=turn_id(f"firing {due.turn}", due.at),
            at=due.at,
            cron=due.cron,
            time_zone=due.time_zone,
            next_at=ms(Recurrence(due.cron, due.time_zone).after(now)),
            is_denied=await self._is_denied(due),
            depth=self.intake.limits.inbox_depth,
            question_chars=self.intake.limits.question_chars,
            worker=link.worker,
        )
        if why := _WHY_SKIPPED.get(verdict):
            log.warning("skipped a time, since %s", why, extra={"chat": due.chat, "turn": due.turn})
        if verdict == "fired" and due.file_sizes:
            chat, sizes = Address.parse(due.chat), codec.load(dict[str, int], due.file_sizes)
            with suppress(Unavailable):
                quota = Quota(self.shards, self.intake.limits)
                await quota.keep_counting(chat, due.owner or "", due.turn, sizes)

    async def _is_denied(self, due: SimpleNamespace) -> bool:
        """Whether a rule shuts out the owner of a message. The agent role judges a question.

        A program may send for someone who cannot ask, so `allowed_users` has no say.
        """
        if not (due.is_message and due.owner):
            return False
        chat = Address.parse(due.chat)
        rules = await Access(self.shards).rules_for(chat.account, due.owner, chat)
        return "deny" in rules.values()

    async def _is_removed(self, chat: Address) -> bool:
        """If that cannot be told now, the agent and delivery still check it for themselves."""
        identify = partial(Identities(self.shards).get, chat.account)
        identity = await unless_away(self.shards, chat, identify)
        return identity is not None and identity.origin == "removed"

    async def _add(
        self, chat: Address, turn: str, at: float, scheduling: ScheduleOptions, content: _Content
    ) -> None:
        link, limit = self.shards.of_chat(chat), self.intake.limits.scheduled_turns
        self.shards.remember(turn, link)
        with tracing.accepting(str(chat), turn) as span:
            given = content.as_argument(chat, at, scheduling, span.trace)
            verdict = await link.admit(
                "schedule_turn", *content.draft, chat=str(chat), turn=turn, limit=limit, given=given
            )
        if verdict == "full":
            raise InboxFull.at(limit, "turns are scheduled")


def _scheduled(row: SimpleNamespace) -> Scheduled:
    return Scheduled(
        row.turn,
        row.chat,
        datetime.fromtimestamp(int(row.scheduled_for) / 1000, UTC),
        "question" if row.source == "agent" else "message",
        row.preview,
        row.cron,
        row.time_zone,
        row.about and row.about.partition(":")[2],
        row.setting,
    )
