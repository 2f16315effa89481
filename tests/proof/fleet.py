"""A fleet of agents, what may befall it, and the promise that it is held to."""

import asyncio
import random
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise

from lastword_producer.backends.failures import FailureKind
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.events import Finished, read_event
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.redis.link import as_dict
from lastword_shared.settings import Settings
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_workers.delivery.fold import Transcript, fold
from lastword_workers.watchdog import Watchdog
from tests.proof.agents import (
    STALL_SECONDS,
    Model,
    Process,
    SimulatedAgent,
    StrainedRedis,
    Tools,
    now,
    words_of,
)
from tests.proof.clockwork import EPOCH, SimulatedLoop
from tests.proof.seeds import seeded
from tests.support.sharding import SHARDS

SETTINGS = Settings(redis_url="redis://127.0.0.1", shards=SHARDS)
FAULTS = ("poison", "killed", "frozen", "stopped", "outage", "hang")
REDIS_FAULTS = ("full", "slow", "away", "flaky", "failover")
POISONS = ("crash", "block")

# Once the faults stop, every turn has its final within the first of these. Each poison turn is a
# fault that goes on, and adds the second. A Redis that is full or flaky may stay so for ever.
SECONDS_TO_END = 120
SECONDS_FOR_A_POISON = 150


@dataclass
class Asked:
    name: str
    chat: Address
    words: int
    tool: str
    at: float
    turn: str

    @property
    def answer(self):
        steps = range(2 if self.tool else 1)
        return ["".join(words_of(self.name, step, self.words)) for step in steps]


class Fleet:
    """One history. Its seed decides the size of the fleet, and when each of `faults` strikes."""

    def __init__(self, server, seed, faults):
        self.dice, self.faults = random.Random(seed), faults
        self.redis = StrainedRedis(server, self.dice)
        self.models = [Model("main"), Model("backup")][: self.dice.choice([1, 2])]
        self.tools, self.asked, self.processes = Tools(), [], []
        self.ingress = Process(self.redis, SETTINGS)
        self.disturbed_until = 0
        """Until then something other than a turn may have cost an agent its leases."""
        watchdog = self._new_process()
        watchdog.start(Watchdog(watchdog.store, SETTINGS))
        self.agents = [self._start_agent() for _ in range(self.dice.choice([1, 2, 3]))]

    @classmethod
    def check(cls, server, seed, faults):
        """Plays one history, and raises if it breaks the promise."""

        async def history():
            fleet = cls(server, seed, faults)
            try:
                await fleet.play()
            except Exception as error:
                error.add_note(f"The faults are {faults}.")
                raise
            finally:
                await fleet.close()

        server("FLUSHDB")
        with seeded(seed), closing(SimulatedLoop()) as loop, loop.as_the_clock():
            loop.run_until_complete(history())

    async def play(self):
        for _ in range(8):
            await self.ask(self.dice.choice(["", "", "lookup"]))
            if self.dice.random() < 0.6:
                await getattr(self, f"suffer_{self.dice.choice(self.faults)}")()
            await self.pass_time(self.dice.choice([0, 0.3, 1, 3, 7]))
        await self.calm_down()
        for asked in self.asked:
            self.check_turn(asked)
        self.check_probes()

    async def ask(self, tool):
        name, chat = f"q{len(self.asked)}", Address("api", str(self.dice.randrange(6)))
        asked = Asked(
            name, chat, self.dice.choice([1, 6, 20]), tool, now(), turn_id(str(chat), name)
        )
        question = PlainQuestion(f"{name} {asked.words} {tool}")
        for _ in range(3):
            with suppress(Unavailable):
                await self.ingress.store.intake.accept(chat, question, name)
                break
        else:  # If only replies were lost, the question is in, and is held to the promise too.
            if not self._read(asked, "EXISTS", "turn", asked.turn):
                return
        self.redis.confirm()
        self.asked.append(asked)

    async def pass_time(self, seconds):
        """A supervisor replaces each agent that has ended, a moment later."""
        end = now() + seconds
        while now() < end:
            await asyncio.sleep(min(1, end - now()))
            for place, agent in enumerate(self.agents):
                if agent.is_dead or agent.task.done():
                    self.agents[place] = self._start_agent()
        for process in self.processes:
            if process.task.done() and not process.is_dead:
                process.task.result()

    def _new_process(self):
        self.processes.append(Process(self.redis, SETTINGS))
        return self.processes[-1]

    def _start_agent(self):
        process = self._new_process()
        process.start(SimulatedAgent(process.store, SETTINGS, self.models, self.tools))
        return process

    # What may happen

    async def suffer_poison(self):
        if len(self._poisons()) < 2:
            await self.ask(self.dice.choice(POISONS))

    async def suffer_killed(self):
        self.dice.choice(self.agents).kill()
        self._disturb(0)

    async def suffer_frozen(self):
        self.dice.choice(self.agents).frozen_until = self._disturb(self.dice.choice([2, 8]))

    async def suffer_stopped(self):
        """An agent is told to shut down, or a reader stops an answer."""
        if self.asked and self.dice.random() < 0.5:
            try:
                await self.ingress.store.intake.stop(self.dice.choice(self.asked).chat)
            except Unavailable:
                return
        else:
            self.dice.choice(self.agents).role.stopping.set()

    async def suffer_outage(self):
        for model in self.models:
            model.fault = self.dice.choice([FailureKind.THROTTLED, FailureKind.UNAVAILABLE, None])

    async def suffer_hang(self):
        self.models[0].fault = FailureKind.STALLED
        await self.pass_time(STALL_SECONDS / 2)

    async def suffer_full(self):
        self.redis.fill()

    async def suffer_slow(self):
        self.redis.delay = self.dice.choice([0.05, 0.4, 1.5])
        self._disturb(0)

    async def suffer_away(self):
        self.redis.away_until = self._disturb(self.dice.choice([1, 8]))

    async def suffer_flaky(self):
        self.redis.is_flaky = True

    async def suffer_failover(self):
        self.redis.let_replica_lag()
        await self.pass_time(self.dice.choice([0.3, 3]))
        self.redis.fail_over()
        self._disturb(0)

    def _disturb(self, seconds):
        self.disturbed_until = max(self.disturbed_until, now() + seconds)
        return now() + seconds

    async def calm_down(self):
        if self.redis.delay:
            self._disturb(self.redis.delay * 2)
        self.redis.delay = 0
        for model in self.models:
            model.fault = None
        deadline = now() + SECONDS_TO_END + SECONDS_FOR_A_POISON * len(self._poisons())
        while not all(self._record(asked).final for asked in self.asked):
            assert now() < deadline, "a turn did not end in time"
            await self.pass_time(2)

    async def close(self):
        for process in self.processes:
            process.frozen_until = 0
            process.kill()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
        self.redis.fill(False)

    # What must hold

    def _poisons(self):
        return [asked for asked in self.asked if asked.tool in POISONS]

    def _read(self, asked, command, kind, name, *more):
        key = self.ingress.store.shards.of_chat(asked.chat).key(kind, name)
        return self.redis.server(command, key, *more)

    def _record(self, asked):
        turn = TurnRecord.of(asked.turn, as_dict(self._read(asked, "HGETALL", "turn", asked.turn)))
        assert turn, "an accepted turn was lost"
        return turn

    def check_turn(self, asked):
        turn = self._record(asked)
        said = [segment.text for segment in turn.final.segments if segment.text]
        if turn.progress.status == "done":
            assert said == asked.answer, "the answer is not whole, once and in order"
        elif turn.progress.status == "stopped":
            assert turn.progress.stopped_at, "a turn stopped by itself"
        elif asked.tool in POISONS and turn.progress.tool:
            assert f"`{asked.tool}`" in turn.final.notice, "a poison turn's tool was not named"
        else:
            assert "crashed or froze" in turn.progress.error, (
                f"a turn gave up: {turn.progress.error}"
            )
            last_try = turn.progress.attempts[-1][0] - EPOCH
            unlucky = last_try <= self.disturbed_until or self.redis.is_flaky
            assert unlucky, "a turn paid for another's crash"
        if "failover" not in self.faults:
            self._check_stream(asked, turn)
            allowed = SETTINGS.agent.max_tries if asked.tool in POISONS else turn.progress.attempt
            if "stopped" not in self.faults:  # A try that is handed back is not counted.
                assert self.tools.runs[asked.name] <= allowed, "a tool ran too often"

    def _check_stream(self, asked, turn):
        entries = self._read(asked, "XRANGE", "events", str(asked.chat), "-", "+")
        events = [read_event(entry, as_dict(fields)) for entry, fields in entries]
        own = [event for event in events if event.turn == turn.id]
        assert {e.final for e in own if isinstance(e, Finished)} == {turn.final}, "two finals"
        if turn.progress.status == "done":
            live = fold(Transcript(), [e for e in own if not isinstance(e, Finished)])
            shown = [segment.text for segment in (*live.closed, live.open)]
            assert (shown, live.waiting) == (asked.answer, None), "the stream is not the answer"

    def check_probes(self):
        """Once a hang is known, only one turn at a time is left to wait for it."""
        hung = self.models[0].hung
        if set(self.faults) == {"hang"} and hung:
            known_at = hung[0][1] + STALL_SECONDS
            later = {asked.name for asked in self.asked if asked.at > known_at}
            times = [at for name, at in hung if name in later]
            gaps = [second - first for first, second in pairwise(times)]
            assert all(gap >= STALL_SECONDS for gap in gaps), "many turns waited for one hang"
