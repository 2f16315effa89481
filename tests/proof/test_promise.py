"""Searches the histories of one chat for a broken promise.

The real writer, Lua scripts, owner, planner and watchdog run against a simulated platform, in
simulated time. `history.py` has what may happen, and `world.py` what must hold.
"""

from dataclasses import replace

import pytest

from lastword_shared.model.events import Unrecognised
from lastword_workers.delivery import owner, plan, record, turn
from lastword_workers.delivery.fold import fold
from tests.proof.history import History
from tests.proof.platform import KINDS
from tests.proof.seeds import in_batches
from tests.support.redis import needs_real_redis

pytestmark = needs_real_redis


@pytest.mark.parametrize("kind", KINDS)
@in_batches(1 / len(KINDS))
def test_no_history_breaks_the_promise(server, kind, numbers):
    for number in numbers:
        History(server, kind, number).check()


def progress_counts_as_delivered(monkeypatch):
    def faulty(screen, receipts, rules, now):
        shown = any(receipt.kind == "status" for receipt in receipts.pages)
        return plan.Ack() if screen.final and shown else plan.plan(screen, receipts, rules, now)

    monkeypatch.setattr(turn, "plan", faulty)


def a_throttled_edit_counts_as_shown(monkeypatch):
    def faulty(receipts, outcome, can, now):
        if (
            isinstance(outcome, record.Throttled)
            and receipts.intent
            and receipts.intent.call == "edit"
        ):
            outcome = record.Done()
        return record.record(receipts, outcome, can, now)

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

    def faulty(self, transcript, receipts, **limit):
        return render(self, transcript, replace(receipts, refused=()), **limit)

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
def test_a_planted_fault_is_caught(server, monkeypatch, plant, fate, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for number in range(2000):
            History(server, "edits", number, [fate]).check()
