import asyncio
import time
from itertools import pairwise

import pytest

from lastword.stack import running
from lastword_platforms.discord import backlog, gateway
from lastword_shared.runtime.role import cancel
from lastword_shared.store import Store
from tests.support.discord import BOT, CHANNEL, DM, STRANGER, TOKEN, Discord
from tests.support.inbox import questions
from tests.support.redis import RedisServer, needs_real_redis
from tests.support.waiting import until

PAUSE = 0.02


@pytest.fixture
async def discord(monkeypatch):
    monkeypatch.setattr(gateway, "FIRST_PAUSE_SECONDS", PAUSE)
    async with Discord() as discord:
        yield discord


@pytest.fixture
def settings(make_settings, discord):
    return make_settings(discord=discord.account())


def ingress(settings):
    return running(settings, ["ingress"], http=False)


async def stored(store, expected, channel=DM):
    async def is_so():
        return await questions(store, f"discord:{channel}") == expected

    await until(is_so)


async def test_what_is_said_while_the_connection_is_down_is_replayed(settings, store, discord):
    async with ingress(settings):
        await until(lambda: discord.connected)
        await discord.say("Before")
        discord.gateway_is_down = True
        await discord.disconnect()
        await discord.say("During")
        await until(lambda: len(discord.dials) > 2)
        discord.gateway_is_down = False
        await stored(store, ["Before", "During"])
    assert len(discord.sessions) == 1


async def test_a_session_that_cannot_be_resumed_is_replaced(settings, store, discord, caplog):
    async with ingress(settings):
        await until(lambda: discord.connected)
        await discord.disconnect(resumable=False)
        await until(lambda: discord.connected)
        await discord.say("After")
        await stored(store, ["After"])
    assert "messages are missed" in caplog.text


async def test_an_event_that_cannot_be_read_blocks_no_other(settings, store, discord, caplog):
    async with ingress(settings):
        await until(lambda: discord.connected)
        await discord.dispatch("MESSAGE_CREATE", {"content": "A private word"})
        await discord.say("After")
        await stored(store, ["After"])
    assert "private word" not in caplog.text


async def test_one_replica_is_connected_and_another_takes_over(settings, store, discord):
    async with ingress(settings):
        await until(lambda: discord.connected)
        second = asyncio.create_task(stand_by(settings, started := asyncio.Event()))
        await started.wait()
        await discord.say("One")
        await stored(store, ["One"])
        assert len(discord.dials) == 1
    await until(lambda: len(discord.sessions) == 2)
    await discord.say("Two")
    await stored(store, ["One", "Two"])
    assert len(discord.connected) == 1
    await cancel(second)


async def stand_by(settings, started):
    async with ingress(settings):
        started.set()
        await asyncio.Future()


@needs_real_redis
async def test_messages_wait_in_order_while_redis_is_away(
    make_settings, discord, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(backlog, "MOST_MESSAGES", 10)
    texts = [f"Question {number}" for number in range(11)]
    with RedisServer(tmp_path) as redis:
        settings = make_settings(redis_url=redis.url, discord=discord.account())
        async with ingress(settings):
            await until(lambda: discord.connected)
            redis.stop()
            await discord.say(texts[0])
            await discord.say("Let me in", author=STRANGER)
            ids = [await discord.say(text) for text in texts[1:]]
            await until(lambda: f"lost message {ids[-1]} in discord:{DM}" in caplog.text)
            redis.start()
            store = Store(settings)
            await stored(store, texts[:10])
            await store.close()
    assert "Question" not in caplog.text


async def test_a_bad_token_is_explained_once_and_tried_ever_more_slowly(settings, discord, caplog):
    discord.token, began = "another", time.monotonic()
    async with ingress(settings):
        await until(lambda: len(discord.calls) >= 5)
        assert time.monotonic() - began >= PAUSE * (1 + 2 + 4 + 8)
    assert caplog.text.count("Discord refuses the token") == 1
    assert TOKEN not in caplog.text
    assert discord.dials == []


async def test_a_gateway_that_is_down_is_dialled_ever_more_slowly(settings, store, discord):
    discord.gateway_is_down = True
    async with ingress(settings):
        await until(lambda: len(discord.dials) >= 4)
        discord.gateway_is_down = False
        await until(lambda: discord.connected)
    for number, (earlier, later) in enumerate(pairwise(discord.dials)):
        assert later - earlier >= PAUSE * 2**number


async def test_without_the_content_intent_mentions_work_and_the_log_says_what_to_fix(
    settings, store, discord, caplog
):
    discord.privileged_intents = 0
    async with ingress(settings):
        await until(lambda: discord.connected)
        await discord.say("A reply with no ping", CHANNEL, replying_to=BOT)
        await discord.say(f"<@{BOT}> Hello", CHANNEL)
        await stored(store, ["Hello"], CHANNEL)
    assert caplog.text.count("turn on Message Content Intent") == 1
    assert len(discord.dials) == 2
