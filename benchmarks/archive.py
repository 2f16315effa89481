"""A search of 1,000,000 archived turns, in SQLite and in PostgreSQL.

ARCHIVED_TURNS sets another number. The rows go in through the sink's own code.
"""

import asyncio
import os
import random
import statistics
import tempfile
import time
from contextlib import aclosing
from itertools import accumulate
from pathlib import Path

from lastword.settings import CATALOG, AllSettings
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import Caller
from lastword_shared.archive.database import Database
from lastword_shared.archive.erasing import erase
from lastword_shared.archive.rows import Batch, TurnRow
from lastword_shared.archive.writing import write
from lastword_shared.model.journal import Entry
from lastword_shared.store import Store
from tests.real.postgresql import PostgreSQL
from tests.support.redis import RedisServer

TURNS = int(os.environ.get("ARCHIVED_TURNS", 1_000_000))
AT_ONCE, MOST_SECONDS = 1000, 1
QUESTION_WORDS, ANSWER_WORDS = 10, 50
# As in a language, the nth word is n times as rare as the first.
VOCABULARY = [f"w{rank}" for rank in range(1, 50_001)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

SEARCHES = {
    "a word in the oldest turn alone": ("needle", None, 1),
    "a word in no turn": ("absent", None, 0),
    "a word in nearly every turn": ("w1", None, 20),
    "two words": ("w20 w300", None, 20),
    "two words, each in half, that never meet": ("even odd", None, 0),
    "a word that fills the older half alone": ("formerly", None, 20),
    "a common word, for an account of 50 turns": ("w1", "small", 20),
    "a rare word, for the account that has the rest": ("needle", "large", 1),
}


def _row(number, chance, start):
    words = chance.choices(VOCABULARY, cum_weights=WEIGHTS, k=QUESTION_WORDS + ANSWER_WORDS)
    words += ["odd" if number % 2 else "even", *["formerly"] * (number < TURNS // 2)]
    account = "small" if number % (TURNS // 50) == 1 else "large"
    person = str(chance.randrange(20_000))
    return TurnRow(
        id=f"{chance.getrandbits(80):020x}",
        at=start + number,
        account=account,
        room=f"{account}:{person}",
        chat=f"{account}:{person}",
        person_account=account,
        person=person,
        is_direct=True,
        question=" ".join(words[:QUESTION_WORDS]) if number else "needle",
        answer=" ".join(words[QUESTION_WORDS:]),
    )


async def _measure(name, url, redis):
    settings = AllSettings.model_validate({"redis_url": redis.url, "archive": {"url": url}})
    chance, start, slowest = random.Random(1), round(time.time() * 1000) - TURNS, 0
    async with aclosing(Database(settings.archive)) as database, aclosing(Store(settings)) as store:
        began = time.monotonic()
        for first in range(0, TURNS, AT_ONCE):
            numbers = range(first, min(first + AT_ONCE, TURNS))
            await write(database, Batch([_row(number, chance, start) for number in numbers]))
        print(f"  {name}: {TURNS:,} turns were written in {time.monotonic() - began:.0f} s")
        for what, (words, account, expected) in SEARCHES.items():
            caller = Caller("reader", accounts=account and frozenset([account]))
            context, times = Context.of(store, CATALOG, caller), []
            for _ in range(3):
                began = time.monotonic()
                found = await OPERATIONS["search"].run(context, words=words)
                times.append(time.monotonic() - began)
                assert len(found["turns"]) == expected, what
            print(f"    {what}: {statistics.median(times):.3f} s, and at worst {max(times):.3f} s")
            slowest = max(slowest, *times)
        began = time.monotonic()
        await erase(
            database, Entry("", "", "person.erased", time.time(), "large", "", "", {"person": "7"})
        )
        await database.purge()
        print(f"    erasing a person: {time.monotonic() - began:.2f} s", flush=True)
    return slowest < MOST_SECONDS


async def archive_search():
    """A search of 1,000,000 archived turns of 60 words each, on both databases."""
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        file = Path(folder, "archive.db")
        in_a_file = await _measure("SQLite", f"sqlite:///{file}", redis)
        print(f"    its file: {(await asyncio.to_thread(file.stat)).st_size / 1e6:,.0f} MB")
        with PostgreSQL() as server:
            return await _measure("PostgreSQL", server.new_database(), redis) and in_a_file
