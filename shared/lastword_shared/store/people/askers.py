"""Who has asked in which chat, so that a complaint from a person leads to their turns.

accept.lua writes this list. Each shard lists its own chats, for as long as turns are retained.
"""

import asyncio
import unicodedata
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Self

from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import ignores_case
from lastword_shared.redis.link import Link
from lastword_shared.redis.shards import Shards
from lastword_shared.store.lists.paging import BATCH, Listing, ListQuery, Position, SortedList
from lastword_shared.store.turns.attempts import Turns

SEARCH_CHARACTERS = 200
CHATS_AT_ONCE = 200


class PersonSearch:
    """Matches a person by their id, by `account:id`, or by words from their name."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted.strip()
        if not 0 < len(self._wanted) <= SEARCH_CHARACTERS:
            raise InvalidInput(
                f"give a person's id or words from their name, up to {SEARCH_CHARACTERS} characters"
            )
        self._words = _folded(self._wanted).split() or [self._wanted]

    def matches(self, account: str, person: str, name: str) -> bool:
        name = _folded(name)
        ids = person, f"{account}:{person}"
        has_the_id = self._wanted in ids or (ignores_case(person) and self._wanted.lower() in ids)
        return has_the_id or all(word in name for word in self._words)


@dataclass(frozen=True, slots=True)
class AskerEntry:
    """One person in one chat, under one name."""

    chat: str
    id: str
    name: str
    asked_at: float

    @classmethod
    def of(cls, stored: Position) -> Self:
        chat, sender, name = stored.id.split("\t", 2)
        return cls(chat, sender, name, stored.score / 1000)

    @property
    def account(self) -> str:
        return self.chat.partition(":")[0]

    @property
    def person(self) -> str:
        """An id means one person only within its account."""
        return f"{self.account}:{self.id}"

    @property
    def member(self) -> str:
        return f"{self.chat}\t{self.id}\t{self.name}"

    @property
    def position(self) -> Position:
        return Position(self.asked_at, f"{self.chat}\t{self.id}")


@dataclass(frozen=True)
class Askers:
    shards: Shards

    async def list_chats(self, wanted: str | None, query: ListQuery) -> Listing[AskerEntry]:
        """Where everyone has asked, or whoever a `PersonSearch` finds. The latest comes first."""
        if wanted is None:
            pages = await self.shards.ask_all(partial(self._read_latest, query=query))
            found = list(chain.from_iterable(pages))
        else:
            found = await self._find(PersonSearch(wanted), query.accounts)
        return query.cut("chats", found, lambda asker: asker.position, is_descending=True)

    async def list_turns(
        self, wanted: str, query: ListQuery, chat: str | None = None
    ) -> Listing[str]:
        """The turns that those people asked, in one chat or in any. The latest comes first."""
        after, found = Position.read(query.after, "turns"), list[Position]()
        askers = await self._find(PersonSearch(wanted), query.accounts)
        askers = [asker for asker in askers if chat in (None, asker.chat)]
        for start in range(0, len(askers), CHATS_AT_ONCE):
            # Once the page is full, only a chat with a later turn can change it.
            span = (
                found[-1].score if len(found) > query.limit else 0,
                after.score if after else "+inf",
            )
            some = askers[start : start + CHATS_AT_ONCE]
            counts = await asyncio.gather(*(self._count_turns(asker, span) for asker in some))
            for asker in compress(some, counts):
                found += await self._turns_of(asker.chat, asker.id, after, query.limit + 1)
            found = sorted(found, reverse=True)[: query.limit + 1]
        page = query.cut("turns", found, lambda turn: turn, is_descending=True)
        return Listing([turn.id for turn in page.rows], page.next)

    async def name_in(self, chat: str, person: str) -> str:
        """The name under which someone last asked in a chat, if that turn is still stored."""
        for latest in await self._turns_of(chat, person, None, 1):
            with suppress(ValueError):  # A damaged message must not keep a list from its reader.
                turn = await Turns(self.shards).get(latest.id)
                return turn.message.sender.name if turn else ""
        return ""

    async def forget(self, account: str, person: str) -> None:
        await self.shards.ask_all(
            lambda link: self._remove(link, lambda asker: asker.person == f"{account}:{person}")
        )

    async def forget_chats(self, link: Link, chats: Collection[str]) -> None:
        await self._remove(link, lambda asker: asker.chat in chats)

    async def list_askers(self, link: Link) -> dict[str, set[str]]:
        """The ids of those who have asked lately in each of a shard's chats."""
        askers: dict[str, set[str]] = {}
        async for asker in self._scan(link):
            askers.setdefault(asker.chat, set()).add(asker.id)
        return askers

    async def drop_expired(self) -> None:
        await self.shards.ask_reachable(lambda link: link.script("expire_people"))

    async def _scan(
        self, link: Link, accounts: Collection[str] | None = None
    ) -> AsyncIterator[AskerEntry]:
        """It goes forward in time, so someone who asks meanwhile is met later and never missed."""
        async for batch in SortedList(self.shards, "people").scan(link, accounts):
            for stored in batch:
                yield AskerEntry.of(stored)

    async def _read_latest(self, link: Link, query: ListQuery) -> list[AskerEntry]:
        """Enough of a shard for the page. It reads from the top, to know each one's latest name."""
        after, met, found = Position.read(query.after, "chats"), set(), []
        people = SortedList(self.shards, "people", is_descending=True)
        async for batch in people.scan(
            link, query.accounts, at_once=BATCH if after else query.limit + 1
        ):
            for asker in map(AskerEntry.of, batch):
                if asker.position.id not in met and (not after or asker.position < after):
                    found.append(asker)
                met.add(asker.position.id)
            if len(found) > query.limit:
                break
        return found

    async def _find(
        self, search: PersonSearch, accounts: Collection[str] | None
    ) -> list[AskerEntry]:
        """Each chat of those people, the latest first."""

        async def select(fits: Callable[[AskerEntry], bool]) -> list[AskerEntry]:
            async def select_in(link: Link) -> list[AskerEntry]:
                return [asker async for asker in self._scan(link, accounts) if fits(asker)]

            return list(chain.from_iterable(await self.shards.ask_all(select_in)))

        # The second look finds the chats in which the same people had another name.
        people = {a.person for a in await select(lambda a: search.matches(a.account, a.id, a.name))}
        return _latest(await select(lambda asker: asker.person in people)) if people else []

    async def _count_turns(self, asker: AskerEntry, span: tuple[object, object]) -> int:
        link = self.shards.of_chat(asker.chat)
        return int(await link.command("ZCOUNT", link.key("turns", asker.chat), *span))

    async def _turns_of(
        self, chat: str, person: str, after: Position | None, count: int
    ) -> list[Position]:
        turns = SortedList(self.shards, "turns", chat, is_descending=True, sender=person)
        return await turns.read_first(self.shards.of_chat(chat), count, after=after)

    async def _remove(self, link: Link, fits: Callable[[AskerEntry], bool]) -> None:
        members = [asker.member async for asker in self._scan(link) if fits(asker)]
        for start in range(0, len(members), BATCH):
            await link.command("ZREM", link.key("people"), *members[start : start + BATCH])


def _latest(askers: Iterable[AskerEntry]) -> list[AskerEntry]:
    """Keeps each person once for each chat, under their latest name."""
    latest: dict[tuple[str, str], AskerEntry] = {}
    for asker in sorted(askers, key=lambda asker: asker.asked_at, reverse=True):
        latest.setdefault((asker.chat, asker.id), asker)
    return list(latest.values())


def _folded(text: str) -> str:
    """Whoever is on call types a name without its capitals and accents."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
