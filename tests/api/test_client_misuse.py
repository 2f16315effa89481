"""A client that is closed early, moved to another event loop, or starved by a blocking call."""

import asyncio
from urllib.parse import urlsplit

import pytest
import redis

import lastword
from tests.support.failover import Proxy

CHAT = "api:1"


@pytest.fixture
def connect(settings, redis_url):
    return lambda url=redis_url: lastword.connect(url, prefix=settings.prefix)


@pytest.mark.parametrize("rounds", [0, 1, 3, 10, 100])
async def test_closing_fails_the_calls_in_flight_at_once(connect, redis_url, rounds):
    async with Proxy(urlsplit(redis_url).port) as proxy, connect(proxy.url) as client:
        await client.ask(CHAT, "Warm?")
        proxy.fall_silent()
        calls = [asyncio.create_task(client.ask(CHAT, "Why?")) for _ in range(3)]
        for _ in range(rounds):
            await asyncio.sleep(0)
        await client.close()
        for call in calls:
            with pytest.raises(lastword.Unavailable, match="closed"):
                await call


def test_a_second_event_loop_gets_a_clear_error_and_makes_no_turn(connect, settings, redis_url):
    client = connect()
    first = asyncio.run(client.deliver(CHAT, "One."))
    for call in (client.deliver(CHAT, "Two."), client.ask(CHAT, "Why?"), first.delivered()):
        with pytest.raises(lastword.InvalidInput, match="event loop"):
            asyncio.run(call)
    asyncio.run(client.close())
    with redis.from_url(redis_url, decode_responses=True) as server:
        assert server.zrange(f"{settings.prefix}:unacked", 0, -1) == [first.id]


def test_a_closed_client_can_be_entered_again_on_another_loop(connect):
    client = connect()

    async def deliver():
        async with client:
            return (await client.deliver(CHAT, "Hello.")).id

    assert asyncio.run(deliver()) != asyncio.run(deliver())


async def test_text_and_a_status_are_in_redis_before_the_caller_can_block(
    client, store, redis_url, monkeypatch
):
    monkeypatch.setattr("lastword_producer.writing.publisher.CATCH_UP_SECONDS", 30)

    def stored_while_blocking():
        with redis.from_url(redis_url, decode_responses=True) as server:
            entries = server.xrange(store.shards.of_chat(CHAT).key("events", CHAT))
        return [fields.get("text") or fields.get("name") for _, fields in entries][1:]

    async with client.turn(CHAT) as turn:
        await turn.text("Checking.")
        assert stored_while_blocking() == ["Checking."]
        await turn.tool("report")
        assert stored_while_blocking() == ["Checking.", None, "report"]


async def test_a_wrong_count_of_shards_is_refused_also_outside_a_with_block(settings, redis_url):
    prefix = f"{settings.prefix}-sharded"
    async with lastword.connect(redis_url, prefix=prefix, shards=4):
        client = lastword.connect(redis_url, prefix=prefix)
    for call in (
        client.deliver(CHAT, "Hi"),
        client.ask(CHAT, "Why?"),
        client.offer(CHAT, "Now?", ["Yes"]),
        client.turn(CHAT).__aenter__(),
        anext(client.follow(CHAT)),
    ):
        with pytest.raises(lastword.SettingsError, match="shards=4"):
            await call
    await client.close()
