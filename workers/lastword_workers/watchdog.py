"""The watchdog role: restarts whatever lacks its ack and is in nobody's hands.

It also runs the journal's sinks, where they cannot slow an answer.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

from lastword_shared import clock, codec
from lastword_shared.errors import Unavailable
from lastword_shared.model import history
from lastword_shared.model.effects import (
    NOT_STOPPED,
    taken_over,
    with_effects,
    with_repeats,
    with_sentence,
)
from lastword_shared.model.events import Final, MediaAdded, Segment, Status
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.model_text import word_message
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link
from lastword_shared.redis.persistence import rewrite_files
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.runtime.role import Role
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.fleet.workers import Backlog
from lastword_shared.store.people.redaction import erase_answers, list_tainted
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.store.turns.shedding import make_room
from lastword_shared.tasks import first_of, in_background, wait_for
from lastword_shared.telemetry import metrics
from lastword_workers.delivery.fold import Transcript, fold
from lastword_workers.journal.runner import JournalRunner

log = logging.getLogger(__name__)

EVERY_SECONDS = 2
QUIET_ROUNDS = 10
"""One of many shards that has no open work is swept and counted only once in so many rounds."""
PAGE = 200
PAGES_PER_ROUND = 10
"""A long backlog is looked through over several rounds, so that Redis has time to deliver it."""


@dataclass(frozen=True)
class _CheckpointView:
    """What the watchdog reads of an agent's checkpoint."""

    messages: list[ModelMessage] = field(default_factory=list)
    never_ran: list[str] = field(default_factory=list)
    ran_again: list[str] = field(default_factory=list)

    @property
    def answered(self) -> list[ModelMessage]:
        """The messages without the remarks that have no reply, which get turns of their own."""
        last = max((n for n, each in enumerate(self.messages) if each.role != "user"), default=0)
        return self.messages[: last + 1]


class Watchdog(Role):
    name = "watchdog"

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._journal = JournalRunner(store, settings)
        self._offsets = dict.fromkeys(store.shards, 0)
        self._pruned_to = dict.fromkeys(store.shards, "")
        self._backlogs: dict[Link, Backlog] = {}
        self._away: set[Link] = set()
        # A terminal's chat reads the fleet's settings, whose schedules are not for it.
        self._unconfigured = set() if settings.is_private else set(store.shards)

    async def run(self) -> None:
        self.started.set()
        chores = (
            self._repeat(self._make_room, "make room in Redis", first_pause=0),
            self._repeat(self.erase_answers, "erase the answers that quote an erased person"),
            # Until their first heartbeat, no workers are listed.
            self._repeat(self._take_sample, "take a sample"),
        )
        sweeps = map(self._keep_sweeping, self._store.shards)
        async with in_background(*chores), in_background(*sweeps) as sweeping:
            await first_of(self._journal.run(), _all_of(sweeping))
        with suppress(Unavailable):  # The roles that stopped before this one may have left lines.
            await self._store.shards.ask_reachable(self._journal.write_log)

    async def _repeat(
        self,
        chore: Callable[[], Awaitable[float | None]],
        what: str,
        first_pause: float = EVERY_SECONDS,
    ) -> None:
        """Does a chore for ever, whatever it raises. It may return the pause that is to follow."""
        pause = first_pause
        while True:
            await asyncio.sleep(pause)
            pause = EVERY_SECONDS
            try:
                with suppress(Unavailable):
                    pause = await chore() or pause
            except Exception:
                log.exception("could not %s", what)

    async def _make_room(self) -> float:
        """Sheds what was delivered. A long search earns a long pause, to spare Redis."""
        began = clock.monotonic()
        await make_room(self._store.shards)
        return EVERY_SECONDS + clock.monotonic() - began

    async def _take_sample(self) -> float:
        pause = await self._store.samples.take()
        await self._store.people.drop_expired()
        await self._store.shards.ask_reachable(self._prune_index)
        return pause

    async def erase_answers(self) -> None:
        """Completes the erasures that had to wait for someone else's turn to end."""
        store, has_erased = self._store, False
        for link, turns in (await store.shards.ask_reachable(list_tainted)).items():
            with suppress(Unavailable):
                has_erased |= (await erase_answers(store, link, turns))[0]
        if has_erased:
            await rewrite_files(store.shards)

    async def _prune_index(self, link: Link) -> None:
        self._pruned_to[link] = await self._store.index.prune_page(link, self._pruned_to[link])

    async def _keep_sweeping(self, link: Link) -> None:
        # For all that a new watchdog knows, Redis has only just come back.
        judge_from = clock.monotonic() + LEASE_SECONDS
        rounds = itertools.cycle(range(QUIET_ROUNDS))
        while not self.stopping.is_set():
            self.pulse()
            try:
                if not (next(rounds) and await self._is_quiet(link)):
                    await self._sweep_shard(link, judge=clock.monotonic() > judge_from)
                    await _in_pages(self._store.prompts.catch_up, link)
                    await _in_pages(self._store.pauses.end_unattended, link)
                    await self._start_scheduled(link)
                    self._backlogs[link] = await self._store.fleet.backlog_of(link)
                    self._away.discard(link)
                    self._show_backlog(link)
                if link is next(iter(self._backlogs), None):
                    await self._show_providers()
            except Unavailable:  # Old figures would pass for present ones, and no alert would fire.
                self._backlogs.pop(link, None)
                self._away.add(link)
                self._show_backlog(link)
                # Grace runs out only between two answers, which a flaky link seldom gives.
                await wait_for(self.stopping, EVERY_SECONDS / 8)
            else:
                await wait_for(self.stopping, EVERY_SECONDS)

    async def _is_quiet(self, link: Link) -> bool:
        last = self._backlogs.get(link)
        was_busy = not last or last.counts["unacked"] + last.counts["chats"]
        if was_busy or len(self._store.shards) == 1:
            return False
        return not await self._store.sweeper.has_open_work(link)

    async def sweep(self, judge: bool = True) -> None:
        await self._store.shards.ask_all(lambda link: self._sweep_shard(link, judge))

    async def _sweep_shard(self, link: Link, judge: bool) -> None:
        for _ in range(PAGES_PER_ROUND):
            sweep = await self._store.sweeper.sweep(
                self._offsets[link],
                PAGE,
                judge=judge,
                max_tries=self._settings.agent.max_tries,
                give_up=self._settings.delivery.give_up_seconds,
                shard=link.shard,
            )
            for repair in sweep.repairs:
                _report(repair.turn, repair.chat, repair.kind)
            for turn in sweep.orphans:
                await self._close(turn)
            self._offsets[link] = sweep.next_offset
            if not sweep.next_offset:
                return

    async def _start_scheduled(self, link: Link) -> None:
        """It first stores its `schedules`, once, so that in a rollout the newest watchdog wins."""
        if link in self._unconfigured:
            await self._store.schedule.configure(link, self._settings)
            self._unconfigured.discard(link)
        # Its pages are a quarter of a sweep's.
        await _in_pages(self._store.schedule.start_due, link, most=4 * PAGES_PER_ROUND)

    async def _close(self, turn_id: str) -> None:
        """Gives a turn whose producer is gone a final, made of the text that it has."""
        agent = self._settings.agent
        turn, earlier = await self._store.turns.load(turn_id, 1, agent.history_chars)
        if turn is None:
            return
        events = await self._store.sweeper.events_of(turn)
        said = fold(Transcript(), events)
        segments = said.closed if said.open == Segment() else (*said.closed, said.open)
        status: Status = "stopped" if turn.progress.stopped_at else "failed"
        media = {event.media.ref: event.media for event in events if isinstance(event, MediaAdded)}
        error, notice = _explain_loss(turn)
        final = Final(segments, status, tuple(media.values())).ending_with(*filter(None, [notice]))
        if turn.progress.taken_over_at:
            final = taken_over(final, turn)
        progress = codec.load(_CheckpointView, turn.progress.checkpoint or "{}")
        turns = await self._store.turns.with_earlier(turn)
        final = with_effects(final, turns, progress.never_ran, bool(turn.prompting.approved_call))
        if turn.progress.rejoinable:
            final = with_sentence(final, NOT_STOPPED)
        closing = Closing(with_repeats(final, progress.ran_again))
        if turn.request.kind == "question":
            # An outside agent's thread may have been left with a call that has no result.
            kept = turn.conversation.kept
            closing = replace(closing, kept=kept and kept | {"thread": ""})
        # A question that crashes agents is not remembered, or the model would take it up again.
        if turn.request.kind == "question" and not notice:
            question = word_message(turn.message, {}, ZoneInfo(self._settings.time_zone))
            messages = progress.answered or [ModelMessage("user", question)]
            rest = said.open.text if turn.progress.checkpoint else final.text
            entry = history.remembered(turn, messages, rest, earlier, agent.history_chars)
            closing = replace(closing, history=entry, keep=agent.history_turns)
            # Only a checkpoint has the question as the model read it, with what it had missed.
            closing = replace(closing, has_caught_up=bool(progress.messages))
        if await self._store.sweeper.abandon(turn, closing, error):
            _report(turn.id, turn.chat, "closed")
            if notice:
                log.error("gave up a turn: %s", error, extra={"chat": turn.chat, "turn": turn.id})

    def _show_backlog(self, asked: Link) -> None:
        metrics.SHARDS_AWAY.set(len(self._away))
        if self._store.shards.count:
            metrics.SHARD_AWAY.labels(asked.shard).set(asked in self._away)
        if not self._backlogs:
            for gauge in (metrics.BACKLOG, metrics.OLDEST_UNACKED, metrics.PROVIDER_DOWN):
                gauge.clear()
            return
        backlog = Backlog.total(self._backlogs.values())
        for stage, count in backlog.counts.items():
            metrics.BACKLOG.labels(stage).set(count)
        metrics.OLDEST_UNACKED.labels("accepted").set(backlog.oldest_turn_seconds)
        metrics.OLDEST_UNACKED.labels("final").set(backlog.oldest_final_seconds)

    async def _show_providers(self) -> None:
        down = await self._store.providers.list_down()
        metrics.PROVIDER_DOWN.clear()
        for provider in down:
            metrics.PROVIDER_DOWN.labels(provider.name).set(provider.seconds)


async def _in_pages(
    do_page: Callable[[Link], Awaitable[bool]], link: Link, most: int = PAGES_PER_ROUND
) -> None:
    """Does a round's pages of some work in a shard, for as long as each says that more is due."""
    for _ in range(most):
        if not await do_page(link):
            return


async def _all_of(tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.gather(*tasks)


def _explain_loss(turn: TurnRecord) -> tuple[str, Notice | None]:
    """Returns why the turn is closed, for the operator, and a notice if it has had its tries."""
    if turn.source != "agent" or turn.progress.stopped_at:
        return "its producer was lost", None
    on_every_try = f"on every try, {turn.progress.losses + 1} in all"
    if not turn.progress.tool:
        return f"its agent crashed or froze {on_every_try}", Notice("watchdog.crashed")
    tool = Notice.tool(turn.progress.tool)
    error = f"its agent crashed or froze in the tool {tool} {on_every_try}"
    return error, Notice("watchdog.crashed_in_tool", tool=tool)


def _report(turn: str, chat: str, repair: str) -> None:
    metrics.REQUEUES.labels(repair).inc()
    if repair == "dead":
        metrics.DEAD_LETTERS.labels(chat.partition(":")[0]).inc()
    log.warning("repaired a turn", extra={"chat": chat, "turn": turn, "repair": repair})
