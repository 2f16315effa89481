"""Which shard a chat or an account belongs to, and the hash tag of each shard."""

import hashlib
import itertools
from functools import cache, lru_cache

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

_NEAR = 16
"""A shard's slot is within this many of the ideal one."""


@lru_cache(maxsize=10_000)
def shard_of(name: str, count: int) -> int:
    """A thread counts as its room, so that the topics of a group stay with the group's budget."""
    room = ":".join(name.split(":")[:2])
    return int(hashlib.sha1(room.encode()).hexdigest()[:8], 16) % count


@cache
def shard_prefix(prefix: str, shard: int, count: int) -> str:
    """Such as `lastword:{3of16.42}`. The last number is the lowest that puts the shard into the
    middle of its share of the slots, so that even ranges of slots hold even numbers of shards."""
    ideal = (shard + 0.5) * REDIS_CLUSTER_HASH_SLOTS / count
    tags = (f"{shard}of{count}.{number}" for number in itertools.count())
    tag = next(tag for tag in tags if abs(key_slot(tag.encode()) - ideal) <= _NEAR)
    return f"{prefix}:{{{tag}}}"
