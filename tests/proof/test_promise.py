"""Searches the histories of one chat for a broken promise.

The real writer, Lua scripts, owner, planner and watchdog run against a simulated platform, in
simulated time. `world.py` has what must hold. HISTORIES sets how many are played.
"""

import logging
import os
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from lastword_shared.protocol.events import Unrecognised
from lastword_shared.settings import Settings
from lastword_workers.delivery import owner, plan, record, turn
from lastword_workers.delivery.fold import fold
from tests.proof.clockwork import Server, SimulatedLoop
from tests.proof.platform import KINDS, LASTING, PASSING
from tests.proof.world import CHAT, World
from tests.support.redis import RedisServer, needs_real_redis
from tests.support.sharding import SHARDS

pytestmark = needs_real_redis

HISTORIES = int(os.environ.get("HISTORIES", 300))
PAUSES = st.sampled_from([0.01, 0.3, 1.1, 1.1, 3, 7])
WHICH = st.integers(0, 1)


@cache
def configured(transport, extras):
    display = {"show_reasoning": extras, "tool_status": "kept" if extras else "transient"}
    return Settings(
        redis_url="redis://127.0.0.1",
        shards=SHARDS,
        streaming={"transport": transport},
        display=display,
    )


class History(RuleBasedStateMachine):
    def __init__(self, server, kind, fates):
        super().__init__()
        self.server, self.kind, self.fates, self.world = server, kind, fates, None
        self.loop = owner.time = SimulatedLoop()
        server("FLUSHALL")

    def play(self, work):
        self.loop.run_until_complete(work)
        self.world.check_transitions()
        if self.world.broken:
            raise self.world.broken[0]

    def as_author(self, which, action, pause, twice=False):
        async def act():
            world = self.world
            if all(author.ended for author in world.authors):
                await world.begin_turn()
            writing = [author for author in world.authors if not author.ended]
            author = writing[which % len(writing)]
            if pending := action(author):
                await pending
            await world.publish(author, twice and not author.ended)
            await world.pass_time(pause)

        self.play(act())

    @initialize(
        transport=st.sampled_from(["edit", "edit", "draft", "off"]),
        extras=st.booleans(),
        data=st.data(),
        dice=st.integers(0, 999),
    )
    def begin(self, transport, extras, data, dice):
        """Each history has a few kinds of fault, and has them often."""
        self.world = World(self.server, configured(transport, extras), KINDS[self.kind])
        fates = data.draw(st.lists(st.sampled_from(self.fates), min_size=1, max_size=3))
        self.world.platform.fates = [*fates, *["done"] * 3]
        self.world.platform.dice.seed(dice)
        self.as_author(0, lambda author: author.write(6, dice), 0.3)

    @rule(which=WHICH, words=st.sampled_from([1, 6, 30]), dice=st.integers(0, 999), pause=PAUSES)
    def agent_writes(self, which, words, dice, pause):
        self.as_author(which, lambda author: author.write(words, dice), pause, twice=dice % 5 == 1)

    @rule(
        which=WHICH,
        action=st.sampled_from(["call_tool", "call_tool", "retry", "retry", "think", "attach"]),
        words=st.sampled_from([0, 6]),
        pause=PAUSES,
    )
    def agent_changes_course(self, which, action, words, pause):
        self.as_author(which, lambda author: getattr(author, action)(), 0)
        self.as_author(which, lambda author: author.write(words, 0), pause)

    @rule(which=WHICH, how=st.sampled_from(["done", "stopped", "dies", "another"]), pause=PAUSES)
    def turn_ends_or_another_begins(self, which, how, pause):
        if how == "another":
            self.play(self.world.begin_turn())
        else:
            self.as_author(which, lambda a: a.die() if how == "dies" else a.finish(how), pause)

    @rule(how=st.sampled_from(["killed", "frozen", "stopped"]), steps=st.integers(0, 12))
    def worker_is_lost(self, how, steps):
        worker = self.world.worker
        if how == "stopped" and worker.task:
            worker.owner.hand_over()
        elif not worker.halted:
            worker.halts_in, worker.dies = steps, how == "killed"

    @rule(what=st.sampled_from(["wake", "wake", "sweep", "due", "events"]), pause=PAUSES)
    def something_else_happens(self, what, pause):
        world = self.world
        if what == "wake":
            self.play(world.wake_the_frozen())
        elif what == "sweep":
            self.play(world.sweep(judge=False))
        else:
            self.server("DEL", world.key(what, str(CHAT)))
            world.lost_stream |= what == "events"
        self.play(world.pass_time(pause))

    def teardown(self):
        try:
            if self.world and not self.world.broken:
                self.play(self.world.calm_down())
                self.world.check_the_end()
        finally:
            if self.world:
                self.loop.run_until_complete(self.world.close())
            self.loop.close()


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setattr(owner, "time", None)
    logging.disable()
    with RedisServer(tmp_path) as redis:
        server = Server(redis.port)

        def search(kind, histories, fates=("done", *PASSING, *LASTING), shrink=True):
            played = 0

            def history():
                nonlocal played
                played += 1
                return History(server, kind, fates)

            # In rounds, as Hypothesis slows down when it has many histories to remember.
            while played < histories:
                run_state_machine_as_test(
                    seed(played)(history),
                    settings=settings(
                        max_examples=min(1000, histories - played),
                        stateful_step_count=12,
                        deadline=None,
                        database=None,
                        report_multiple_bugs=False,
                        phases=[Phase.generate, Phase.shrink][: 1 + shrink],
                        suppress_health_check=list(HealthCheck),
                    ),
                )

        yield search
        server.close()
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("kind", KINDS)
def test_no_history_breaks_the_promise(search, kind):
    search(kind, -(-HISTORIES // len(KINDS)))


def progress_counts_as_delivered(monkeypatch):
    def faulty(screen, ledger, rules, now):
        shown = any(receipt.kind == "status" for receipt in ledger.pages)
        return plan.Ack() if screen.final and shown else plan.plan(screen, ledger, rules, now)

    monkeypatch.setattr(turn, "plan", faulty)


def a_throttled_edit_counts_as_shown(monkeypatch):
    def faulty(ledger, outcome, can, now):
        if isinstance(outcome, record.Throttled) and ledger.intent and ledger.intent.call == "edit":
            outcome = record.Done()
        return record.record(ledger, outcome, can, now)

    monkeypatch.setattr(owner, "record", faulty)


def a_retry_adds_to_the_broken_text(monkeypatch):
    def faulty(transcript, events):
        unheard = (
            Unrecognised(e.id, e.turn, e.attempt, e.seq, "x") if e.type == "reset" else e
            for e in events
        )
        return fold(transcript, unheard)

    monkeypatch.setattr(turn, "fold", faulty)


def previews_go_on_without_edits(monkeypatch):
    render = turn.Renderer.render

    def faulty(self, transcript, ledger, **limit):
        return render(self, transcript, replace(ledger, refused=()), **limit)

    monkeypatch.setattr(turn.Renderer, "render", faulty)


def a_late_edit_is_forgotten(monkeypatch):
    monkeypatch.setattr(
        plan._Planner, "rest", lambda self: plan.Ack() if self.screen.final else plan.Wait()
    )


WRONG = "does not hold the answer|cursor was left|not exactly the final"


@pytest.mark.parametrize(
    ("plant", "fate", "complaint"),
    [
        (progress_counts_as_delivered, "failed", WRONG),
        (a_throttled_edit_counts_as_shown, "throttled", WRONG),
        (a_retry_adds_to_the_broken_text, "done", "withdrawn text stayed"),
        (previews_go_on_without_edits, "refused", "partial message"),
        (a_late_edit_is_forgotten, "late", WRONG),
    ],
)
def test_a_planted_fault_is_caught(search, monkeypatch, plant, fate, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        search("edits", 2000, [fate], shrink=False)
