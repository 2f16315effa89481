"""Who has asked in which chat, so that a complaint from a person leads to their turns.

accept.lua writes this list. Each shard lists its own chats, for as long as turns are retained.
"""

import unicodedata
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import chain

from lastword_shared.errors import InvalidInput
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.shards import Shards

SEARCH_CHARACTERS = 200
PAGE = 500


@dataclass(frozen=True, slots=True)
class AskerEntry:
    """One person in one chat, under one name."""

    chat: str
    id: str
    name: str
    asked_at: float

    @property
    def person(self) -> str:
        """An id means one person only within its account."""
        return f"{self.chat.partition(':')[0]}:{self.id}"

    @property
    def member(self) -> str:
        return f"{self.chat}\t{self.id}\t{self.name}"


@dataclass(frozen=True)
class Askers:
    shards: Shards

    async def list_latest(self, count: int) -> list[AskerEntry]:
        """Returns the latest first."""
        pages = await self.shards.ask_all(lambda link: link.script("list_people", latest=count))
        return _latest(chain.from_iterable(map(_askers, pages)), count)

    async def find(self, wanted: str, count: int) -> list[AskerEntry]:
        """The chats of whoever has this id, or has had these words in a name. The latest first."""
        wanted = wanted.strip()
        if not 0 < len(wanted) <= SEARCH_CHARACTERS:
            raise InvalidInput(
                f"give a person's id or words from their name, up to {SEARCH_CHARACTERS} characters"
            )
        words = _folded(wanted).split() or [wanted]

        def fits(asker: AskerEntry) -> bool:
            name = _folded(asker.name)
            return wanted in (asker.id, asker.person) or all(word in name for word in words)

        # The second look finds the chats in which the same people had another name.
        people = {asker.person for asker in await self._select(fits)}
        return _latest(await self._select(lambda a: a.person in people), count) if people else []

    async def find_turns(self, wanted: str, count: int, chat: str | None = None) -> list[str]:
        """The latest turns that those people asked, in one chat or in any. The oldest first."""
        found: list[tuple[float, str]] = []
        for asker in await self.find(wanted, count if chat is None else 2**31):
            if chat in (None, asker.chat):
                since = found[0][0] if len(found) == count else 0
                found = sorted({*found, *await self._turns_of(asker, count, since)})[-count:]
        return [turn for _, turn in found]

    async def forget(self, account: str, person: str) -> None:
        await self.shards.ask_all(
            lambda link: _remove(link, lambda asker: asker.person == f"{account}:{person}")
        )

    async def forget_chats(self, link: Link, chats: Collection[str]) -> None:
        await _remove(link, lambda asker: asker.chat in chats)

    async def list_askers(self, link: Link) -> dict[str, set[str]]:
        """The ids of those who have asked lately in each of a shard's chats."""
        askers: dict[str, set[str]] = {}
        async for page in _pages(link):
            for asker in page:
                askers.setdefault(asker.chat, set()).add(asker.id)
        return askers

    async def drop_expired(self) -> None:
        await self.shards.ask_reachable(lambda link: link.script("expire_people"))

    async def _select(self, fits: Callable[[AskerEntry], bool]) -> list[AskerEntry]:
        async def select(link: Link) -> list[AskerEntry]:
            return [asker async for page in _pages(link) for asker in page if fits(asker)]

        return list(chain.from_iterable(await self.shards.ask_all(select)))

    async def _turns_of(
        self, asker: AskerEntry, count: int, since: float
    ) -> list[tuple[float, str]]:
        link = self.shards.of_chat(asker.chat)
        found: list[tuple[float, str]] = []
        offset, has_more = 0, True
        while has_more and len(found) < count:
            reply = await link.script(
                "list_turns_of",
                chat=asker.chat,
                sender=asker.id,
                since=since,
                skip=offset,
                page=PAGE,
            )
            page = named(reply)
            for each in map(named, page.turns):
                self.shards.remember(each.turn, link)
                found.append((float(each.accepted_at), each.turn))
            offset, has_more = offset + PAGE, page.has_more
        return found


async def _pages(link: Link) -> AsyncIterator[list[AskerEntry]]:
    """It goes forward in time, so someone who asks meanwhile is met later and never passed over."""
    since, ties = 0, 0
    while page := _askers(await link.script("list_people", since=since, skip=ties, page=PAGE)):
        yield page
        if len(page) < PAGE:
            return
        last = round(page[-1].asked_at * 1000)
        ties = (ties if last == since else 0) + sum(a.asked_at == page[-1].asked_at for a in page)
        since = last


async def _remove(link: Link, fits: Callable[[AskerEntry], bool]) -> None:
    members = [asker.member async for page in _pages(link) for asker in page if fits(asker)]
    for start in range(0, len(members), PAGE):
        await link.command("ZREM", link.key("people"), *members[start : start + PAGE])


def _askers(reply: list[str]) -> list[AskerEntry]:
    entries = zip((member.split("\t", 2) for member in reply[::2]), reply[1::2], strict=True)
    return [
        AskerEntry(chat, sender, name, float(at) / 1000) for (chat, sender, name), at in entries
    ]


def _latest(askers: Iterable[AskerEntry], count: int) -> list[AskerEntry]:
    """Keeps each person once for each chat, under their latest name."""
    latest: dict[tuple[str, str], AskerEntry] = {}
    for asker in sorted(askers, key=lambda asker: asker.asked_at, reverse=True):
        latest.setdefault((asker.chat, asker.id), asker)
    return list(latest.values())[:count]


def _folded(text: str) -> str:
    """Whoever is on call types a name without its capitals and accents."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
