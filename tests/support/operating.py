"""For the tests of the operator's commands and of Redis itself."""

import asyncio
import json
import re
from dataclasses import dataclass
from pathlib import Path

from lastword.cli import main
from lastword_shared.redis.link import as_dict
from lastword_shared.store.lists.paging import ListQuery, SortedList

DOCS = Path(__file__).parents[2] / "docs"
_CONTENT = {
    "string": ["GET"],
    "hash": ["HGETALL"],
    "list": ["LRANGE", 0, -1],
    "zset": ["ZRANGE", 0, -1],
    "stream": ["XRANGE", "-", "+"],
    "none": ["EXISTS"],
}


@dataclass
class Result:
    code: int
    out: str
    err: str


class Cli:
    """Runs `lastword ...` in a thread, so that the test's servers and roles go on meanwhile."""

    def __init__(self, monkeypatch, capsys, folder):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        monkeypatch.chdir(folder)
        monkeypatch.setenv("XDG_DATA_HOME", str(folder))

    def set(self, **variables):
        for name, value in variables.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self._monkeypatch.setenv(f"LASTWORD_{name}", text)

    async def __call__(self, *words):
        self._monkeypatch.setattr("sys.argv", ["lastword", *words])
        self._capsys.readouterr()
        return Result(await asyncio.to_thread(_exit_code), *self._capsys.readouterr())

    async def json(self, *words):
        result = await self(*words, "--json")
        assert (result.code, result.err) == (0, "")
        return json.loads(result.out)


def _exit_code():
    try:
        main()
    except SystemExit as ended:
        return ended.code


async def stored(link):
    """Every key of this prefix, arq's too, with all that it holds as text."""
    found = {}
    for key in await link.command("KEYS", f"*{link.key.prefix.partition(':')[0]}:*"):
        command, *more = _CONTENT[await link.command("TYPE", key)]
        content = await link.command(command, key, *more)
        if command == "HGETALL":  # Reading a large hash may change its order.
            content = [word for field in sorted(as_dict(content).items()) for word in field]
        found[key] = str(content)
    return found


async def listed(store, kind):
    """The turns on one of the fleet's lists, oldest first."""
    return (await SortedList(store.shards, kind).page(ListQuery(1000))).rows


def documented_acl(prefix, user, password):
    """The words of the command in docs/redis.md."""
    text = re.search(r"```text\n(ACL SETUSER.*?)```", (DOCS / "redis.md").read_text(), re.S)[1]
    text = text.replace("lastword:", f"{prefix}:").replace("SETUSER lastword", f"SETUSER {user}")
    return text.replace("PASSWORD", password).split()
