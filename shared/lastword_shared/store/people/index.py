"""Finds what an erasure must reach: the chats that hold a person, and what each chat stores.

Each shard indexes its own chats, and `note_person` in Lua adds to that. Shedding leaves the index
alone. A member is an account, a person and a chat, joined by tabs, so one range has a person's.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.model.request import Passage
from lastword_shared.model.turn import TurnRecord, turn_of_copy
from lastword_shared.redis.keys import OF_A_CHAT
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.shards import Shards
from lastword_shared.store.turns.attempts import record_in

PAGE = 500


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
        await link.command("ZREM", link.key("person_index"), f"{account}\t{person}\t{chat}")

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
    key, after, end = link.key("person_index"), start, f"({start[:-1]}\n"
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
        """The oldest comes first, and those that wait for their time last."""
        ids: list[str] = []
        read = self.link.command
        upcoming = await read("ZRANGE", self.key("upcoming"), 0, -1)  # One may start meanwhile.
        while page := await read("ZRANGE", self.key("turns"), len(ids), len(ids) + IDS_AT_ONCE):
            ids += page
        ids = list(dict.fromkeys([*ids, *upcoming]))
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
