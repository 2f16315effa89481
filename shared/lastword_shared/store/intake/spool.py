"""The spool: platforms' payloads that have been confirmed, and are not turns yet.

A chat's payloads lie in its shard, in the order of their arrival. While that shard is away they lie
in another, which is called their fallback, until they can be moved home.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Self

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards

PAYLOAD_BYTES = 250_000
SHARES = (
    {"of": "person", "count": 250, "bytes": 1_000_000},
    {"of": "chat", "count": 500, "bytes": 2_000_000},
    {"of": "account", "count": 2000, "bytes": 8_000_000},
)
"""The most that may wait in one shard."""
SILENCE_SECONDS = 1
"""A shard that has not taken a payload in this time is passed over for the next."""

SpoolVerdict = Literal["stored", "person", "chat", "account"]
"""Either it is stored, or this names whose share is used up."""


@dataclass(frozen=True, slots=True)
class SpoolEntry:
    chat: Address
    id: str
    """It is hexadecimal, and the same for the same payload."""
    heard_at: float
    people: Sequence[str]
    """The ids of its sender, and then of those whom it quotes."""
    payload: str = field(repr=False)
    """It is empty if it has expired, or if someone whom it quotes has been erased."""
    row: str = ""
    """Its row in the list of its shard, once it is stored. See includes/spool.lua."""

    @classmethod
    def from_row(cls, row: str, payload: str) -> Self:
        chat, _, entry_id, _, heard_at, *people = row.split("\t")
        return cls(Address.parse(chat), entry_id, float(heard_at), people, payload, row)


@dataclass(frozen=True)
class Spool:
    shards: Shards

    async def has_any(self, chat: Address) -> bool:
        link = self.shards.of_chat(chat)
        return bool(await link.command("EXISTS", link.key("spool", str(chat))))

    async def find_fallbacks(self, chat: Address) -> list[Link]:
        """The other shards that hold payloads of the chat, among those that can be reached."""
        if len(self.shards) == 1:
            return []
        found = await self.shards.ask_reachable(
            lambda link: link.command("EXISTS", link.key("spool", str(chat)))
        )
        return [link for link in found if found[link] and link is not self.shards.of_chat(chat)]

    async def add(
        self, entry: SpoolEntry, fallback: Link | None = None
    ) -> tuple[SpoolVerdict, Link]:
        """Returns the shard that answered. The chat's `fallback`, if it has one, is asked first."""
        home = self.shards.of_chat(entry.chat)
        *links, last = dict.fromkeys([fallback or home, home, *self.shards.primaries, *self.shards])
        silent = set()
        for link in links:
            if link.server not in silent:
                try:
                    async with asyncio.timeout(SILENCE_SECONDS):
                        return await _add(link, entry), link
                except TimeoutError:
                    silent.add(link.server)
                except Unavailable:
                    pass
        link = home if last.server in silent else last
        return await _add(link, entry), link

    async def move_home(self, chat: Address, fallback: Link) -> None:
        home, done = self.shards.of_chat(chat), None
        while found := await fallback.script("spool_next", chat=str(chat), done=done):
            entry = SpoolEntry.from_row(**vars(named(found)))
            done = entry.row
            await _add(home, entry, arrival=int(done.split("\t")[1]))

    async def take_next(
        self, chat: Address, token: str, done: SpoolEntry | None
    ) -> SpoolEntry | None:
        """Removes `done`, and returns the chat's first entry under a lease for `token`.

        There is none if the spool is empty, or if another token holds the lease.
        """
        link = self.shards.of_chat(chat)
        found = await link.script("spool_next", chat=str(chat), token=token, done=done and done.row)
        return SpoolEntry.from_row(**vars(named(found))) if found else None

    async def renew(self, chat: Address, token: str, *, ends: bool = False) -> None:
        """A lease that cannot be renewed or ended lapses, and then a repeat is harmless."""
        with suppress(Unavailable):
            await self.shards.of_chat(chat).script(
                "spool_lease", chat=str(chat), token=token, ends=ends
            )

    async def abandoned(self) -> dict[Link, list[Address]]:
        """For each shard that answers, the chats whose entries there nobody works through."""

        async def sweep(link: Link) -> list[str]:
            start, chats = "", []
            while True:
                page = named(await link.script("spool_sweep", start=start))
                chats += page.abandoned
                if not (start := page.next_start):
                    return chats

        found = await self.shards.ask_reachable(sweep)
        return {link: list(map(Address.parse, chats)) for link, chats in found.items()}

    async def erase_person(self, account: str, person: str) -> None:
        await self._erase([f"{account}:"], _as_field(person))

    async def erase_chat(self, chat: Address) -> None:
        await self._erase([f"{chat}\t", f"{chat}:"])

    async def erase_account(self, account: str) -> None:
        await self._erase([f"{account}:"])

    async def _erase(self, prefixes: list[str], person: str | None = None) -> None:
        await self.shards.ask_all(
            lambda link: link.script("spool_erase", prefixes=prefixes, person=person)
        )


async def _add(link: Link, entry: SpoolEntry, arrival: int | None = None) -> SpoolVerdict:
    verdict: SpoolVerdict = await link.admit(
        "spool_add",
        entry.payload,
        chat=str(entry.chat),
        id=entry.id,
        heard_at=str(entry.heard_at),
        age=ms(clock.now() - entry.heard_at),
        people=[_as_field(person) for person in entry.people],
        shares=SHARES,
        arrival=arrival,
    )
    return verdict


def _as_field(person: str) -> str:
    return person.replace("\t", " ")[:255]
