import asyncio

import pytest
import uvloop
from redis.exceptions import ConnectionError as RedisConnectionError

from lastword_shared.errors import Unavailable
from lastword_shared.redis.shards import Shards
from tests.support.failover import Proxy
from tests.support.redis import RedisServer, needs_real_redis


@pytest.mark.parametrize("connected", [False, True])
async def test_a_cancellation_is_never_lost(store, connected):
    """A listener that outlives one keeps its worker from ever stopping."""
    lost = []
    for rounds in range(40):
        await store.link.command_alone("EXISTS", "key")
        if not connected:
            async with store.link.server.connections.borrow() as connection:
                await connection.disconnect()
        task = asyncio.create_task(store.link.command_alone("EXISTS", "key"))
        for _ in range(rounds):
            await asyncio.sleep(0)
        accepted = task.cancel()
        await asyncio.wait([task])
        if accepted and not task.cancelled():
            lost.append(rounds)
    assert lost == []


async def test_a_cancellation_while_connecting_keeps_its_message(store):
    """anyio knows its own cancellations by their message."""
    task = asyncio.create_task(store.link.command_alone("EXISTS", "key"))
    await asyncio.sleep(0)
    task.cancel("by its scope")
    with pytest.raises(asyncio.CancelledError, match="by its scope"):
        await task


async def test_a_read_that_times_out_is_an_outage_and_no_cancellation(settings):
    url = settings.redis_url.get_secret_value()
    shards = Shards(f"{url}?socket_timeout=0.05", settings.prefix, 60)
    link = shards.home
    with pytest.raises(Unavailable, match="Timeout"):
        await link.command_alone("BLPOP", link.key("doorbell", "delivery"), 5)
    await shards.close()


async def test_each_reply_of_a_round_trip_has_the_whole_timeout(settings):
    url = settings.redis_url.get_secret_value()
    shards = Shards(f"{url}?socket_timeout=1", settings.prefix, 60)
    slow = ("BLPOP", shards.home.key("doorbell", "delivery"), 0.2)
    assert await shards.home.server.connections.round_trip([slow] * 6) == [None] * 6
    await shards.close()


@needs_real_redis
def test_on_uvloop_a_reset_is_mended_between_uses_and_is_an_outage_within_one(tmp_path):
    async def play(port):
        async with Proxy(port) as proxy:
            shards = Shards(proxy.url, "test", 60)
            link = shards.home
            await link.command_alone("EXISTS", "key")
            proxy.reset()
            await asyncio.sleep(0.02)
            assert await link.command_alone("EXISTS", "key") == 0
            with pytest.raises(RedisConnectionError, match="reset"):
                await write_after_a_reset(link, proxy)
            await shards.close()

    async def write_after_a_reset(link, proxy):
        async with link.server.connections.borrow() as connection:
            proxy.reset()
            await asyncio.sleep(0.02)
            await connection.send_command("PING")

    with RedisServer(tmp_path) as redis:
        uvloop.run(play(redis.port))
