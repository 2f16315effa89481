"""The marks that erasing leaves, which stop what was under way from writing the same again.

A mark is a checksum of a name, and a time. Scripts read it with includes/erasure_marks.lua.
"""

import asyncio
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lastword_shared import clock
from lastword_shared.model.address import Address
from lastword_shared.model.request import Passage, StoredMessage
from lastword_shared.redis.link import Link
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards

MARK_SECONDS = 30 * 86_400
"""A mark outlasts any pass. It lasts for `retention_seconds` if that is longer."""


class HeardAt(NamedTuple):
    """How early a message was under way. Either fact can show that an erasure came after that."""

    at: float
    """By this process's clock. It covers a wait in a queue, but is a round trip inexact."""
    known_erasure: int
    """When its sender or its chat had last been erased, as ingress found on taking it up."""


@dataclass(frozen=True, slots=True)
class Arrival:
    """A message on its way into Redis, by which a script tells whether it was erased."""

    chat: Address
    message: StoredMessage
    heard: HeardAt | None = None

    @property
    def quoted(self) -> dict[str, float]:
        """Those whom it quotes, each with the time of their earliest words in it."""
        passages = sorted(self.message.passages, key=lambda passage: -passage.sent_at)
        return {
            p.author.id: p.sent_at
            for p in passages
            if p.kind != "own" and p.author.id and not p.by_bot
        }

    def as_argument(self) -> dict[str, object]:
        """It gives an age and not a time, since the clock of Redis may differ from this one."""
        quoted = {person: math.floor(at * 1000) for person, at in self.quoted.items()}
        answers = [answer_name(self.chat, p.id) for p in self.message.passages if p.by_bot]
        argument: dict[str, object] = {
            "sender": self.message.sender.id,
            "quoted": quoted,
            "answers": answers,
        }
        if not self.heard:
            return argument
        age = round((clock.now() - self.heard.at) * 1000)
        return {**argument, "age": age, "known_erasure": self.heard.known_erasure}


@dataclass(frozen=True)
class ErasureMarks:
    shards: Shards

    async def mark_account(self, account: str) -> None:
        await _mark(self.shards, account)

    async def mark_person(self, account: str, person: str) -> None:
        await _mark(self.shards, f"{account}\t{person}")

    async def mark_chat(self, chat: Address) -> None:
        """The first shard has its usage, and any other may have its approvers' chat."""
        await _mark({self.shards.of_chat(chat), self.shards.home}, str(chat))
        if len(self.shards) > 1:
            await self.shards.ask_reachable(lambda link: _mark([link], str(chat)))

    async def mark_answers(self, chat: Address, messages: Iterable[str]) -> None:
        """Marks the bot's messages to someone who is erased, which others may yet reply to."""
        for message in messages:
            await _mark(
                [self.shards.of_chat(chat)], f"{chat.account}\t{answer_name(chat, message)}"
            )

    async def without_the_erased(self, chat: Address, message: StoredMessage) -> StoredMessage:
        """A platform keeps what lastword has erased, so a reply or a thread would bring it back."""
        erased = await self.of_people(chat, Arrival(chat, message).quoted)
        answers = await self.of_answers(chat, message)

        def is_erased(passage: Passage) -> bool:
            if passage.by_bot:
                return passage.id in answers
            return math.floor(passage.sent_at * 1000) / 1000 < erased.get(passage.author.id, 0)

        return message.without(is_erased)

    async def of_answers(self, chat: Address, question: StoredMessage) -> set[str]:
        """The ids of the bot's messages that a question quotes, and that are marked."""
        names = {answer_name(chat, each.id): each.id for each in question.passages if each.by_bot}
        return {names[name] for name in await self.of_people(chat, names)}

    async def of_people(self, chat: Address | str, people: Collection[str]) -> dict[str, float]:
        """When each of these people was last erased, in Unix seconds. The others are left out."""
        if not people:
            return {}
        link = self.shards.of_chat(chat)
        times = await link.script("read_erasures", chat=str(chat), people=list(people))
        return {person: int(at) / 1000 for person, at in zip(people, times, strict=True) if at}


def answer_name(chat: Address, message: str) -> str:
    """A message of the bot's is marked as a person is, under this name."""
    return f"{chat.room}\t{message}"


async def _mark(links: Iterable[Link], name: str) -> None:
    async def mark(link: Link) -> None:
        async with link.confirming():
            await link.script("mark_erased", name=name, lifetime=ms(MARK_SECONDS))

    await asyncio.gather(*map(mark, links))


def age_of(author: str | None, heard_at: float | None) -> int | None:
    """The milliseconds since a person was heard. Redis's clock need not agree with this one."""
    return ms(max(clock.now() - heard_at, 0)) if author and heard_at else None
