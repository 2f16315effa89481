"""Runs a commit of lastword, kills it with a turn in every state, and writes down what it left.

    python -m tests.upgrade.record COMMIT [--shards COUNT] [--checkout FOLDER]

It writes a JSON file into this folder: every key in Redis, what each chat showed, and the ACL rules
in that commit's manual. It needs redis-server. It also needs git and uv, unless it is given a
checkout of the commit that has a .venv.
"""

import argparse
import asyncio
import json
import re
import socket
import tempfile
import time
from pathlib import Path

from redis.asyncio import Redis

from tests.real.install import install_commit
from tests.support.agui import AgentServer
from tests.support.fleet import Fleet
from tests.support.models import ModelServer
from tests.support.redis import RedisServer
from tests.support.telegram import Telegram
from tests.upgrade import feature_scenes, snapshot
from tests.upgrade.feature_scenes import FeatureScenes
from tests.upgrade.turn_scenes import TurnScenes

HERE = Path(__file__).parent
FIRST_RELEASE = "17031e3"


async def record(commit, checkout, shards, folder):
    manual = (checkout / "docs/redis.md").read_text()
    with RedisServer(folder) as server:
        async with (
            Telegram() as telegram,
            ModelServer() as model,
            AgentServer() as outside_agent,
            Redis.from_url(server.url, decode_responses=True) as redis,
        ):
            settings = {
                "redis_url": server.url,
                "telegram": telegram.account(),
                "providers": [model.entry()],
                "agent": {"tools": str(HERE / "tools.py")},
                "streaming": {"buffer_threshold": 1},
            }
            if commit != FIRST_RELEASE:
                settings |= feature_scenes.sections(telegram, outside_agent)
            if shards:
                settings["shards"] = shards
            async with Fleet(folder, checkout / ".venv/bin/lastword", **settings) as fleet:
                await fleet.start("ingress", "agent", "delivery")
                if commit == FIRST_RELEASE:
                    scenes = TurnScenes(fleet, redis, telegram, model)
                else:
                    scenes = FeatureScenes(fleet, redis, telegram, model, outside_agent)
                await scenes.play()
            return {
                "commit": commit,
                "shards": shards,
                "recorded_at": int(time.time()),
                "acl": " ".join(re.search(r"ACL SETUSER[^`]*", manual)[0].split()),
                "told": scenes.told,
                "shown": {
                    chat: {number: message.text for number, message in messages.items()}
                    for chat, messages in telegram.chats.items()
                },
                "keyboards": {
                    number: message.keyboard
                    for messages in telegram.chats.values()
                    for number, message in messages.items()
                    if message.keyboard
                },
                "keys": await snapshot.dump(redis),
            }


def as_text(recording):
    """JSON with one line for each key or chat, and without the host's name in its workers' ids."""

    def section(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = (json.dumps({key: each}, ensure_ascii=False)[1:-1] for key, each in value.items())
        return "{\n  " + ",\n  ".join(lines) + "\n }"

    text = ",\n".join(f' "{name}": {section(value)}' for name, value in recording.items())
    return f"{{\n{text}\n}}\n".replace(f"{socket.gethostname()}-", "host-")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--shards", type=int)
    parser.add_argument("--checkout", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checkout = given.checkout or folder / "release"
        if not given.checkout:
            install_commit(given.commit, checkout)
        recording = asyncio.run(record(given.commit, checkout.resolve(), given.shards, folder))
    path = HERE / f"{given.commit}{'-shards' if given.shards else ''}.json"
    path.write_text(as_text(recording), encoding="utf-8")


if __name__ == "__main__":
    main()
