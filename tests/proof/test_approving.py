"""Searches the histories of a fleet whose tool needs approval, for a call that runs wrongly.

The faults are those of `test_agents.py`. A failover is left out, since the simulated replica
cannot be waited for.
"""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from lastword_producer.backends import approvals
from lastword_shared.errors import Unavailable
from lastword_shared.model.prompts import Decision
from tests.proof.agents import now
from tests.proof.fleet import SECONDS_TO_END, Fleet
from tests.proof.seeds import in_batches
from tests.support.redis import needs_real_redis

pytestmark = needs_real_redis

FAULTS = ("killed", "frozen", "stopped", "outage", "full", "slow", "away", "flaky")


class ApprovingFleet(Fleet):
    async def ask(self, tool):
        await super().ask("pay")

    async def pass_time(self, seconds):
        """People press whatever they see, again and again, and sometimes both buttons."""
        for asked in self.asked:
            for prompt in self._record(asked).prompts:
                assert prompt.is_approved or not self.tools.runs[asked.name], "it ran unapproved"
                choice = self.dice.choice(["approve", "approve", "deny"])
                with suppress(Unavailable):
                    decision = Decision("answered", "press", choice)
                    if not prompt.decision or self.dice.random() < 0.2:
                        await self.ingress.store.prompts.decide(prompt.id, decision)
        await super().pass_time(seconds)

    def _resumed(self, asked):
        turn = self._record(asked).resumed_as
        return self._record(SimpleNamespace(chat=asked.chat, turn=turn)) if turn else None

    def _has_ended(self, asked):
        resumed = self._resumed(asked)
        return not self._record(asked).prompts or (resumed and resumed.final)

    async def calm_down(self):
        await super().calm_down()
        deadline = now() + SECONDS_TO_END
        while not all(map(self._has_ended, self.asked)):
            assert now() < deadline, "a decided turn did not end in time"
            await self.pass_time(2)

    def check_turn(self, asked):
        resumed, runs = self._resumed(asked), self.tools.runs[asked.name]
        is_approved = bool(resumed and resumed.resumed_prompts[0].is_approved)
        assert runs <= is_approved, "a call ran more often than it was approved"
        if is_approved and resumed.progress.attempt == 1 and resumed.progress.status == "done":
            assert runs == 1, "an approved call did not run"


@in_batches(1 / 30)
def test_an_approved_call_runs_once_and_no_other_runs(server, numbers):
    for seed in numbers:
        faults = ("killed", *random.Random(seed).sample(FAULTS, seed % 3))
        ApprovingFleet.check(server, seed, faults)


def test_an_approval_that_is_not_used_up_is_caught(server, monkeypatch):
    monkeypatch.setattr(approvals, "INTERRUPTED", "")
    with pytest.raises(AssertionError, match="more often than it was approved"):
        for seed in range(50):
            ApprovingFleet.check(server, seed, ("killed",))
