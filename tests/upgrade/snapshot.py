"""Every key of a Redis as readable JSON, and back. It knows nothing of what the keys mean."""

import json
import re
from datetime import UTC, date, datetime

MONTH = 30 * 86_400


async def dump(redis, pattern="*"):
    keys = {}
    for key in sorted(await redis.keys(pattern)):
        kind, ttl = await redis.type(key), await redis.pttl(key)
        if kind != "none":
            keys[key] = {kind: await _value(redis, key, kind)} | ({"ttl": ttl} if ttl > 0 else {})
    return keys


async def _value(redis, key, kind):
    match kind:
        case "string":
            return await redis.get(key)
        case "hash":
            return await redis.hgetall(key)
        case "list":
            return await redis.lrange(key, 0, -1)
        case "zset":
            return dict(await redis.zrange(key, 0, -1, withscores=True, score_cast_func=_number))
        case "stream":
            groups = {}
            for group in await redis.xinfo_groups(key):
                pending = await redis.xpending_range(key, group["name"], "-", "+", 10_000)
                groups[group["name"]] = {
                    "read_to": group["last-delivered-id"],
                    "pending": {entry["message_id"]: entry["consumer"] for entry in pending},
                }
            return {"entries": dict(await redis.xrange(key)), "groups": groups}
    raise ValueError(f"{key} is a {kind}")


def _number(score):
    return int(float(score)) if float(score).is_integer() else float(score)


async def restore(redis, keys):
    for key, stored in keys.items():
        match stored:
            case {"string": value}:
                await redis.set(key, value)
            case {"hash": fields}:
                await redis.hset(key, mapping=fields)
            case {"list": items}:
                await redis.rpush(key, *items)
            case {"zset": scores}:
                await redis.zadd(key, scores)
            case {"stream": stream}:
                await _restore_stream(redis, key, **stream)
        if "ttl" in stored:
            await redis.pexpire(key, stored["ttl"])


async def _restore_stream(redis, key, entries, groups):
    for entry, fields in entries.items():
        await redis.xadd(key, fields, id=entry)
    for name, group in groups.items():
        await redis.xgroup_create(key, name, id="0", mkstream=True)
        for entry in entries:
            if _position(entry) <= _position(group["read_to"]):
                consumer = group["pending"].get(entry)
                await redis.xreadgroup(
                    name, consumer or "nobody", {key: ">"}, 1, noack=not consumer
                )


def _position(entry):
    return [int(part) for part in entry.split("-")]


def moved_in_time(keys, since, seconds):
    """The keys as if they had been written that much later than `since`.

    It moves each Unix time within a month of `since`, in s, ms or µs, and the day in a key's name.
    """
    days = _day(since + seconds) - _day(since)

    def later_time(found):
        scale = 10 ** (len(found[0]) - 10)
        is_a_time = abs(int(found[0]) / scale - since) < MONTH
        return str(int(found[0]) + seconds * scale) if is_a_time else found[0]

    def later_day(found):
        return str(date.fromisoformat(found[0]) + days)

    keys = {re.sub(r"\d{4}-\d\d-\d\d$", later_day, key): value for key, value in keys.items()}
    return json.loads(re.sub(r"(?<![\w.])(\d{16}|\d{13}|\d{10})\b", later_time, json.dumps(keys)))


def _day(moment):
    return datetime.fromtimestamp(moment, UTC).date()
