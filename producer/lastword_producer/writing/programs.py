"""What a program may do, whether by Python, HTTP or standard input: write, ask and schedule."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from lastword_shared.errors import InboxFull, InvalidInput, NotFound, Unavailable
from lastword_shared.model.address import TERMINAL, Address, Person
from lastword_shared.model.hand_over import read_author
from lastword_shared.model.offers import check_mentions
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.fleet.announcements import Retention
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.intake.schedule import ScheduleOptions
from lastword_shared.store.turns.attempts import OpenOptions
from lastword_shared.tasks import cancel
from .program_turn import ProgramEnding, ProgramTurn, ScheduledWriter
from .publisher import Publisher
from .timing import Timing
from .writer import Writer


@dataclass(frozen=True, slots=True)
class SendOptions:
    """What a caller says about a turn that it writes."""

    key: str | None = None
    timing: Timing = field(default_factory=Timing)
    resume: bool = False
    remember: bool = True
    author: str | None = None
    """The name under which one of the staff writes it, as it was typed."""
    mentions: tuple[Person, ...] = ()

    @property
    def staff_name(self) -> str:
        """It is empty for a program's own turn. Raises for an author that is no name."""
        return "" if self.author is None else read_author(self.author)


class Programs:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._publisher = Publisher(store, settings)
        self._open: dict[asyncio.Task[None], ProgramTurn] = {}

    @asynccontextmanager
    async def turn(self, chat: Address, sending: SendOptions) -> AsyncIterator[ProgramTurn]:
        """The turn has its final when the block ends. Only if the block raises is it otherwise:
        a turn that can be resumed then waits for that, and one with a time is not scheduled."""
        check_reach(chat)
        name = _turn_id("answer", chat, sending.key)
        writer = await self._open_writer(chat, name, sending)
        turn = ProgramTurn(name, writer, self._settings.limits, sending.resume)
        if writer is None:
            try:
                yield turn
            finally:
                turn.end(ProgramEnding("done"))
            return
        keeper = asyncio.create_task(turn.keep(writer))
        self._open[keeper] = turn
        keeper.add_done_callback(self._open.pop)
        try:
            yield turn
        except BaseException as error:
            turn.break_off(f"its writer raised {type(error).__name__}")
            await asyncio.wait([keeper], timeout=BRIEFLY)
            raise
        turn.end(ProgramEnding("done"))
        await asyncio.wait([keeper])  # a caller who is cancelled now leaves it to finish
        if keeper.cancelled():
            raise Unavailable("the connection to Redis was closed before the turn's end was stored")
        keeper.result()
        if turn.error:
            raise turn.error

    def id_of(self, chat: Address, key: str) -> str:
        """The id of the answer that a key names, whether or not it exists."""
        turn, shards = _turn_id("answer", chat, key), self._store.shards
        shards.remember(turn, shards.of_chat(chat))
        return turn

    async def check(self, chat: Address, sending: SendOptions) -> None:
        """Raises what a new turn would be refused with now. It reserves nothing."""
        limits = self._settings.limits
        if sending.timing.is_now:
            waiting = len(await retry_redis(lambda: self._store.intake.open_turns(chat), BRIEFLY))
            limit, doing = limits.open_turns, "already wait"
        else:
            await self._read(sending.timing)
            waiting = await retry_redis(lambda: self._store.schedule.count_waiting(chat), BRIEFLY)
            limit, doing = limits.scheduled_turns, "are scheduled"
        if waiting >= limit:
            raise InboxFull.at(limit, f"turns {doing}")
        await retry_redis(self._store.shards.of_chat(chat).check_room, BRIEFLY)

    async def catch_up(self, turn: ProgramTurn) -> None:
        """Lets other tasks run, and gives first words and markers time to reach Redis. The caller
        may be about to block the event loop, and they should show meanwhile."""
        if turn.writer:
            await self._publisher.catch_up(turn.writer)
        await asyncio.sleep(0)

    async def ask(self, chat: Address, text: str, key: str | None, timing: Timing) -> str:
        check_reach(chat)
        name = _turn_id("question", chat, key)  # random without a key, and then safe to repeat
        accept = partial(self._store.intake.accept, chat, PlainQuestion(text), name)
        if not timing.is_now:
            at, scheduling = await self._read(timing)
            accept = partial(self._store.schedule.add_question, chat, text, name, at, scheduling)
        return await retry_redis(accept, BRIEFLY)

    async def get(self, turn: str) -> TurnRecord:
        if record := await retry_redis(lambda: self._store.turns.get(turn), BRIEFLY):
            return record
        raise NotFound(f"there is no turn {turn[:40]!r}, or it has expired")

    async def stop(self, chat: Address, turn: str | None = None) -> bool:
        """Stops `turn`, or else the oldest unfinished one. False if there was nothing to stop."""
        once = None if turn else turn_id(str(chat), None)
        stop = partial(self._store.intake.stop, chat, turn=turn, key=once)
        verdict = await retry_redis(stop, BRIEFLY)
        return verdict != "idle" or (turn is not None and await self.cancel(turn))

    async def cancel(self, turn: str) -> bool:
        return await retry_redis(lambda: self._store.schedule.cancel(turn), BRIEFLY)

    async def retry(self, turn: str) -> tuple[str, bool]:
        """Asks a failed turn again. Returns the new turn, and whether this call made it."""
        failed = await self.get(turn)
        check_reach(Address.parse(failed.chat))
        return await retry_redis(lambda: self._store.retries.retry_failed(failed), BRIEFLY)

    async def drain(self, seconds: float) -> None:
        if self._open:
            await asyncio.wait(self._open, timeout=seconds)

    async def close(self) -> None:
        """Ends the turns that are still open as interrupted, or leaves them to be resumed."""
        cause = "lastword shut down before the turn ended"
        for turn in self._open.values():
            turn.break_off(cause, Unavailable(cause))
        await self.drain(BRIEFLY)
        await cancel(*self._open)
        await self._publisher.close()

    async def _read(self, timing: Timing) -> tuple[float, ScheduleOptions]:
        """The default zone is the fleet's, since a program's own settings may be the defaults."""
        shards, zone = self._store.shards, self._settings.time_zone
        if timing.cron and not (timing.time_zone or shards.home.is_role):
            announced = Retention(shards, self._settings).of_usage
            zone = (await retry_redis(announced, BRIEFLY)).time_zone
        return timing.read(zone, self._settings.limits)

    async def _open_writer(self, chat: Address, turn: str, sending: SendOptions) -> Writer | None:
        """None if the turn's key has been used."""
        store, limits, author = self._store, self._settings.limits, sending.staff_name
        if sending.resume and sending.key is None:
            raise InvalidInput("resume needs a key, by which the next try finds the turn")
        wait, tries = limits.resume_seconds if sending.resume else 0, self._settings.agent.max_tries
        check_mentions(sending.mentions)
        options = OpenOptions(
            limits.open_turns, sending.remember, wait, tries, author, sending.mentions
        )
        if not sending.timing.is_now:
            at, scheduling = await self._read(sending.timing)
            if await retry_redis(lambda: store.schedule.knows(chat, turn), BRIEFLY):
                return None
            return ScheduledWriter(store, limits, chat, turn, at, scheduling, options)
        return await self._publisher.open(chat, turn, options)


def check_reach(chat: Address) -> None:
    if chat.account == TERMINAL:
        raise InvalidInput(
            f"nothing can be sent to {chat}: only `lastword chat` writes to a terminal's chat"
        )


def _turn_id(kind: str, chat: Address, key: str | None) -> str:
    """A caller's keys are kept apart from the platforms', and a question's from an answer's."""
    if not isinstance(key, str | None):
        raise InvalidInput(f"a key is a string, not {type(key).__name__}")
    return turn_id(f"{kind} {chat}", key)
