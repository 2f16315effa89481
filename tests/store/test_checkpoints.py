"""A checkpoint that is stored as changes reads as the whole that it stands for."""

import random

import orjson
import pytest

from lastword_shared.errors import Outdated
from lastword_shared.model.checkpoints import CheckpointLog


def changed(state, dice):
    messages = state["messages"]
    match dice.randrange(10):
        case 0:
            return state | {"messages": messages[dice.randrange(len(messages) + 1) :]}
        case 1:
            return state | {"messages": messages[:-3], "kept": {"n": dice.random()}}
    return state | {"messages": [*messages, {"text": "ü" * dice.randrange(900)}]}


async def stored(pipeline, writer):
    return orjson.loads((await pipeline.store.turns.get(writer.attempt.turn)).progress.checkpoint)


async def test_it_reads_back_after_every_step_and_the_final_leaves_none_of_it(pipeline):
    writer, log, dice = await pipeline.writer(), CheckpointLog(), random.Random(1)
    state, kinds = {"messages": [], "kept": {}}, set()
    for _ in range(200):
        fields = log.fields_for(state := changed(state, dice))
        for _ in range(dice.choice([1, 2])):  # as when a reply is lost
            await writer.save(fields)
        kinds |= fields.keys()
        assert await stored(pipeline, writer) == state
    assert {"checkpoint", "change"} <= kinds
    await writer.save(log.fields_for(state | {"messages": ["x" * 9000]}))
    await writer.save(log.fields_for(state | {"messages": ["x" * 9000, "y"]}))
    names = await pipeline.redis("HKEYS", "turn", await pipeline.finish(writer))
    assert not [name for name in names if name.startswith(("change", "checkpoint", "version"))]


async def test_a_change_is_refused_if_redis_has_lost_the_one_before(pipeline):
    writer, log = await pipeline.writer(), CheckpointLog()
    states = [{"messages": ["x" * 9000, *"abc"[:n]]} for n in range(3)]
    first, _, third = map(log.fields_for, states)
    await writer.save(first)
    with pytest.raises(Outdated):
        await writer.save(third)
    assert await stored(pipeline, writer) == states[0]
    log.start_afresh()
    await writer.save(log.fields_for(states[2]))
    assert await stored(pipeline, writer) == states[2]
