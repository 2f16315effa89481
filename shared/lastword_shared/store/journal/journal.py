"""The journal as a whole: its sinks, how far they are, and the facts that Python enters itself."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from lastword_shared import clock
from lastword_shared.errors import NotFound
from lastword_shared.model.journal import EntryType
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards

LINES_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class SinkStatus:
    name: str
    behind_seconds: float
    """The age of the oldest entry that it has not handled, or 0."""
    error: str
    is_served: bool
    """Whether a watchdog works for it in every shard."""


@dataclass(frozen=True, slots=True)
class Trimmed:
    retired: set[str]
    overrun: set[str]
    """These sinks were behind by more than the bound, and have lost entries."""


@dataclass(frozen=True)
class Journal:
    shards: Shards

    async def register(self, link: Link, sinks: Sequence[str], bound_seconds: float) -> None:
        if sinks:
            await link.script("register_sinks", sinks=sinks, bound=ms(bound_seconds))

    async def list_sinks(self) -> list[SinkStatus]:
        """Each sink at its worst among the shards that are there."""
        by_name: dict[str, list[SinkStatus]] = {}
        for sinks in (await self.shards.ask_reachable(self.sinks_of)).values():
            for sink in sinks:
                by_name.setdefault(sink.name, []).append(sink)
        return [
            SinkStatus(
                name,
                max(each.behind_seconds for each in parts),
                max(each.error for each in parts),
                all(each.is_served for each in parts),
            )
            for name, parts in sorted(by_name.items())
        ]

    async def sinks_of(self, link: Link) -> list[SinkStatus]:
        reply = named(await link.script("list_sinks"))
        return [
            SinkStatus(
                sink.name,
                max(1, reply.now - sink.unread_since) / 1000 if sink.unread_since else 0,
                sink.error or "",
                bool(sink.is_served),
            )
            for sink in map(named, reply.sinks)
        ]

    async def wait_for(self, name: str, seconds: float) -> bool:
        """Tells whether a sink handled in time all that was there at first. No such sink has."""

        async def wait_in(link: Link) -> bool:
            began = clock.monotonic()
            while True:
                waited = clock.monotonic() - began
                sinks = await self.sinks_of(link)
                behind = next((sink.behind_seconds for sink in sinks if sink.name == name), 0)
                if not behind or behind + 0.01 < waited:  # Redis rounds its times.
                    return True
                if waited >= seconds:
                    return False
                await asyncio.sleep(0.1)

        return all(await self.shards.ask_all(wait_in))

    async def rewind(self, name: str, since: float) -> float | None:
        """Has a sink read again from a time. Returns that of its first entry, if it has any."""
        firsts = await self.shards.ask_all(
            lambda link: link.script("rewind_sink", sink=name, since=max(0, int(since * 1000)))
        )
        if all(first is None for first in firsts):
            raise NotFound(f"the journal has no sink named {name[:80]!r}")
        return min((int(first) / 1000 for first in firsts if first), default=None)

    async def record_action(
        self,
        operation: str,
        *,
        token: str,
        account: str = "",
        chat: str = "",
        turn: str = "",
        subject: str = "",
    ) -> None:
        """Enters what an operator has done. `subject` is the id of whom or what it was done to."""
        facts = {"operation": operation, "token": token, "subject": subject, "turn": turn}
        facts |= {"account": account or chat.partition(":")[0], "key": secrets.token_hex(10)}
        link = self.shards.of_chat(chat) if chat else self.shards.home
        await _enter(link, "operation.run", chat, facts)

    async def record_erasure(
        self, account: str, *, chat: str = "", person: str = "", rooms: Sequence[str] = ()
    ) -> None:
        """Enters an erasure in every shard, since each may have entries that it must follow."""
        kind: EntryType = "chat.erased" if chat else "person.erased" if person else "account.erased"
        facts = {"account": account, "person": person, "chats": " ".join(rooms)}
        facts["key"] = secrets.token_hex(10)
        first = self.shards.of_chat(chat or f"{account}:{person}")
        await self.shards.ask_all(
            lambda link: _enter(link, kind, chat, facts if link is first else facts | {"copy": "1"})
        )

    async def take_lines(self, link: Link) -> list[dict[str, Any]]:
        """Removes and returns some of the lines that wait for the log."""
        lines = await link.command("LPOP", link.key("unlogged"), LINES_AT_ONCE)
        return [orjson.loads(line) for line in lines or ()]


async def trim_journal(
    link: Link, retire_after: float | None = None, *, needs_room: bool = False
) -> Trimmed:
    """Lets go of what no sink needs, in short steps. See trim_journal.lua."""
    after, trimmed = None if retire_after is None else ms(retire_after), Trimmed(set(), set())
    while True:
        step = named(await link.script("trim_journal", retire_after=after, needs_room=needs_room))
        trimmed.retired.update(step.retired)
        trimmed.overrun.update(step.overrun)
        if not step.has_more:
            return trimmed


async def _enter(link: Link, kind: EntryType, chat: str, facts: Mapping[str, str]) -> None:
    given = {name: value for name, value in facts.items() if value}

    async def enter() -> None:
        async with link.confirming():
            await link.script("enter_fact", kind=kind, chat=chat, facts=given)

    await retry_redis(enter, BRIEFLY)
