"""Searches the histories of a fleet of agents for a broken promise.

The real agent role, tool loop, chain, publisher, link, Lua scripts and watchdog run in simulated
time. `fleet.py` has the faults and what must hold. A tenth of HISTORIES are played.
"""

import random

import pytest

from lastword_producer.agent import attempt
from lastword_producer.agent.breaker import CircuitBreaker
from lastword_producer.agent.quarantine import Quarantine
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import Outages
from lastword_shared.store.turns.attempts import Attempt, Turns
from tests.proof.fleet import FAULTS, REDIS_FAULTS, Fleet
from tests.proof.seeds import in_batches
from tests.support.redis import needs_real_redis

pytestmark = needs_real_redis

EVERY_FAULT = (*FAULTS, *REDIS_FAULTS)


@pytest.mark.parametrize("fault", EVERY_FAULT)
@in_batches(1 / 10 / len(EVERY_FAULT))
def test_every_accepted_turn_ends_in_time_and_pays_only_for_itself(server, fault, numbers):
    """Each history has this kind of fault, and up to two more."""
    for number in numbers:
        seed = f"{fault} {number}"
        Fleet.check(server, seed, (fault, *random.Random(seed).sample(EVERY_FAULT, number % 3)))


def test_a_segment_that_was_stored_without_its_checkpoint_is_withdrawn(server):
    Fleet.check(server, "frozen 41", ("frozen", "frozen", "killed"))


def test_a_watchdog_on_a_flaky_link_still_closes_a_poison_turn(server):
    Fleet.check(server, "flaky 20", ("flaky", "stopped", "poison"))


def test_a_question_whose_every_reply_was_lost_is_answered(server):
    Fleet.check(server, "flaky 124", ("flaky", "slow"))


def suspects_run_together(monkeypatch):
    claim = Turns.claim
    monkeypatch.setattr(
        Turns, "claim", lambda self, *given, **shard: claim(self, *given[:2], **shard)
    )
    monkeypatch.setattr(Attempt, "runs_alone", False)
    monkeypatch.setattr(Quarantine, "is_compatible", lambda *_: True)


def a_throttled_turn_gives_up(monkeypatch):
    monkeypatch.setattr(attempt._RunningAttempt, "_may_wait_for", lambda self, fault: False)


def a_hang_is_forgotten(monkeypatch):
    async def nothing(*_):
        return None

    monkeypatch.setattr(CircuitBreaker, "outage", nothing)


def a_full_redis_freezes_answers(monkeypatch):
    script = Link.script

    def faulty(self, name, /, *extra, **arguments):
        return script(self, name, *extra, **arguments | {"past_limit": False})

    monkeypatch.setattr(Link, "script", faulty)


def each_reset_restarts_the_grace(monkeypatch):
    monkeypatch.setattr(Outages, "interrupt", lambda self: setattr(self, "_answered_for", 0))


@pytest.mark.parametrize(
    ("plant", "faults", "complaint"),
    [
        (suspects_run_together, ("poison",), "paid for another's crash"),
        (a_throttled_turn_gives_up, ("outage",), "gave up"),
        (a_hang_is_forgotten, ("hang",), "many turns waited"),
        (a_full_redis_freezes_answers, ("full",), "did not end in time"),
        (each_reset_restarts_the_grace, ("flaky", "killed"), "did not end in time"),
    ],
)
def test_a_planted_fault_is_caught(server, monkeypatch, plant, faults, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(50):
            Fleet.check(server, seed, faults)
