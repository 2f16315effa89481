"""Searches the histories of a chat whose turns end with prompts.

To the faults of `test_promise.py` it adds decisions at any moment, repeated or at odds with each
other, expiries, and questions that cancel. All that must hold there holds here too, so at each ack
the chat shows exactly the decisions that are stored.
"""

import asyncio
from dataclasses import replace
from itertools import product

import pytest

from lastword_shared.model.address import Person
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import APPROVE, DENY, Decision, Prompt, ready_to_ask
from lastword_shared.model.turn import turn_id
from lastword_shared.redis import link, scripts
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.turns.attempts import Closing
from tests.proof.author import Author, words_in
from tests.proof.clockwork import EPOCH
from tests.proof.history import PAUSES, WHICH, History, step
from tests.proof.platform import KINDS
from tests.proof.seeds import in_batches
from tests.proof.world import CHAT, World
from tests.support.redis import needs_real_redis

pytestmark = needs_real_redis

ASKER = "Ann"
IS_DECIDED = "if not stored or earlier then"
OVERWRITE = "if earlier then call('HSET', key, 'decision:' .. place, cjson.encode(decision)) end"


def now():
    return EPOCH + asyncio.get_running_loop().time()


class AskingWorld(World):
    def __init__(self, server, settings, can):
        super().__init__(server, settings, replace(can, buttons=can.edits))
        self.prompts = []
        self.expected = {}
        """By its own account, the outcome and the choice that came first for each prompt."""

    async def ask(self, author, count, seconds):
        asking = [Prompt("May I?", (APPROVE, DENY), expires_at=now() + seconds)] * count
        prompts = ready_to_ask(asking, str(CHAT), author.id, ASKER, now())
        final = Final(author.writer.segments, media=tuple(author.writer.media), prompts=prompts)
        fields = {"saved": "{}", "resume_as": turn_id(str(CHAT), f"resume:{author.id}")}
        author.ended = author.finished = True
        await author.writer.finish(Closing(final, asker=ASKER), fields)
        self.prompts += prompts

    async def decide(self, prompt, choice):
        self._expect(prompt, "answered", choice.id)
        decision = Decision("answered", "press", choice.id, by=Person(ASKER, ASKER))
        await self.producer.store.prompts.decide(prompt.id, decision)

    async def move_on(self):
        for prompt in self.prompts:
            self._expect(prompt, "cancelled", "")
        await self.producer.store.intake.accept(CHAT, PlainQuestion("Never mind", sender=ASKER))

    def _expect(self, prompt, *outcome):
        is_late = round(now(), 3) >= prompt.expires_at
        self.expected.setdefault(prompt.id, ("expired", "") if is_late else outcome)

    async def answer_what_waits(self):
        """Stands in for the agent, and returns whether there was anything to answer."""
        store = self.producer.store
        attempts, _ = await store.turns.claim(1, 5)
        for attempt in attempts:
            self.authors.append(author := Author(store, self.settings, attempt, self.origins))
            author.write(2, 0)
            await author.finish("done")
        return bool(attempts)

    async def sweep(self, judge):
        store = self.producer.store
        await store.shards.ask_all(store.prompts.catch_up)
        while await self.answer_what_waits():
            pass
        await super().sweep(judge)

    async def calm_down(self):
        for prompt in self.prompts:
            await self.decide(prompt, DENY)
        await super().calm_down()

    def check_turn(self, author):
        numbers, turn = super().check_turn(author), self._record(author.id)
        shown = {number: self.platform.messages[str(number)].body for number in numbers}
        pressable = {b.value.partition(":")[0] for body in shown.values() for b in body.buttons}
        assert pressable <= {p.id for p in turn.prompts if not p.decision}, "a button outlived"
        # A decision may need a message of its own, which rightly comes after later turns.
        return [number for number, body in shown.items() if words_in(body.text)]

    def check_the_end(self):
        super().check_the_end()
        turns = [self._record(author.id) for author in self.authors]
        for turn in (turn for turn in turns if turn.prompts):
            stored = [(prompt.decision.outcome, prompt.decision.choice) for prompt in turn.prompts]
            assert stored == [self.expected[p.id] for p in turn.prompts], "not the first decision"
            resumed = [other.resumed_prompts for other in turns if other.resumes == turn.id]
            assert resumed == [turn.prompts], "not resumed once, with its decisions"


class AskingHistory(History):
    world_type = AskingWorld

    @step(
        which=WHICH,
        count=(1, 2),
        seconds=(2.0005, 1000),
        pause=PAUSES,
        choices=((), (), (), (APPROVE,), (DENY,), *product((APPROVE, DENY), repeat=2)),
    )
    async def turn_asks(self, which, count, seconds, pause, choices):
        await self.as_author(which, lambda author: self.world.ask(author, count, seconds), pause)
        for choice in choices:
            await self.world.decide(self.world.prompts[-1], choice)

    @step(which=range(4), choice=(APPROVE, DENY, None), pause=PAUSES)
    async def person_acts(self, which, choice, pause):
        if prompts := self.world.prompts:
            world, prompt = self.world, prompts[which % len(prompts)]
            await (world.decide(prompt, choice) if choice else world.move_on())
            await world.answer_what_waits()
            await world.pass_time(pause)


@pytest.mark.parametrize("kind", KINDS)
@in_batches(1 / 3 / len(KINDS))
def test_no_history_with_prompts_breaks_the_promise(server, kind, numbers):
    for number in numbers:
        AskingHistory(server, kind, number).check()


@pytest.mark.parametrize(
    ("line", "faulty", "complaint"),
    [
        ("then return 'decided' end", "then end", "not exactly the final"),
        (IS_DECIDED, f"{OVERWRITE} {IS_DECIDED}", "first decision|its decisions|exactly the final"),
        ("if undecided == 0 then resume", "if undecided < 0 then resume", "not resumed once"),
    ],
    ids=["an ack misses a decision", "the last press wins", "a turn never resumes"],
)
def test_a_planted_fault_is_caught(server, monkeypatch, line, faulty, complaint):
    def compile_with_the_fault(*arguments):
        _, source = scripts.compile_script(*arguments)
        source = source.replace(line, faulty)
        return source, source

    monkeypatch.setattr(link, "compile_script", compile_with_the_fault)
    with pytest.raises(AssertionError, match=complaint):
        for number in range(2000):
            AskingHistory(server, "edits", number, ["slow"]).check()
