"""Runs each recipe of docs/redis-cli.md, as written, with the real redis-cli."""

import asyncio
import os
import re
import signal
from urllib.parse import urlsplit

import pytest

from lastword.platform.testing.waiting import until
from lastword_shared.model.prompts import approval_prompt
from lastword_shared.redis import keys
from tests.support.models import Gate, Say
from tests.support.operating import DOCS
from tests.support.pipeline import CHAT
from tests.support.redis import needs_real_redis

PAGE = (DOCS / "redis-cli.md").read_text()
RECIPES = dict(re.findall(r"^### (.*?)\n.*?```sh\n(.*?)```", PAGE, re.S | re.M))
TYPES = {
    re.sub(r"<\w+>", "{}", key).replace("lastword", "{prefix}"): kind
    for key, kind in re.findall(r"^`((?:lastword|arq):\S+)` \| (.*?) \|", PAGE, re.M)
}


@pytest.fixture
def start(store, redis_url):
    shard, fleet = store.shards.of_chat(CHAT).key.prefix, store.shards.home.key.prefix

    def start(title, turn=""):
        script = RECIPES[title].replace("redis-cli", f"redis-cli -p {urlsplit(redis_url).port}")
        return asyncio.create_subprocess_shell(
            script,
            env=os.environ | {"CHAT": str(CHAT), "TURN": turn, "SHARD": shard, "FLEET": fleet},
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )

    return start


@needs_real_redis
async def test_each_recipe_shows_what_it_promises(pipeline, store, dead_turn, start):
    unused = set(RECIPES)

    async def lines(title, turn=dead_turn):
        unused.remove(title)
        output, _ = await (await start(title, turn)).communicate()
        return output.decode().splitlines()

    dead, chat, reason, final = await lines("See why a turn died")
    assert (dead, chat) == (dead_turn, str(CHAT))
    assert "blocked" in reason
    assert "Here is the report." in final

    pipeline.model.script(Say("Well then", gate=Gate(after=1)))
    await pipeline.start("agent")
    running, queued = await pipeline.ask(), await pipeline.ask()
    await pipeline.shows("Well")
    assert "Well" in await lines("See a chat's latest events")
    pending = await lines("See what is pending")
    assert pending[:2] == [(await store.turns.get(running)).progress.start_id, "owner"]
    assert pending[-1] == queued
    owner, lease_until, answering, *workers = await lines("See who owns a chat")
    assert (f"delivery {owner}" in workers, lease_until.isdigit(), answering) == (1, 1, running)
    lacking = await lines("See what lacks an ack")
    assert set(lacking) == {f"{running} {CHAT} running", f"{queued} {CHAT} queued"}
    for link in store.shards:
        await link.command("SET", link.key("parked", "telegram"), running, "EX", 600)
    of_chat, of_account = map(int, await lines("See whether a chat is parked"))
    assert of_chat == -2 < of_account
    await store.journal.register(store.shards.of_chat(CHAT), ["archive"], 60)
    prompt = await store.prompts.offer(CHAT, approval_prompt("pay", {}, ""))
    assert {"prompt.opened", prompt} <= set(await lines("See what the journal holds"))
    listed, _, chat, asked, decision = await lines("See what waits for a decision", prompt[:-2])
    assert (listed, chat, "`pay`" in asked, decision) == (prompt, str(CHAT), True, "")
    assert unused == {"Follow a chat live"}


@needs_real_redis
async def test_following_a_chat_shows_each_new_event_once(pipeline, store, start):
    process = await start("Follow a chat live")

    async def listening():
        return re.search(r"flags=b .*cmd=xread ", await store.link.command("CLIENT", "LIST"))

    try:
        await until(listening)
        writer = await pipeline.writer()
        seen = await process.stdout.readuntil(b'"start"')
        for word in ("first", "second"):
            writer.text(f"{word} words")
            seen += await process.stdout.readuntil(f"{word} words".encode())
        for _ in range(12):  # redis-cli numbers a batch of ten or more differently
            writer.segment()
        await pipeline.finish(writer)
        await pipeline.say("last words")
        seen += await process.stdout.readuntil(b'"last words"')
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
    ids = re.findall(rb'"(\d+-\d+)"', seen)
    assert len(ids) == len(set(ids)) >= 18


def test_every_key_is_in_the_table():
    assert TYPES.keys() == set(keys.NAMES.values())


@needs_real_redis
async def test_the_keys_that_a_turn_writes_have_their_listed_types(store, dead_turn):
    link, checked = store.shards.of_chat(CHAT), set()
    for kind, pattern in keys.NAMES.items():
        for key in await link.command("KEYS", link.key(kind, "*")):
            listed = TYPES[pattern].replace("sorted set", "zset")
            assert await link.command("TYPE", key) in (listed, "none"), key  # It may have expired.
            checked.add(kind)
    assert checked >= {"events", "turn", "files", "dead"}
