"""How long one command can hold up Redis, with each limit at its default maximum."""

import logging
from collections import defaultdict

from benchmarks.fleet import fleet
from lastword_shared.redis.scripts import compile_script, script_paths
from . import intake, migrations, people, prompts, turns, workers

TARGET_MS = 20
ROUNDS, MOST_ROUNDS = 3, 6
SCENES = [
    scene for room in (turns, intake, prompts, people, workers, migrations) for scene in room.SCENES
]


def _note_scripts(link):
    """Returns a set, which gets the name of each script that the link runs from now on."""
    names, run = set(), link.script

    def script(name, /, *extra, **arguments):
        names.add(name)
        return run(name, *extra, **arguments)

    link.script = script
    return names


async def _play(running, scene, names):
    """Returns the longest run of each script and of each plain command, in milliseconds."""
    await running.redis("FLUSHALL")
    await running.redis("SLOWLOG", "RESET")
    await scene(running.store)
    longest = defaultdict(float)
    for _, _, microseconds, words, client, _ in await running.redis("SLOWLOG", "GET", -1):
        # These four only set a scene up, and a command with no client is one inside a script.
        if words[0] not in ("EVAL", "XTRIM", "HSET", "SLOWLOG") and client != "?:0":
            name = names[words[1]] if words[0] == "EVALSHA" else words[0]
            longest[name] = max(longest[name], microseconds / 1000)
    return longest


async def _measure(running, scene, names):
    """Returns each figure's lowest over some rounds, and plays more while one misses the target.

    SLOWLOG counts the time for which Redis had no core, which only ever adds to a figure.
    """
    best = await _play(running, scene, names)
    for played in range(1, MOST_ROUNDS):
        if played >= ROUNDS and max(best.values()) <= TARGET_MS:
            break
        again = await _play(running, scene, names)
        best = {name: min(time, again[name]) for name, time in best.items()}
    return best


async def longest_script():
    """The longest script or command in SLOWLOG, with each limit at its maximum."""
    logging.disable(logging.WARNING)  # The watchdog reports each repair that a scene provokes.
    # SLOWLOG does not count the time that Redis takes to sync, so the scenes do without it.
    async with fleet(appendfsync="no") as running:
        for setting in (
            ("slowlog-log-slower-than", 200),
            ("slowlog-max-len", 100_000),
            ("auto-aof-rewrite-percentage", 0),
        ):
            await running.redis("CONFIG", "SET", *setting)
        names, link = {}, running.store.link
        retention = running.store.settings.retention_seconds
        for name in script_paths():
            _, source = compile_script(name, link.key, retention, link.is_role)
            names[await running.redis("SCRIPT", "LOAD", source)] = name
        worst, ran = 0, _note_scripts(link)
        for scene in SCENES:
            best = await _measure(running, scene, names)
            top = sorted(best, key=best.get, reverse=True)[:4]
            print(
                f"  {scene.__name__}: {', '.join(f'{n} {best[n]:.1f} ms' for n in top)}", flush=True
            )
            worst = max(worst, *best.values())
    print(f"  longest: {worst:.1f} ms, of {TARGET_MS} allowed")
    scripts = script_paths().keys() - {"prelude"}
    left_out = sorted(scripts - ran)
    print(f"  scripts that no scene runs, of {len(scripts)}: {', '.join(left_out) or 'none'}")
    return worst <= TARGET_MS and not left_out
