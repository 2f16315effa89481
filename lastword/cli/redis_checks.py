"""The doctor's checks of Redis."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from redis.exceptions import ResponseError

from lastword_shared.errors import Unavailable
from lastword_shared.redis.health import INTAKE_STOPS_AT, used_share
from lastword_shared.redis.link import Link, as_dict
from lastword_shared.redis.permissions import missing_rules
from lastword_shared.redis.persistence import durability_of, durability_warnings
from lastword_shared.settings import Settings
from lastword_shared.store import Store


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    detail: str
    """Unless all is well, it says what to change."""


OLDEST_VERSION = [6, 2]


async def check_redis(settings: Settings) -> list[Finding]:
    if not settings.redis_url:
        advice = "only `lastword up` and `lastword chat` run without LASTWORD_REDIS_URL"
        return [Finding("warning", f"none is set: {advice}")]
    store = Store(settings)
    try:
        await store.shards.check_access()
        primaries = await store.shards.locate_primaries()
        checks = await asyncio.gather(*(_check_primary(store, link) for link in primaries))
        return [
            *dict.fromkeys(server for server, *_ in checks),
            *await _shards(store),
            _permissions(await missing_rules(store.shards)),
            *dict.fromkeys(finding for _, *others in checks for finding in others),
        ]
    except Unavailable as error:
        # A wrong choice about TLS shows only as a reset or a timeout.
        advice = (
            "Check LASTWORD_REDIS_URL, and that Redis is running. "
            "The URL starts with rediss if Redis uses TLS, and otherwise with redis."
        )
        return [Finding("problem", f"{str(error).rstrip('.')}. {advice}")]
    finally:
        await store.close()


async def _check_primary(store: Store, link: Link) -> list[Finding]:
    """On a Cluster, whatever is wrong names its node, and one that is away hides no other."""
    try:
        findings = [
            _server(await link.server.info.read()),
            *_durability(await durability_of(link)),
            *_replication(await link.server.replicas.check()),
            *await _coverage(link),
        ]
    except Unavailable as error:
        if not link.server.name:
            raise
        findings = [Finding("problem", str(error))]
    node = f"{link.server.name}: " if link.server.name else ""
    return [f if f.level == "ok" else Finding(f.level, node + f.detail) for f in findings]


async def _coverage(link: Link) -> list[Finding]:
    name = "cluster-require-full-coverage"
    with suppress(ResponseError):  # CONFIG is optional.
        setting = await link.command("CONFIG", "GET", name) if link.server.name else []
        if as_dict(setting).get(name) == "yes":
            return [Finding("warning", f"one lost primary would stop all shards: set {name} no")]
    return []


async def _shards(store: Store) -> list[Finding]:
    shards = store.shards
    if not shards.count:
        return []
    if away := await shards.list_away():
        numbers = ", ".join(str(link.shard) for link in away)
        return [Finding("problem", f"shards {numbers} are away, so their chats wait")]
    held = Counter(link.server for link in shards).values()
    spread = ", ".join(map(str, held))
    return [Finding("ok", f"{shards.count} shards, of which the primaries hold {spread}")]


def _server(info: dict[str, str]) -> Finding:
    if not (version := info.get("redis_version")):
        return Finding("ok", "it answers, and does not tell its version")
    name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {version}"
    if [int(part) for part in version.split(".")[:2]] < OLDEST_VERSION:
        return Finding("problem", f"{name} is too old: use 6.2 or later")
    if info.get("role") == "slave":
        return Finding("problem", "it is a replica: name the primary in LASTWORD_REDIS_URL")
    if (share := used_share(info)) >= INTAKE_STOPS_AT:
        return Finding(
            "problem",
            f"its memory is {share:.0%} full, so nothing new is accepted. A running watchdog "
            "removes delivered turns. If that is not enough, raise the limit (CONFIG SET "
            "maxmemory) or erase chats with `lastword forget`",
        )
    return Finding("ok", name)


def _permissions(missing: list[str]) -> Finding:
    if missing:
        return Finding("problem", f"the user lacks permissions: add {' '.join(missing)} to its ACL")
    return Finding("ok", "the user has every permission")


def _replication(trouble: str) -> list[Finding]:
    return [Finding("warning", f"{trouble}: a failover could lose questions")] if trouble else []


def _durability(config: dict[str, str]) -> list[Finding]:
    if warnings := durability_warnings(config):
        return [Finding("problem", warning) for warning in warnings]
    if not {"maxmemory-policy", "appendonly"} <= config.keys():
        advice = "see for yourself that it has maxmemory-policy noeviction and appendonly yes"
        return [Finding("warning", f"it does not tell how it keeps data: {advice}")]
    kept = "noeviction, appendonly yes"
    match config.get("appendfsync"):
        case "always":
            return [Finding("ok", f"{kept}, appendfsync always")]
        case "everysec":
            return [Finding("ok", f"{kept}, appendfsync everysec: a crash can lose a second")]
        case None:
            return [Finding("ok", f"{kept}; appendfsync is unknown, since CONFIG is forbidden")]
        case _:
            advice = "set appendfsync always or everysec"
            return [Finding("warning", f"a crash can lose all that is not yet on disk: {advice}")]
