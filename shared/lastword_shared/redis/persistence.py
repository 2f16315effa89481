"""What Redis keeps on disk: whether that is durable, and rewriting it once something is erased."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from redis.exceptions import ResponseError

from lastword_shared.errors import Unavailable
from .link import Link, as_dict
from .server import Server
from .shards import Shards

REWRITE_SECONDS = 20
_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
_CAVEAT = "Redis's files on disk may still hold what was erased, since {}."
_AWAY = "Redis is away: run this again"


@dataclass(frozen=True, slots=True)
class Rewrite:
    caveat: str = ""
    """A sentence for the report. It is empty if no file of Redis is left with what was erased."""

    @property
    def is_done(self) -> bool:
        return not self.caveat


async def rewrite_files(shards: Shards) -> Rewrite:
    """Rewrites each primary's append-only file and snapshot, and waits for that. Call it after an
    erasure. It makes no file where Redis keeps none, and a refusal or an outage is no error."""
    try:
        primaries = await shards.locate_primaries()
    except Unavailable:
        return Rewrite(_CAVEAT.format(_AWAY))
    causes = await asyncio.gather(*(_try_to_rewrite(link.server) for link in primaries))
    return Rewrite(next((_CAVEAT.format(cause) for cause in causes if cause), ""))


async def _try_to_rewrite(server: Server) -> str:
    """Returns why a file may be left as it was, or nothing."""
    try:
        async with asyncio.timeout(REWRITE_SECONDS):
            return await _rewrite(server)
    except Unavailable:
        return _AWAY
    except TimeoutError:
        return f"rewriting them takes over {REWRITE_SECONDS} s: see INFO persistence"


async def _rewrite(server: Server) -> str:
    if "aof_enabled" not in (info := await server.info.read()):
        return "Redis does not say whether it keeps any"
    config = await _read_config(server)
    causes = []
    if info["aof_enabled"] == "1":
        causes.append(await _run(server, "BGREWRITEAOF", "aof_last_bgrewrite_status"))
    if _has_snapshot(info, config):
        causes.append(await _run(server, "BGSAVE", "rdb_last_bgsave_status"))
    elif not config:
        causes.append("Redis does not say whether it keeps a snapshot")
    if int(info.get("connected_slaves", 0)):
        causes.append("each replica has its own: run BGREWRITEAOF or BGSAVE there")
    return next(filter(None, causes), "")


async def _run(server: Server, command: str, status: str) -> str:
    await _until_idle(server)  # A rewrite that is under way may have begun before the erasure.
    while True:
        try:
            await server.command(command)
            break
        except ResponseError as error:
            if "already in progress" in str(error):  # That one began after it.
                break
            if "child process" not in str(error):
                return f"it refuses {command}: have its administrator run that"
        await _until_idle(server)
    info = await _until_idle(server)
    return "" if info.get(status) == "ok" else f"{command} failed: see Redis's log"


async def _until_idle(server: Server) -> dict[str, str]:
    while True:
        info = await server.info.read("persistence")
        if all(info.get(field) != "1" for field in _BUSY):
            return info
        await asyncio.sleep(0.05)


async def _read_config(server: Server) -> dict[str, str]:
    """It is empty where `CONFIG` is forbidden."""
    try:
        replies = [await server.command("CONFIG", "GET", n) for n in ("save", "dir", "dbfilename")]
    except ResponseError:
        return {}
    return as_dict([word for reply in replies for word in reply])


def _has_snapshot(info: Mapping[str, str], config: Mapping[str, str]) -> bool:
    """One that was taken by hand before Redis last started can be seen only on its own machine."""
    if config.get("save") or int(info.get("rdb_saves", 0)):
        return True
    with suppress(KeyError, OSError):
        return Path(config["dir"], config["dbfilename"]).is_file()
    return False


async def durability(shards: Shards) -> dict[str, str]:
    """That of the primary about which there is most to warn."""
    primaries = await shards.locate_primaries()
    found = await shards.ask_reachable(durability_of, primaries)
    return max(found.values(), key=lambda config: len(durability_warnings(config)))


async def durability_of(link: Link) -> dict[str, str]:
    """`maxmemory-policy`, `appendonly` and `appendfsync`, as far as Redis will tell."""
    found = {}
    info = await link.server.info.read()  # Managed services forbid CONFIG, but seldom INFO.
    if "maxmemory_policy" in info:
        found["maxmemory-policy"] = info["maxmemory_policy"]
    if "aof_enabled" in info:
        found["appendonly"] = "yes" if info["aof_enabled"] == "1" else "no"
    with suppress(ResponseError):
        found |= as_dict(await link.command("CONFIG", "GET", "appendfsync"))
    return found


def durability_warnings(config: dict[str, str]) -> list[str]:
    warnings = []
    if (policy := config.get("maxmemory-policy", "noeviction")) != "noeviction":
        warnings.append(
            f"Redis may evict answers (maxmemory-policy {policy}): set maxmemory-policy noeviction"
        )
    if config.get("appendonly") == "no":
        warnings.append("Redis will lose answers if it restarts: set appendonly yes")
    return warnings
