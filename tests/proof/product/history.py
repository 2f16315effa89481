"""How a history of the whole product is drawn, played and cut down."""

import random
import secrets
from contextlib import closing, nullcontext

import aiohttp
import pytest

from lastword_producer.agent import router
from lastword_producer.backends.builtin.providers import chain
from lastword_shared.redis.lifelines import Lifelines
from tests.proof.clockwork import SimulatedLoop
from tests.proof.product.cast import WORLD
from tests.proof.product.promises import INVARIANTS
from tests.proof.product.sinks import simulate_sinks
from tests.proof.product.steps import STEPS, someone_asks
from tests.proof.product.world import CHATS, World
from tests.proof.seeds import seeded

LENGTH = 16
PAUSES = (0, 0.1, 0.5, 1, 1, 2, 4)


class History:
    """Each has questions and a few other kinds of step in a few chats, so that those often meet."""

    def __init__(self, server, number, kinds=(), chats=(), invariants=INVARIANTS):
        self._server, self._seed = server, f"product {number}"
        dice = random.Random(self._seed)
        self._chats, self._invariants = chats or dice.sample(CHATS, dice.randint(1, 3)), invariants
        kinds = kinds or [
            step for step, weight in STEPS.items() if dice.random() < 0.2 + weight / 10
        ]
        kinds = list(dict.fromkeys([someone_asks, *kinds]))
        drawn = dice.choices(kinds, [STEPS[step] for step in kinds], k=LENGTH - 1)
        self.steps = list(enumerate([someone_asks, *drawn]))

    def check(self, cuts_down=True):
        """Raises if a promise is broken, with the fewest steps found that break it."""
        with seeded(self._seed):
            if not (error := self._error_in(self.steps)):
                return
            steps = self.steps
            for step in reversed(self.steps * cuts_down):
                fewer = [other for other in steps if other is not step]
                again = self._error_in(fewer)
                if again and _complaint(again) == _complaint(error):
                    steps, error = fewer, again
            raise error

    def _error_in(self, steps):
        self._server("FLUSHDB")
        random.seed(self._seed)
        with (
            closing(SimulatedLoop()) as loop,
            pytest.MonkeyPatch.context() as patch,
            loop.as_the_clock(),
        ):
            _simulate_surroundings(patch)
            try:
                loop.run_until_complete(self._play(steps))
            except Exception as error:
                error.add_note("\n".join(self.world.story))
                return error
        return None

    async def _play(self, steps):
        self.world = world = World(self._server, random.Random(f"{self._seed} world"), self._chats)
        WORLD.set(world)
        try:
            await world.begin()
            for place, step in steps:  # With dice of its own, it acts alike when others are cut.
                dice = random.Random(f"{self._seed} step {place}")
                pause = dice.choice(PAUSES)
                await step(world, dice)
                await world.pass_time(pause)
            await world.settle()
            for invariant in self._invariants:
                invariant(world)
        finally:
            await world.close()


def _simulate_surroundings(patch):
    """Replaces the source of ids, and all that would need a socket or a thread."""

    async def go_without(lifelines):
        pass

    patch.setattr(secrets, "token_bytes", random.randbytes)
    patch.setattr(chain, "build_provider", lambda *_: WORLD.get().model)
    patch.setattr(aiohttp, "ClientSession", lambda **_: WORLD.get().outside_agent)
    patch.setattr(aiohttp, "TCPConnector", lambda **_: None)
    patch.setattr(router, "guarding_against_freezes", nullcontext)
    patch.setattr(Lifelines, "run", go_without)
    simulate_sinks(patch)


def _complaint(error):
    """What comes after a colon is a detail, which changes as steps are cut."""
    return type(error), str(error).partition(":")[0]
