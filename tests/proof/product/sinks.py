"""The far ends of the journal's real sinks: a customer's backend, and the archive's database."""

import asyncio
import json
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, closing
from functools import cached_property
from types import SimpleNamespace

from lastword_shared.archive import erasing, writing
from lastword_shared.archive.database import ArchiveAway, Database
from lastword_shared.settings.archive import ArchiveSettings
from lastword_workers.journal import archive
from lastword_workers.journal.hooks.endpoint import Endpoint
from tests.proof.agents import PROCESS, now
from tests.proof.product.cast import MARK, WORLD, Posting

SECRET = "whsec_" + "c2VjcmV0" * 4
SINKS = {
    "hooks": [
        {"name": "all", "url": "http://127.0.0.1/all", "secret": SECRET},
        {"name": "shop", "url": "http://127.0.0.1/shop", "secret": SECRET, "accounts": ["shop"]},
    ],
    "archive": {"url": "sqlite:///simulated.db"},
}


class Backend:
    """Stands in for the HTTP session to both hooks."""

    def __init__(self):
        self.postings, self.down_until = [], 0

    @asynccontextmanager
    async def post(self, url, data, **options):
        await PROCESS.get().go_on()
        marks, is_taken = set(MARK.findall(data.decode())), now() >= self.down_until
        self.postings.append(Posting(url.name, json.loads(data), marks, is_taken))
        await asyncio.sleep(0.05)
        content = SimpleNamespace(is_eof=lambda: True)
        yield SimpleNamespace(status=200 if is_taken else 503, headers={}, content=content)

    def events(self, hook="all"):
        """Those that it has taken, each as it first came."""
        first = {}
        for posting in (each for each in self.postings if each.hook == hook and each.is_taken):
            first.setdefault(posting.event["id"], posting.event)
        return list(first.values())

    async def close(self):
        pass


class RecordedArchive:
    """A database needs a thread, which simulated time cannot wait for. So this notes what the sink
    writes and erases, and does the same to a real SQLite file once the history has ended."""

    def __init__(self):
        self.down_until, self._calls = 0, []

    async def note(self, function, argument):
        await asyncio.sleep(0.05)
        await PROCESS.get().go_on()
        if now() < self.down_until:
            raise ArchiveAway("a simulated outage")
        self._calls.append((function, argument))

    @cached_property
    def tables(self):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, self._replay(f"{folder}/archive.db")).result()
            with closing(sqlite3.connect(f"{folder}/archive.db")) as connection:
                connection.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
                return {
                    name: connection.execute(f"SELECT * FROM lastword_{name}").fetchall()
                    for name in ("turns", "audit")
                }

    async def _replay(self, file):
        async with aclosing(Database(ArchiveSettings(url=f"sqlite:///{file}"))) as database:
            async with database.reading():  # This makes the tables.
                pass
            for function, argument in self._calls:
                await function(database, argument)


def simulate_sinks(patch):
    async def do_nothing(*_):
        pass

    def noting(function):
        return lambda _, argument: WORLD.get().archive.note(function, argument)

    database = SimpleNamespace(purge=do_nothing, close=do_nothing)
    patch.setattr(Endpoint, "_session", property(lambda _: WORLD.get().backend))
    patch.setattr(archive, "Database", lambda _: database)
    patch.setattr(archive, "expire", do_nothing)
    patch.setattr(archive, "write", noting(writing.write))
    patch.setattr(archive, "erase", noting(erasing.erase))
