"""The ledger of tokens and turns. It has a hash for each day, which outlasts the turns."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import date
from hashlib import sha256
from itertools import compress
from typing import NamedTuple

from lastword_shared.model.address import Address, Person
from lastword_shared.model.usage import Cost, last_days, today
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.settings import Settings

ROWS_AT_ONCE = 500
MOST_DAYS = 803
"""No `usage_days` keeps a day for longer, in any time zone."""


class UsageRow(NamedTuple):
    """What one person has cost in one chat on one day."""

    day: date
    chat: str
    """It is only `account:` in the row that keeps the sum of all that was erased."""
    person: Person
    """Its id is empty for the questions of a program."""
    cost: Cost

    @property
    def account(self) -> str:
        return self.chat.partition(":")[0]


@dataclass(frozen=True)
class UsageLedger:
    link: Link
    settings: Settings

    async def charge(
        self, turn: str, chat: Address, person: Person, so_far: Cost, asked_at: float = 0
    ) -> None:
        """Counts only what the turn was not charged before, so it is safe to repeat.

        `asked_at` tells whether the person, the chat or the account has been erased since.
        """
        await self.link.script(
            "charge",
            asked_at=ms(asked_at),
            turn=sha256(turn.encode()).hexdigest()[:24],  # An erased turn leaves no trace here.
            day=str(today(self.settings.time_zone)),
            chat=str(chat),
            person=person.id,
            name=person.name,
            cost=astuple(so_far),
            lifetime=ms(self.settings.usage_days * 86_400),
        )

    async def of_account(self, account: str, day: date) -> Cost:
        return await self._total(day, account)

    async def of_person(self, account: str, person: str, day: date) -> Cost:
        return await self._total(day, f"{account} {person}")

    async def rows(self, days: Sequence[date]) -> AsyncIterator[UsageRow]:
        for day in days:
            start = 0
            while page := await self.link.script(
                "read_usage", day=str(day), start=start, count=ROWS_AT_ONCE
            ):
                for each in map(named, page):
                    chat, _, person = each.row.partition(" ")
                    yield UsageRow(day, chat, Person(person, each.name), _cost(each.cost))
                start += len(page)

    async def forget(self, is_meant: Callable[[UsageRow], bool]) -> None:
        """Erases these rows. What they cost stays in their account's sums, with no name on it."""
        for row in [row async for row in self.rows(await self.stored_days()) if is_meant(row)]:
            await self.erase_row(row.day, row.chat, row.person.id)

    async def forget_account(self, account: str) -> None:
        """Erases an account's rows and its sums."""
        command, key = self.link.command, self.link.key
        for day in await self.days_of(account):
            ledger = key("usage", str(day))
            for row in [row async for row in self.rows([day]) if row.account == account]:
                own, spender = f"{account} {row.person.id}", f"{row.chat} {row.person.id}"
                await command("HDEL", ledger, own, f"#name {own}", spender)
                await command("ZREM", key("spenders", str(day)), spender)
            await command("HDEL", ledger, account)  # It goes last, so that a repeat finds the day.

    async def stored_days(self) -> list[date]:
        """Every day that the ledger has, whatever this process's `usage_days` and zone are."""
        days = last_days(MOST_DAYS, "Pacific/Kiritimati")  # A day begins there first.
        found = await asyncio.gather(
            *(self.link.command("EXISTS", self.link.key("usage", str(day))) for day in days)
        )
        return list(compress(days, found))

    async def days_of(self, account: str) -> list[date]:
        """The days on which an account has used anything."""
        days = await self.stored_days()
        costs = await asyncio.gather(*(self.of_account(account, day) for day in days))
        return [day for day, cost in zip(days, costs, strict=True) if cost != Cost()]

    async def erase_row(self, day: date, chat: str, person: str) -> None:
        await self.link.script("erase_usage", day=str(day), chat=chat, person=person)

    async def _total(self, day: date, field: str) -> Cost:
        return _cost(await self.link.command("HGET", self.link.key("usage", str(day)), field))


def _cost(stored: str | None) -> Cost:
    return Cost(*map(int, (stored or "").split()))
