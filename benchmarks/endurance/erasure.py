"""Erases a chat's person, and looks for what is left of them in Redis and in the archive."""

import base64
import re
from contextlib import suppress
from urllib.parse import quote

from redis.exceptions import ConnectionError as RedisIsAway

from .api import Broken, eventually

_MARK = re.compile(rb"(?:Person|quiz|file)\d+z|word\d+w")
"""Each begins with a whole word, so that no random id can pass for one."""


def _marks_of(chat):
    numbers = (q.number for q in chat.questions if not (chat.is_shared and q.is_a_programs))
    words = (mark for n in numbers for mark in (f"quiz{n}z", f"file{n}z", f"word{n}w"))
    return {mark.encode() for mark in (chat.person.name, *words)}


async def traces_in_redis(world, chats):
    """The keys that hold the name, a word or a file of any of these chats' people."""

    async def dump():
        with suppress(RedisIsAway):
            keys, pipeline = await world.redis.keys(), world.redis.pipeline(transaction=False)
            for key in keys:
                pipeline.dump(key)
            return dict(zip(keys, await pipeline.execute(), strict=True))

    marks = set().union(*map(_marks_of, chats))
    files = [base64.b64encode(q.file.data) for chat in chats for q in chat.questions if q.file]
    return [
        key.decode()
        for key, value in (await eventually(dump, "Redis")).items()
        if value and (marks.intersection(_MARK.findall(value)) or any(f in value for f in files))
    ]


def traces_in_the_archive(world, chats):
    """The marks of these chats' people that any of the archive's files holds."""
    found = set()
    for path in world.archive.parent.glob(f"{world.archive.name}*"):
        with suppress(FileNotFoundError):
            found.update(_MARK.findall(path.read_bytes()))
    return found & set().union(*map(_marks_of, chats))


async def erase(chat):
    world, person = chat.world, chat.person.id
    if not (await traces_in_redis(world, [chat]) and traces_in_the_archive(world, [chat])):
        raise Broken("the search for traces finds none even before the erasure")
    await world.api.call("DELETE", f"/v1/accounts/{chat.account}/people/{quote(person)}")
    if keys := await traces_in_redis(world, [chat]):
        raise Broken(f"an erased person is still in {keys}")

    async def has_left_the_archive():
        return not traces_in_the_archive(world, [chat])

    async def is_at_the_hook():
        events = world.hook.by_chat[chat.account].values()
        return any((e["type"], e.get("person")) == ("person.erased", person) for e in events)

    await eventually(has_left_the_archive, "an erased person to leave the archive")
    await eventually(is_at_the_hook, "person.erased at the hook")
