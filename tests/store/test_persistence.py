"""What Redis's files hold after an erasure."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from lastword_shared.redis.persistence import rewrite_files
from lastword_shared.store import Store
from tests.support.redis import RedisServer, files_holding, needs_real_redis

pytestmark = needs_real_redis
APPENDING = ("--appendonly", "yes", "--appendfsync", "always")


@pytest.fixture
def redis_with(make_settings, tmp_path):
    """Gives a store whose Redis holds one secret and one other value."""

    @asynccontextmanager
    async def redis_with(*options):
        with RedisServer(tmp_path, *options) as server:
            store = Store(make_settings(redis_url=server.url))
            await store.link.command("MSET", "erased", "my secret", "kept", "other words")
            yield store
            await store.close()

    return redis_with


async def test_the_log_and_the_snapshot_lose_what_was_erased_and_nothing_else(redis_with, tmp_path):
    async with redis_with(*APPENDING) as store:
        await store.link.command("SAVE")
        await store.link.command("DEL", "erased")
        assert len(files_holding(tmp_path, "my secret")) == 2
        results = await asyncio.gather(*(rewrite_files(store.shards) for _ in range(3)))
        assert [result.caveat for result in results] == [""] * 3
        assert not files_holding(tmp_path, "my secret")
        assert len(files_holding(tmp_path, "other words")) == 2


async def test_a_rewrite_that_began_before_the_erasure_does_not_count(redis_with, tmp_path):
    async with redis_with(*APPENDING, "--rdb-key-save-delay", "100000") as store:
        await store.link.command("BGREWRITEAOF")
        await store.link.command("DEL", "erased")
        assert (await rewrite_files(store.shards)).is_done
        assert not files_holding(tmp_path, "my secret")


async def test_a_redis_that_keeps_no_files_is_given_none(redis_with, tmp_path):
    async with redis_with() as store:
        assert (await rewrite_files(store.shards)).is_done
        assert not files_holding(tmp_path, "other words")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("-bgrewriteaof", "refuses BGREWRITEAOF"), ("-info", "any"), ("-config", "a snapshot")],
)
async def test_where_it_is_not_allowed_the_result_says_so(redis_with, rule, cause):
    async with redis_with(*APPENDING) as store:
        await store.link.command("ACL", "SETUSER", "default", rule)
        result = await rewrite_files(store.shards)
        assert not result.is_done
        assert cause in result.caveat
