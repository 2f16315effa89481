"""Finds and erases what one chat has stored of one person."""

import asyncio
from dataclasses import dataclass, field, replace

from lastword_shared import codec
from lastword_shared.protocol.history import people_in
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.passages import Passage, StoredMessage
from lastword_shared.protocol.wording import word_plainly
from lastword_shared.store.link import Link
from lastword_shared.store.shards import Shards

IDS_AT_ONCE = 1000
MESSAGES_AT_ONCE = 8


async def chats_on(shards: Shards, account: str) -> list[str]:
    """Every chat of an account that may hold someone's words."""
    chats = set()
    for link in shards:
        head = link.key("turns", "*").partition("*")[0]
        async for keys in link.scan(f"{head}{account}:*"):
            chats |= {key.removeprefix(head).rpartition(":")[0] for key in keys}
    return sorted(chats)


@dataclass
class Found:
    own_turns: list[str] = field(default_factory=list)
    quoting_turns: list[str] = field(default_factory=list)
    """Other people's questions that quote the person."""
    wrote_directly: bool = False
    has_other_askers: bool = False


@dataclass(frozen=True)
class Traces:
    link: Link
    chat: str
    person: str

    async def find_turns(self) -> Found:
        found, turns = Found(), await self._turns()
        for start in range(0, len(turns), MESSAGES_AT_ONCE):
            some = turns[start : start + MESSAGES_AT_ONCE]
            questions = await asyncio.gather(*map(self._question, some))
            for turn, (sender, stored) in zip(some, questions, strict=True):
                message = codec.load(StoredMessage, stored) if stored else StoredMessage((), 0)
                if sender == self.person:
                    found.own_turns.append(turn)
                    found.wrote_directly |= bool(message.place and message.place.kind == "direct")
                elif sender:
                    found.has_other_askers = True
                    if self.person in people_in(message):
                        found.quoting_turns.append(turn)
        return found

    async def erase_turn(self, turn: str) -> bool:
        """False if it is still open."""
        return bool(await self.link.script("erase_turn", chat=self.chat, turn=turn))

    async def unquote(self, turn: str) -> None:
        while stored := (await self._question(turn))[1]:
            message = codec.load(StoredMessage, stored)
            kept = tuple(each for each in message.passages if each.author.id != self.person)
            message = replace(message, passages=kept)
            texts = stored, codec.dump(message), word_plainly(message, {})
            if await self.link.script("unquote", *texts, turn=turn):
                return

    async def erase_history(self, *, also_unmarked: bool) -> int:
        """An exchange goes whole, since the answer may repeat what the person wrote.

        One that does not say whose words it holds goes too if `also_unmarked`.
        """
        key, command, erased = self.link.key("history", self.chat), self.link.command, 0
        entries = [await command("LINDEX", key, n) for n in range(await command("LLEN", key))]
        for entry in filter(None, entries):
            people = {each for m in codec.load(list[Message], entry) for each in m.people}
            if self.person in people or (also_unmarked and not people):
                erased += await command("LREM", key, 1, entry)
        return erased

    async def erase_talk(self) -> int:
        """Erases what `group_context` keeps, and the note of when the person last asked."""
        key, command = self.link.key("overheard", self.chat), self.link.command
        erased = await command("ZREM", self.link.key("seen", self.chat), f"asker:{self.person}")
        for entry in await command("ZRANGE", key, 0, -1):
            if codec.load(Passage, entry).author.id == self.person:
                erased += await command("ZREM", key, entry)
        return int(erased)

    async def _turns(self) -> list[str]:
        key = self.link.key("turns", self.chat)
        turns: list[str] = []
        while page := await self.link.command("ZRANGE", key, len(turns), len(turns) + IDS_AT_ONCE):
            turns += page
        return turns

    async def _question(self, turn: str) -> tuple[str | None, str | None]:
        sender, stored = await self.link.command(
            "HMGET", self.link.key("turn", turn), "sender", "message"
        )
        return sender, stored
