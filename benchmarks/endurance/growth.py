"""Samples what must not grow, and compares the run's last quarter with its second."""

import asyncio
import re
import statistics
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
from redis.exceptions import ConnectionError as RedisIsAway

from benchmarks.fleet import megabytes
from lastword_shared.redis.keys import NAMES
from tests.support.fleet import ROLES

IN_A_PROCESS, IN_REDIS = {"MB": 3, "descriptors": 5}, {"MB in Redis": 1, "keys": 150}
"""By how much a figure's median may rise."""
KEPT_LONGER = ("usage", "spenders", "erasures", "samples")
"""These keys fill for an hour or for days whatever the retention, so their bytes are left out."""

_KINDS = re.compile(
    "|".join(
        f"(?P<{kind}>{pattern.format('.+', prefix='lastword')})"
        for kind, pattern in sorted(NAMES.items(), key=lambda item: -len(item[1]))
    )
)


async def sample(world):
    """Returns each figure by its name. Those of Redis are missing while it is away."""
    figures = {"answers": len(world.questions)}
    for role in ROLES:
        pid = world.processes.spared.process(role).pid
        # The rest of the resident memory is code, which the kernel drops and reads back at will.
        figures[f"{role} MB"] = megabytes(pid, "RssAnon")
        figures[f"{role} descriptors"] = _descriptors(pid)
    with suppress(RedisIsAway):
        used = (await world.redis.info("memory"))["used_memory"]
        keys, sizes = await _by_kind(world.redis)
        figures["MB in Redis"] = (used - sum(sizes[kind] for kind in KEPT_LONGER)) / 2**20
        figures["keys"] = keys.total()
        with (world.folder / "keys.log").open("a") as log:
            print(*(f"{kind}={keys[kind]}/{sizes[kind]}" for kind in sorted(keys)), file=log)
    return figures


def _descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


async def _by_kind(redis):
    """The number of keys and their bytes, by their name in the table of keys."""
    names, pipeline = await redis.keys(), redis.pipeline(transaction=False)
    for name in names:
        pipeline.memory_usage(name, samples=0)
    keys, sizes = Counter(), Counter()
    for name, size in zip(names, await pipeline.execute(), strict=True):
        kind = found.lastgroup if (found := _KINDS.fullmatch(name.decode())) else "other"
        keys[kind] += 1
        sizes[kind] += size or 0
    return keys, sizes


async def scrape(world):
    """Reads the metrics of every process that is up, as Prometheus would."""

    async def read(port):
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                asyncio.timeout(5),
                world.http.get(f"http://127.0.0.1:{port}/metrics") as got,
            ):
                return "lastword_" in await got.text()

    ports = (port for role in ROLES for port in world.processes.ports(role))
    world.counts["scrapes"] += (await asyncio.gather(*map(read, ports))).count(True)


def compare(samples):
    """Yields each figure's name, its two medians and the rise that is allowed.

    Redis holds the last minutes' turns. So if a machine's other work slowed the second quarter,
    its figures may also rise in step with the answers.
    """
    quarter = len(samples) // 4
    windows = samples[quarter : 2 * quarter], samples[-quarter:]
    early_answers, late_answers = (each[-1]["answers"] - each[0]["answers"] for each in windows)
    busier_by = max(0, late_answers / max(1, early_answers) - 1)
    for name in (name for name in max(samples, key=len) if name != "answers"):
        early, late = (statistics.median(s[name] for s in each if name in s) for each in windows)
        if name in IN_REDIS:
            yield name, early, late, IN_REDIS[name] + early * busier_by
        else:
            yield name, early, late, IN_A_PROCESS[name.split()[-1]]
