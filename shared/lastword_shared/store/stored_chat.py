"""Reads all that one chat has stored, a little at a time, to tell whose it is."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from lastword_shared import codec
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.history import people_in, people_of
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.passages import Passage
from lastword_shared.protocol.prompts import Decision, Prompt
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store.link import Link, as_dict
from lastword_shared.store.records import turn_of_copy
from lastword_shared.store.shards import Shards

IDS_AT_ONCE = 1000
TURNS_AT_ONCE = 4
"""Each comes whole, and may be large."""


class StoredTurn(NamedTuple):
    record: TurnRecord
    fields: dict[str, str]

    @property
    def decisions(self) -> dict[str, list[tuple[Prompt, Decision]]]:
        """The prompts of earlier turns that it holds, with their decisions, by field."""
        names = self.fields.keys() & {"decided", "carried"}
        return {n: codec.load(list[tuple[Prompt, Decision]], self.fields[n]) for n in names}


class Copy(NamedTuple):
    """The turn that shows a prompt in an approvers' chat."""

    chat: str
    turn: str


def copies_of(turn: TurnRecord) -> list[Copy]:
    return [Copy(prompt.ask_in, turn_of_copy(prompt)) for prompt in turn.prompts if prompt.ask_in]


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
        fields = as_dict(await self.link.command("HGETALL", self.link.key("turn", turn)))
        return StoredTurn(record, fields) if (record := TurnRecord.of(turn, fields)) else None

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

    async def history(self) -> dict[str, list[Message]]:
        """The messages of each entry, by its stored text."""
        key, read = self.key("history"), self.link.command
        # Entries leave at the front, so this counts from the back.
        entries = [await read("LINDEX", key, -n - 1) for n in range(await read("LLEN", key) + 1)]
        return {entry: codec.load(list[Message], entry) for entry in entries if entry}

    async def overheard(self) -> dict[str, Passage]:
        """Each passage that `group_context` keeps, by its stored text."""
        entries = await self.link.command("ZRANGE", self.key("overheard"), 0, -1)
        return {entry: codec.load(Passage, entry) for entry in entries}

    async def hosted_authors(self) -> set[str]:
        ids = await self.link.command("ZRANGE", self.key("hosted_order"), 0, -1)
        fields = [f"{entry}:author" for entry in ids]
        authors = await self.link.command("HMGET", self.key("hosted"), *fields) if ids else ()
        return {author for author in authors if author and not author.startswith("for ")}

    async def add_to_index(self, known_askers: set[str]) -> None:
        """Lists the chat under everyone in it, as a release that had no index did not."""
        hosted, account = await self.hosted_authors(), self.address.account
        askers, others, places = known_askers | hosted, set(), {"direct"} if hosted else set()
        async for turn, _ in self.turns():
            askers.add(turn.sender)
            others |= {
                *people_in(turn.message),
                *(decider_of(p, self.name)[1] for p in turn.prompts if not p.ask_in),
            }
            places |= {turn.message.place.kind} if turn.message.place else set()
            for copy in copies_of(turn) if turn.sender else ():
                about = f"{account}:{turn.sender}"
                link = self.shards.of_chat(copy.chat)
                await link.script("note_people", chat=copy.chat, turn=copy.turn, about=about)
        others |= {each for entry in (await self.history()).values() for each in people_of(entry)}
        others |= {passage.author.id for passage in (await self.overheard()).values()}
        is_direct = places == {"direct"}
        for role, people in (("askers", sorted(askers)), ("others", sorted(others))):
            for start in range(0, len(people), IDS_AT_ONCE):
                some = {role: people[start : start + IDS_AT_ONCE], "is_direct": is_direct}
                await self.link.script(
                    "note_people", alone=False, past_limit=True, chat=self.name, **some
                )
