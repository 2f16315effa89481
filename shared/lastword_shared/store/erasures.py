"""The marks that erasing leaves, which stop what was under way from writing the same again.

A mark is a checksum of a name, and a time. Scripts read it with `erased_at` in lib.lua.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from lastword_shared.protocol.address import Address
from lastword_shared.store.link import Link, ms
from lastword_shared.store.shards import Shards

MARK_SECONDS = 30 * 86_400
"""A mark outlasts any pass. It lasts for `retention_seconds` if that is longer."""


@dataclass(frozen=True)
class Erasures:
    shards: Shards

    async def mark_account(self, account: str) -> None:
        await _mark(self.shards, account)

    async def mark_person(self, account: str, person: str) -> None:
        await _mark(self.shards, f"{account}\t{person}")

    async def mark_chat(self, chat: Address) -> None:
        """The first shard has the usage, so it is told too."""
        await _mark({self.shards.of_chat(chat), self.shards.home}, str(chat))

    async def of_people(self, chat: Address | str, people: Collection[str]) -> dict[str, float]:
        """When each of these people was last erased, in Unix seconds. The others are left out."""
        if not people:
            return {}
        link = self.shards.of_chat(chat)
        times = await link.script("read_erasures", chat=str(chat), people=list(people))
        return {person: int(at) / 1000 for person, at in zip(people, times, strict=True) if at}


async def _mark(links: Iterable[Link], name: str) -> None:
    async def mark(link: Link) -> None:
        async with link.confirming():
            await link.script("mark_erased", name=name, lifetime=ms(MARK_SECONDS))

    await asyncio.gather(*map(mark, links))
