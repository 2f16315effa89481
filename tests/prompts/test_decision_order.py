"""A chat without edits gets a message for each decision, so their order must never change."""

import time

import pytest

from lastword_shared.model.events import Final
from lastword_shared.model.prompts import APPROVE, DENY, Decision, Prompt, ready_to_ask
from lastword_shared.store.turns.attempts import Closing
from tests.support.pipeline import CHAT


@pytest.mark.parametrize("step", [0, -5], ids=["in one instant", "as the clock goes back"])
async def test_each_decision_of_a_turn_is_later_than_the_last(pipeline, step):
    writer, now = await pipeline.writer(), round(time.time(), 3)
    turn, asking = writer.attempt.turn, [Prompt("May I?", (APPROVE, DENY))] * 3
    prompts = ready_to_ask(asking, str(CHAT), turn, "ann", now)
    await writer.finish(Closing(Final(prompts=prompts), asker="ann"))
    for number, prompt in enumerate(reversed(prompts)):
        decision = Decision("answered", "press", DENY.id, at=now + number * step)
        await pipeline.store.prompts.decide(prompt.id, decision)
    last, second, first = (p.decision.at for p in (await pipeline.store.turns.get(turn)).prompts)
    assert now == first < second < last < now + 0.001
