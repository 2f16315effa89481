import json
import time

import pytest
from redis.asyncio import Redis

from lastword.cli.reshard import move_onto_shards
from tests.support.telegram import Message
from tests.upgrade import snapshot
from tests.upgrade.feature_scenes import SECRET_KEY
from tests.upgrade.record import HERE

RECORDINGS = ("17031e3", "7485822", "7485822-shards")
DOWNTIME_SECONDS = 600


@pytest.fixture
def name():
    """A test that opens a recording gives its own."""
    return RECORDINGS[0]


@pytest.fixture
def release(name):
    """The recording of that name, which record.py made."""
    return json.loads((HERE / f"{name}.json").read_bytes())


@pytest.fixture
def make_settings(make_settings, release):
    kept = {"secret_key": SECRET_KEY}
    if release.get("shards"):
        kept["shards"] = release["shards"]
    return lambda **sections: make_settings(**kept | sections)


@pytest.fixture
async def upgraded(pipeline, settings, redis_url, release):
    """A pipeline whose Redis and chats are as the release left them, ten minutes ago."""
    keys = json.loads(json.dumps(release["keys"]).replace("lastword:", f"{settings.prefix}:"))
    since = release["recorded_at"]
    keys = snapshot.moved_in_time(keys, since, int(time.time()) - since - DOWNTIME_SECONDS)
    expired = {key for key in keys if 0 < keys[key].get("ttl", 0) < DOWNTIME_SECONDS * 1000}
    await pipeline.store.shards.ask_all(lambda link: link.command("DEL", link.key("format")))
    async with Redis.from_url(redis_url) as redis:
        await snapshot.restore(redis, {key: keys[key] for key in keys.keys() - expired})
    if settings.shards != release.get("shards"):
        await move_onto_shards(settings, redis_url, redis_url)
    keyboards = release.get("keyboards", {})
    for chat, messages in release["shown"].items():
        pipeline.telegram.chats[int(chat)] = {
            int(number): Message(text, keyboard=keyboards.get(number, []))
            for number, text in messages.items()
        }
    for _ in range(100):
        pipeline.telegram.update()  # This uses up the ids that the recording has.
    return pipeline
