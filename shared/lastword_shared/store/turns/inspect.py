"""What an operator reads and repairs: a turn's situation, the dead letters, a chat to erase."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lastword_shared.errors import InvalidInput, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.events import entry_order
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link, as_dict
from lastword_shared.redis.shards import Shards, list_ranked
from lastword_shared.store.files.files import Files
from lastword_shared.store.people.askers import Askers
from lastword_shared.store.people.index import PersonIndex, scan_chats
from lastword_shared.store.people.marks import ErasureMarks
from lastword_shared.store.prompts import Prompts
from lastword_shared.store.turns.attempts import Turns, turn_id

TURNS_AT_ONCE = 4
"""Each comes with its whole final, which may be large."""


@dataclass(frozen=True, slots=True)
class TurnSnapshot:
    """A turn and what surrounds it, at one instant. Times are Unix seconds by Redis's clock."""

    now: float
    turn: TurnRecord
    chat: Mapping[str, str]
    """The chat's `state` hash."""
    shown_first: str | None
    """The open turn that began before all others in the chat."""
    room_parked_for: float
    account_parked_for: float
    has_job: bool
    is_due: bool
    workers: Mapping[str, list[str]]


@dataclass(frozen=True)
class Inspector:
    shards: Shards

    async def workers(self) -> dict[str, list[str]]:
        """The names of the live workers, by role."""
        primaries = await self.shards.locate_primaries()
        lists = await self.shards.ask_reachable(lambda link: link.script("workers"), primaries)
        return _by_role(list({entry for entries in lists.values() for entry in entries}))

    async def parked_for(self, name: str) -> float:
        """The seconds that a room or an account has yet to wait."""
        # Every shard knows of an account's wait, so any that answers will do.
        links = [self.shards.of_chat(name)] if ":" in name else await self.shards.locate_primaries()
        left = await self.shards.ask_reachable(
            lambda link: link.command("PTTL", link.key("parked", name)), links
        )
        return _seconds(max(left.values()))

    async def snapshot(self, turn: str) -> TurnSnapshot:
        found = await self.snapshots([turn] if turn.isalnum() else [])
        if not found:
            raise _no_turn(turn)
        return found[0]

    async def snapshots(self, turns: Sequence[str]) -> list[TurnSnapshot]:
        """Leaves out the turns that no longer exist."""
        replies = []
        for start in range(0, len(turns), TURNS_AT_ONCE):
            some = turns[start : start + TURNS_AT_ONCE]
            replies += await asyncio.gather(*map(self._read_snapshot, some))
        found = []
        fleet = await self.workers() if replies and self.shards.count else None
        for turn, reply in zip(turns, replies, strict=True):
            if reply is None or not (stored := TurnRecord.of(turn, as_dict(reply[1]))):
                continue
            now, _, chat, started, room, account, job, due, workers = reply
            first, _ = min(started, key=lambda entry: entry_order(entry[1]), default=(None, ""))
            found.append(
                TurnSnapshot(
                    now / 1000,
                    stored,
                    as_dict(chat),
                    first,
                    _seconds(room),
                    _seconds(account),
                    bool(job),
                    bool(due),
                    _by_role(workers) if fleet is None else fleet,
                )
            )
        return found

    async def oldest_unacked(self, count: int) -> list[TurnSnapshot]:
        return await self.snapshots(await list_ranked(self.shards, "unacked", count))

    async def latest_turns(self, chat: Address, count: int) -> list[TurnSnapshot]:
        """Returns the oldest of them first."""
        link = self.shards.of_chat(chat)
        turns = await link.command("ZRANGE", link.key("turns", str(chat)), -count, -1)
        for turn in turns:
            self.shards.remember(turn, link)
        return await self.snapshots(turns)

    async def latest_dead(self, count: int) -> list[TurnSnapshot]:
        """Returns the oldest of them first."""
        return await self.snapshots(await list_ranked(self.shards, "dead", -count))

    async def retry(self, turn: str) -> tuple[str, bool]:
        """The turn that delivers this dead one again, and whether this call made it."""
        link = await self.shards.of_turn(turn)
        dead = await self._dead(turn)
        again = turn_id(dead.chat, f"retry of {turn}")
        if dead.final and not dead.retried_as:
            await Files(self.shards).copy(dead.chat, turn, again, dead.final.media)
        made = await link.script("retry_dead", dead=turn, turn=again, worker=self.shards.worker)
        if made is None:
            raise _no_turn(turn)
        return again, bool(made)

    async def drop(self, turn: str) -> bool:
        """Whether the dead turn was still among the dead letters."""
        link = await self.shards.of_turn(turn)
        await self._dead(turn)
        return bool(await link.script("drop_dead", turn=turn))

    async def forget(self, chat: Address) -> dict[str, int]:
        """Erases a chat and its threads, or one thread. Returns how many turns each had."""
        await ErasureMarks(self.shards).mark_chat(chat)
        link = self.shards.of_chat(chat)
        threads = () if chat.thread else await scan_chats(link, f"{chat}:*:")
        erased = await self.erase_chats(link, chat.account, [str(chat), *threads])
        if not chat.thread:
            for budget in await _scan(link, "budget", f"{chat.account}:*:{chat.chat}"):
                await link.command("DEL", link.key("budget", budget))
        return erased

    async def erase_chats(self, link: Link, account: str, chats: Sequence[str]) -> dict[str, int]:
        """Erases just these chats of one account and shard. Returns how many turns each had."""
        erased = {name: await self._erase(name) for name in chats}
        await Askers(self.shards).forget_chats(link, erased)
        await PersonIndex(self.shards).prune_account(link, account)
        # Only now, when no owner can charge a budget or join a line again.
        for each in {link, self.shards.of_account(account)} if erased else ():
            for line in await _scan(each, "line", f"{account}:*"):
                for kind in ("line", "line_returns"):
                    await each.command("ZREM", each.key(kind, line), *erased)
        return erased

    async def _erase(self, chat: str) -> int:
        """It goes in short steps, so that other chats do not wait. A repeat finishes the job."""
        link = self.shards.of_chat(chat)
        await Prompts(self.shards).cancel_copies(Address.parse(chat))
        total, is_done = 0, False
        while not is_done:
            turns, is_done = await link.script("forget", chat=chat)
            total += turns
        return total

    async def _read_snapshot(self, turn: str) -> Any:
        return await (await self.shards.of_turn(turn)).script("situation", turn=turn)

    async def _dead(self, turn: str) -> TurnRecord:
        stored = await Turns(self.shards).get(turn)
        if stored is None:
            raise _no_turn(turn)
        if stored.state != "dead":
            raise InvalidInput(f"turn {turn} is not a dead letter: it is {stored.state}")
        return stored


async def _scan(link: Link, kind: str, pattern: str) -> list[str]:
    """The names for which a key of this kind exists. No chat name has a wildcard in it."""
    head, _, tail = link.key(kind, "*").partition("*")
    keys = {key async for page in link.scan(head + pattern + tail) for key in page}
    return sorted(key.removeprefix(head).removesuffix(tail) for key in keys)


def _by_role(entries: Sequence[str]) -> dict[str, list[str]]:
    workers: dict[str, list[str]] = {}
    for entry in sorted(entries):
        role, _, name = entry.partition(" ")
        workers.setdefault(role, []).append(name)
    return workers


def _seconds(time_to_live: int) -> float:
    return max(time_to_live, 0) / 1000


def _no_turn(turn: str) -> NotFound:
    return NotFound(f"there is no turn {turn[:80]!r}, or it has expired: try `lastword turns CHAT`")
