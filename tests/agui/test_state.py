"""Patches give the protocol's results, and their cost is bounded."""

import asyncio
import json
import random
from contextlib import suppress

import jsonpatch
import pytest

from lastword_producer.backends.agui.state import MOST_OPERATIONS, State


def copy(source, path):
    return {"op": "copy", "from": source, "path": path}


def move(source, path):
    return {"op": "move", "from": source, "path": path}


async def test_a_patch_applies_whole_or_not_at_all():
    chance, applied = random.Random(1), 0
    paths = ["/a", "/b", "/c", "/a/0", "/a/1", "/a/0/x", "/b/y", "/b/z"]
    for _ in range(2000):
        value = {"a": [{"x": [1]}, {"x": [2]}], "b": {"y": {}}}
        patch = [
            {"op": kind, "from": chance.choice(paths), "path": chance.choice(paths), "value": {}}
            for kind in chance.choices(["add", "remove", "replace", "move", "copy", "test"], k=3)
        ]
        if any(each["op"] == "move" and each["path"].startswith(each["from"]) for each in patch):
            continue
        state = State(json.dumps(value))
        await state.patch(json.loads(json.dumps(patch)))
        with suppress(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            value, applied = (
                jsonpatch.apply_patch(value, json.loads(json.dumps(patch))),
                applied + 1,
            )
        assert (patch, json.loads(state.to_keep())) == (patch, value)
    assert applied > 100


async def test_a_long_patch_lets_other_work_run():
    state = State(json.dumps([{"id": n} for n in range(4000)]))
    patching = asyncio.create_task(
        state.patch([copy(f"/{n}/id", f"/{n}/was") for n in range(4000)])
    )
    turns = 0
    while not patching.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 10
    assert json.loads(state.to_keep())[-1] == {"id": 3999, "was": 3999}


NEST = [{"op": "add", "path": "/b", "value": {}}, move("/a", "/b/a"), move("/b", "/a")]


@pytest.mark.parametrize(
    "patch",
    [
        [copy("/a", "/a/-")] * 60,
        [copy("/a", "/b")] * 1000,
        NEST * 4000,
        [move("/a", "/a")] * (MOST_OPERATIONS + 1),
    ],
    ids=["doubling", "copying", "nesting", "too many"],
)
async def test_a_state_that_blows_up_is_dropped_until_the_next_snapshot(patch):
    state = State(json.dumps({"a": ["x" * 100_000]}))
    await state.patch(patch)
    assert (state.is_too_large(), state.to_keep()) == (True, "{}")
    state.replace([1])
    assert (state.is_too_large(), state.to_keep()) == (False, "[1]")
