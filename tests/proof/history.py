"""One history of a chat: the steps that it may have, and how they are drawn and played."""

import random
from contextlib import closing
from functools import cache

from lastword_shared.settings import Settings
from tests.proof.clockwork import SimulatedLoop
from tests.proof.platform import KINDS, LASTING, PASSING
from tests.proof.seeds import seeded
from tests.proof.world import CHAT, World
from tests.support.sharding import SHARDS

STEPS = 12
PAUSES = (0.01, 0.3, 1.1, 1.1, 3, 7)
WHICH = (0, 1)
SEEDS = range(1000)


def step(**choices):
    """Marks a method as a step, and gives the values that each argument is drawn from."""

    def mark(method):
        method.choices = choices
        return method

    return mark


@cache
def configured(transport, extras):
    display = {"show_reasoning": extras, "tool_status": "kept" if extras else "transient"}
    return Settings(
        redis_url="redis://127.0.0.1",
        shards=SHARDS,
        streaming={"transport": transport},
        display=display,
    )


class History:
    """Each has a few kinds of step and of fault, and so has them often."""

    world_type = World

    def __init__(self, server, kind, number, fates=("done", *PASSING, *LASTING)):
        self.server, self.can, self.seed = server, KINDS[kind], f"{kind} {number}"
        dice = random.Random(self.seed)
        self.transport = dice.choice(["edit", "edit", "draft", "off"])
        self.extras = dice.choice([False, True])
        self.fates = dice.choices(fates, k=dice.randint(1, 3))
        names = [name for name in dir(self) if hasattr(getattr(self, name), "choices")]
        names = dice.sample(names, dice.randint(2, len(names)))
        self.steps = [("agent_writes", {"which": 0, "words": 6, "seed": number, "pause": 0.3})]
        for name in dice.choices(names, k=STEPS):
            choices = getattr(self, name).choices
            self.steps.append((name, {key: dice.choice(each) for key, each in choices.items()}))

    def check(self):
        """Raises if the promise is broken, with the fewest steps found that break it."""
        with seeded(self.seed):
            if not (error := self._error_in(self.steps)):
                return
            steps = self.steps
            for each in reversed(self.steps):
                fewer = [other for other in steps if other is not each]
                again = self._error_in(fewer)
                if again and _complaint(again) == _complaint(error):
                    steps, error = fewer, again
            error.add_note(f"transport={self.transport}, extras={self.extras}, fates={self.fates}")
            for name, arguments in steps:
                error.add_note(f"{name}({arguments})")
            raise error

    def _error_in(self, steps):
        self.server("FLUSHDB")
        random.seed(self.seed)
        with closing(SimulatedLoop()) as loop, loop.as_the_clock():
            try:
                loop.run_until_complete(self._play(steps))
            except Exception as error:
                return error
        return None

    async def _play(self, steps):
        settings = configured(self.transport, self.extras)
        self.world = world = self.world_type(self.server, settings, self.can)
        world.platform.fates = [*self.fates, *["done"] * 3]
        world.platform.dice.seed(self.seed)
        try:
            for name, arguments in steps:
                await getattr(self, name)(**arguments)
            await world.calm_down()
            world.check_the_end()
        finally:
            await world.close()
            if world.broken:  # It came first, and may be the cause of any other error.
                raise world.broken[0]

    async def as_author(self, which, action, pause, twice=False):
        world = self.world
        if all(author.ended for author in world.authors):
            await world.begin_turn()
        writing = [author for author in world.authors if not author.ended]
        author = writing[which % len(writing)]
        if pending := action(author):
            await pending
        await world.publish(author, twice and not author.ended)
        await world.pass_time(pause)

    @step(which=WHICH, words=(1, 6, 30), seed=SEEDS, pause=PAUSES)
    async def agent_writes(self, which, words, seed, pause):
        await self.as_author(which, lambda a: a.write(words, seed), pause, twice=seed % 5 == 1)

    @step(
        which=WHICH,
        action=("call_tool", "call_tool", "retry", "retry", "think", "attach"),
        words=(0, 6),
        pause=PAUSES,
    )
    async def agent_changes_course(self, which, action, words, pause):
        await self.as_author(which, lambda author: getattr(author, action)(), 0)
        await self.as_author(which, lambda author: author.write(words, 0), pause)

    @step(which=WHICH, how=("done", "stopped", "dies", "another"), pause=PAUSES)
    async def turn_ends_or_another_begins(self, which, how, pause):
        if how == "another":
            await self.world.begin_turn()
        else:
            await self.as_author(
                which, lambda a: a.die() if how == "dies" else a.finish(how), pause
            )

    @step(how=("killed", "frozen", "stopped"), steps=range(13))
    async def worker_is_lost(self, how, steps):
        worker = self.world.worker
        if how == "stopped" and worker.task:
            worker.owner.hand_over()
        elif not worker.halted:
            worker.halts_in, worker.dies = steps, how == "killed"

    @step(what=("wake", "wake", "sweep", "due", "events"), pause=PAUSES)
    async def something_else_happens(self, what, pause):
        world = self.world
        if what == "wake":
            await world.wake_the_frozen()
        elif what == "sweep":
            await world.sweep(judge=False)
        else:
            self.server("DEL", world.key(what, str(CHAT)))
            world.lost_stream |= what == "events"
        await world.pass_time(pause)


def _complaint(error):
    return type(error), str(error).partition("\n")[0]
