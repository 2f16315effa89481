"""Who has asked in which chat, so that a complaint from a person leads to their turns.

accept.lua writes the index. Each shard lists its own chats, for as long as turns are retained.

The index by person: the chats that hold someone's words, name or files. Each shard lists its own
chats, and `note_person` in Lua adds to that. Shedding leaves the index alone. A member is an
account, a person and a chat, joined by tabs, so one range has a person's.
"""

import asyncio
import unicodedata
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from lastword_shared import codec
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.model.request import Passage
from lastword_shared.model.turn import TurnRecord, turn_of_copy
from lastword_shared.redis.keys import OF_A_CHAT
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.shards import Shards
from lastword_shared.store.turns.attempts import record_in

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


_KINDS = [pattern.rpartition(":")[2] for pattern in OF_A_CHAT.values()]


@dataclass(frozen=True)
class PersonIndex:
    shards: Shards

    async def find(self, account: str, person: str | None = None) -> set[tuple[str, str]]:
        """Each person with each of their chats: for one person, or for all of an account's."""
        start = f"{account}\t" if person is None else f"{account}\t{person}\t"
        members = [member for link in self.shards async for member in _members(link, start)]
        pairs = (member.partition("\t")[2].rpartition("\t") for member in members)
        return {(who, chat) for who, _, chat in pairs if chat and person in (None, who)}

    async def add(self, account: str, person: str, chat: str) -> None:
        link = self.shards.of_chat(chat)
        await link.script("note_people", chat=chat, account=account, others=[person])

    async def remove(self, account: str, person: str, chat: str) -> None:
        link = self.shards.of_chat(chat)
        await link.command("ZREM", link.key("traces"), f"{account}\t{person}\t{chat}")

    async def prune_page(self, link: Link, after: str, until: str = "+") -> str:
        """Takes some chats off that have expired. Returns where to go on, or nothing at the end."""
        page = {"from": f"({after}", "to": until, "kinds": _KINDS}
        return str(await link.script("prune_index", alone=False, past_limit=True, **page) or "")

    async def prune_account(self, link: Link, account: str) -> None:
        after = account
        while after := await self.prune_page(link, after, f"({account}\n"):
            pass


async def scan_chats(link: Link, start: str) -> list[str]:
    """The chats of a shard that have any key, and whose names start so. No name has a wildcard."""
    head = link.key("state", "*").partition("*")[0]
    keys = {key async for page in link.scan(f"{head}{start}*") for key in page}
    return sorted({key.removeprefix(head).rpartition(":")[0] for key in keys})


async def _members(link: Link, start: str) -> AsyncIterator[str]:
    """Those that begin with `start`, whose last character is a tab."""
    key, after, end = link.key("traces"), start, f"({start[:-1]}\n"
    while page := await link.command("ZRANGE", key, f"({after}", end, "BYLEX", "LIMIT", 0, PAGE):
        for member in page:
            yield member
        after = page[-1]


IDS_AT_ONCE = 1000
TURNS_AT_ONCE = 4
"""Each comes whole, and may be large."""


class StoredTurn(NamedTuple):
    record: TurnRecord
    fields: dict[str, str]

    @property
    def decisions(self) -> dict[str, list[tuple[Prompt, Decision]]]:
        """The prompts of earlier turns that it holds, with their decisions, by field."""
        both = {"decided": self.record.prompting.decided, "carried": self.record.prompting.carried}
        return {name: list(decided) for name, decided in both.items() if decided}


class PromptCopy(NamedTuple):
    """The turn that shows a prompt in an approvers' chat."""

    chat: str
    turn: str


def copies_of(turn: TurnRecord) -> list[PromptCopy]:
    return [
        PromptCopy(prompt.ask_in, turn_of_copy(prompt)) for prompt in turn.prompts if prompt.ask_in
    ]


def decider_of(prompt: Prompt, chat: str) -> tuple[str, str]:
    """The account and the id of whoever decided. A prompt is decided where it is asked."""
    account = (prompt.ask_in or chat).partition(":")[0]
    return account, prompt.decision.by.id if prompt.decision else ""


@dataclass(frozen=True)
class StoredChat:
    shards: Shards
    name: str

    @property
    def link(self) -> Link:
        return self.shards.of_chat(self.name)

    @property
    def address(self) -> Address:
        return Address.parse(self.name)

    def key(self, kind: str) -> str:
        return self.link.key(kind, self.name)

    async def only_person(self) -> str | None:
        """Whose chat it is alone. It is empty for a shared one, and None if nobody has asked."""
        person: str | None = await self.link.command("HGET", self.key("state"), "only_person")
        return person

    async def turn(self, turn: str) -> StoredTurn | None:
        self.shards.remember(turn, self.link)
        reply = named(await self.link.script("read_turn", turn=turn))
        record = record_in(turn, reply)
        return StoredTurn(record, as_dict(reply.turn)) if record else None

    async def turns(self) -> AsyncIterator[StoredTurn]:
        """The oldest comes first."""
        ids: list[str] = []
        read = self.link.command
        while page := await read("ZRANGE", self.key("turns"), len(ids), len(ids) + IDS_AT_ONCE):
            ids += page
        for start in range(0, len(ids), TURNS_AT_ONCE):
            for turn in await asyncio.gather(*map(self.turn, ids[start : start + TURNS_AT_ONCE])):
                if turn:
                    yield turn

    async def history(self) -> dict[str, list[ModelMessage]]:
        """The messages of each entry, by its stored text."""
        key, read = self.key("history"), self.link.command
        # Entries leave at the front, so this counts from the back.
        entries = [await read("LINDEX", key, -n - 1) for n in range(await read("LLEN", key) + 1)]
        return {entry: codec.load(list[ModelMessage], entry) for entry in entries if entry}

    async def overheard(self) -> dict[str, Passage]:
        """Each passage that `group_context` keeps, by its stored text."""
        entries = await self.link.command("ZRANGE", self.key("overheard"), 0, -1)
        return {entry: codec.load(Passage, entry) for entry in entries}
