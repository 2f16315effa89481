import pytest

from lastword_shared.store.journal.reader import SinkReader
from tests.prompts.conftest import office as office

WEEK = 7 * 86_400


class Reading:
    """A sink that a test drives by hand, in every shard."""

    def __init__(self, store, name, bound):
        self.readers = [SinkReader(link, name, bound) for link in store.shards]
        self.entries = []

    async def open(self):
        assert all([await reader.acquire() for reader in self.readers])
        return self

    async def read(self, acks=True):
        """Returns the entries that are new."""
        new = []
        for reader in self.readers:
            while entries := await reader.read(1000):
                new += entries
                if acks:
                    await reader.ack(entries)
        self.entries += new
        return new

    async def kinds(self):
        return [entry.type for entry in await self.read()]

    async def resign(self):
        for reader in self.readers:
            await reader.resign()


@pytest.fixture
def reading(store):
    return lambda name="hook:test", on=store, bound=WEEK: Reading(on, name, bound).open()
