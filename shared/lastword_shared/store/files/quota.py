"""The quota of bytes for the stored files of a person, and of an account.

An account's count lies in its own shard, and its files in the shards of their chats. So room is
reserved there in one step before a file is written. Whatever removes a file need not know of this:
the count is compared with what is really stored when a file is due to be gone, and before anyone is
refused. People and chats appear in it only as digests.

A hosted chat's copies would count for days, so old ones give way to new files.
"""

import math
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Literal, NamedTuple

from lastword_shared.errors import LimitExceeded, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Limits
from lastword_shared.store.turns.attempts import Turns
from .files import Files, drop_copy, list_copies, scan_chats_with_copies

ACCOUNT_SHARE = 0.4
"""The share of `maxmemory` that one account's files may take. Two leave room for all text."""
SMALLEST_FILE = 10_000
"""A smaller file counts as this many bytes, which bounds the number of files."""
_BYTES_PER_CHARACTER = 3 / 4
"""Redis holds files in base64."""
_PAGE = 500

_chats_by_tag: dict[str, dict[str, Address]] = {}
"""For each account, the chats that had copies at the last scan. It spares most scans, since the
copies that give way are the oldest."""


class OverQuota(LimitExceeded):
    """There is no room for these files. The message says when or how there will be."""

    def __init__(self, cause: Notice) -> None:
        super().__init__(cause)
        self.notice = Notice("quota.left_out", cause=cause)


class _Counted(NamedTuple):
    id: str
    """It is `turn:TURN:REF` for a turn's file, and `copy:DIGEST` for one in a hosted chat."""
    person: str
    chat: str
    size: int
    ends_in: int
    """The milliseconds until it should be gone."""
    is_reserved: bool = False
    """Whether it may still be being written, so that its absence says nothing."""

    @property
    def is_copy(self) -> bool:
        return self.id.startswith("copy:")


@dataclass(frozen=True, slots=True)
class _Room:
    """In bytes. quota_reserve.lua judges by the same rule as `fits`."""

    for_person: int
    for_account: int

    def fits(self, own: int, others: int = 0) -> bool:
        return own <= self.beside(others)

    def beside(self, others: int) -> int:
        """A person has half of what the others leave, so a few cannot take all of an account's."""
        return min(self.for_person, (self.for_account - others) // 2)


@dataclass(frozen=True)
class Quota:
    shards: Shards
    limits: Limits

    @asynccontextmanager
    async def storing(
        self, chat: Address, person: str, turn: str, sizes: Mapping[str, int]
    ) -> AsyncIterator[None]:
        """Counts the files, by ref, that the block stores for a turn. Raises `OverQuota` before it.

        Files that have no `person` count for their chat. A file is counted once, however often.
        """
        async with self._counting(chat, person, {_of_turn(turn, r): n for r, n in sizes.items()}):
            yield

    async def keep_counting(
        self, chat: Address, person: str, turn: str, sizes: Mapping[str, int]
    ) -> None:
        """Renews the count of a recurring turn's files, which expires with the retention."""
        files = {_of_turn(turn, ref): size for ref, size in sizes.items()}
        async with self._counting(chat, person, files, may_refuse=False):
            pass

    @asynccontextmanager
    async def copying(
        self, chat: Address, person: str | None, sizes: Mapping[str, int]
    ) -> AsyncIterator[None]:
        """As `storing`, for the files of a hosted chat, by entry. One that no person sent is a part
        of an answer, which must be delivered, so it is counted and never refused."""
        copies = {_of_entry(chat, entry): size for entry, size in sizes.items()}
        async with self._counting(chat, person or "", copies, may_refuse=person is not None):
            yield

    async def attach(
        self, turn: str, attempt: int, ref: str, data: bytes, for_request: bool = False
    ) -> None:
        """As `Files.attach`. A file of an agent's answer counts for the person who asked."""
        record = await Turns(self.shards).get(turn)
        holder = record.request.id if record and for_request else turn
        attach = partial(Files(self.shards).attach, turn, attempt, ref, data, holder)
        if not record or record.source != "agent":
            return await attach()
        async with self.storing(
            Address.parse(record.chat), record.request.sender, holder, {ref: len(data)}
        ):
            await attach()

    async def most_for_a_person(self, chat: Address) -> int:
        return (await self._room(chat)).beside(0)

    async def release_copies(self, chat: Address, entries: Iterable[str]) -> None:
        await self._release(chat.account, [_of_entry(chat, entry) for entry in entries])

    async def forget_person(self, account: str, person: str) -> None:
        while files := await self._list(account, "person", person=_digest(person)):
            await self._forget(account, files, self.shards)

    async def forget_chat(self, chat: Address) -> None:
        """A chat's threads go with it."""
        tag, start = _tag(chat), 0
        while files := await self._list(chat.account, "all", start=start):
            erased = [file for file in files if file.chat.startswith(tag)]
            await self._forget(chat.account, erased, [self.shards.of_chat(chat)])
            start += len(files) - len(erased)

    async def forget_account(self, account: str) -> None:
        while files := await self._list(account, "all"):
            await self._forget(account, files, self.shards)

    async def _forget(self, account: str, files: Sequence[_Counted], links: Iterable[Link]) -> None:
        """Only the count leads to a file whose writer died before it made the turn."""
        turns = list({_place_of(file)["turn"] for file in files if not file.is_copy})
        for link in links if turns else ():
            while await link.script("drop_staged_files", turns=turns):
                pass
        await self._release(account, [file.id for file in files])

    @asynccontextmanager
    async def _counting(
        self, chat: Address, person: str, sizes: Mapping[str, int], may_refuse: bool = True
    ) -> AsyncIterator[None]:
        if not sizes:
            yield
            return
        owner = _digest(person or str(chat))
        files = [
            _Counted(name, owner, _tag(chat), max(size, SMALLEST_FILE), ends_in=1)
            for name, size in sizes.items()
        ]
        await self._recount(chat, await self._list(chat.account, "due"))
        await self._reserve(chat, files, await self._room(chat) if may_refuse else None)
        try:
            yield
        finally:
            with suppress(Unavailable):  # The reservation lapses by itself.
                await self._recount(chat, files, are_written=True)

    async def _reserve(self, chat: Address, files: Sequence[_Counted], room: _Room | None) -> None:
        person, wanted = files[0].person, sum(file.size for file in files)
        if room and not room.fits(wanted):
            raise OverQuota(Notice("quota.too_large", bytes=room.beside(0)))
        reserve = partial(
            self.shards.of_account(chat.account).script,
            "quota_reserve",
            account=chat.account,
            person=person,
            chat=_tag(chat),
            sizes={file.id: file.size for file in files},
            room=room,
        )
        while (held := await reserve()) and room:
            suspects = await self._list(chat.account, "person", person=person)
            suspects += await self._list(chat.account, "soonest")
            kept = await self._recount(chat, suspects)
            if len(kept) == len({file.id for file in suspects}):
                own, others = named(held).own, named(held).others
                giving_way = _giving_way(room, files, own, others, await self._copies(chat.account))
                if not await self._drop_copies(chat.account, giving_way):
                    raise _refusal(room, person, own, others, kept)

    async def _copies(self, account: str) -> list[_Counted]:
        """Those that have been written, oldest first."""
        files: list[_Counted] = []
        while page := await self._list(account, "soonest", start=len(files)):
            files += page
        by_id = {file.id: file for file in files if file.is_copy and not file.is_reserved}
        return list(by_id.values())

    async def _drop_copies(self, account: str, copies: Sequence[_Counted]) -> bool:
        """Whether any is gone. Those that may be in a shard that is away stay."""
        chats, has_seen_all = _chats_by_tag.get(account, {}), False
        if any(file.chat not in chats for file in copies):
            found = await self.shards.ask_reachable(
                partial(scan_chats_with_copies, account=account)
            )
            chats = _chats_by_tag[account] = {_tag(c): c for some in found.values() for c in some}
            has_seen_all = len(found) == len(self.shards)
        gone = [file.id for file in copies if has_seen_all and file.chat not in chats]
        for file in copies:
            if chat := chats.get(file.chat):
                link = self.shards.of_chat(chat)
                with suppress(Unavailable):
                    for copy in await list_copies(link, chat):
                        if _of_entry(chat, copy.entry) == file.id:
                            await drop_copy(link, copy)
                    gone.append(file.id)
        await self._release(account, gone)
        return bool(gone)

    async def _room(self, chat: Address) -> _Room:
        memory = (await self.shards.of_chat(chat).locate()).memory
        for_account = self.limits.account_file_bytes
        if limit := await memory.read_limit():
            for_account = min(for_account, int(limit * ACCOUNT_SHARE * _BYTES_PER_CHARACTER))
        return _Room(self.limits.user_file_bytes, for_account)

    async def _recount(
        self, chat: Address, files: Sequence[_Counted], are_written: bool = False
    ) -> list[_Counted]:
        """Stops counting those that are gone, and returns the others with their true ends.

        A file that is reserved stays counted, unless `are_written` says that its writing is over.
        """
        if not files:
            return []
        written = [file for file in files if not file.is_reserved]
        ends = await self._ends_of_turns_files(chat, written)
        ends |= await self._ends_of_copies(chat, written)
        left = await self.shards.of_account(chat.account).script(
            "quota_recount",
            account=chat.account,
            ids=list({file.id for file in files}),
            ends=ends,
            are_written=are_written,
        )
        return [_Counted(**vars(named(row))) for row in left]

    async def _ends_of_turns_files(
        self, chat: Address, files: Sequence[_Counted]
    ) -> dict[str, int]:
        """0 stands for a file that is gone. One that may be in a shard that is away is left out."""
        if not (files := [file for file in files if file.id.startswith("turn:")]):
            return {}
        places = [_place_of(file) for file in files]
        are_all_here = all(file.chat == _tag(chat) for file in files)
        links = [self.shards.of_chat(chat)] if are_all_here else list(self.shards)
        found = await self.shards.ask_reachable(
            lambda link: link.script("quota_lifetimes", files=places), links
        )
        ends = zip(files, map(max, zip(*found.values(), strict=True)), strict=True)
        return {file.id: end for file, end in ends if end or len(found) == len(links)}

    async def _ends_of_copies(self, chat: Address, files: Sequence[_Counted]) -> dict[str, int]:
        """Names only those that are gone: they have expired, or this chat no longer has them."""
        copies = [file for file in files if file.is_copy]
        gone = {file.id for file in copies if file.ends_in <= 0}
        if here := {file.id for file in copies if file.chat == _tag(chat)}:
            link = self.shards.of_chat(chat)
            entries = await link.command("ZRANGE", link.key("hosted_files", str(chat)), 0, -1)
            gone |= here - {_of_entry(chat, entry) for entry in entries}
        return dict.fromkeys(gone, 0)

    async def _list(
        self,
        account: str,
        which: Literal["due", "soonest", "person", "all"],
        person: str | None = None,
        start: int = 0,
    ) -> list[_Counted]:
        rows = await self.shards.of_account(account).script(
            "quota_list", account=account, which=which, person=person, start=start, count=_PAGE
        )
        return [_Counted(**vars(named(row))) for row in rows]

    async def _release(self, account: str, ids: Sequence[str]) -> None:
        if ids:
            await self.shards.of_account(account).script(
                "quota_recount",
                account=account,
                ids=ids,
                ends=dict.fromkeys(ids, 0),
                are_written=True,
            )


def _giving_way(
    room: _Room, new: Sequence[_Counted], own: int, others: int, copies: Sequence[_Counted]
) -> list[_Counted]:
    """The oldest copies without which the `new` files fit, or none if that cannot be.

    The person's own go first. Other people's newest stay, up to half of the account's room, so that
    nobody can wipe them. A question's files have just been copied, and those copies go last.
    """
    person, ids = new[0].person, {file.id for file in new}
    theirs = [file for file in copies if file.person == person and file.id not in ids]
    older = theirs if new[0].is_copy else theirs[: -len(new)]
    spare, newest = [file for file in copies if file.person != person], 0
    while spare and newest + spare[-1].size <= room.for_account // 2:
        newest += spare.pop().size
    for candidates in (older + spare, theirs + spare):
        own_left, others_left = own, others
        for count, file in enumerate(candidates, 1):
            if file.person == person:
                own_left -= file.size
            else:
                others_left -= file.size
            if room.fits(own_left, others_left):
                return candidates[:count]
    return []


def _refusal(room: _Room, person: str, own: int, others: int, kept: list[_Counted]) -> OverQuota:
    """Finds the moment at which enough has expired. `own` includes the files that are refused."""
    cause = Notice("quota.bots_is_full") if room.fits(own) else Notice("quota.yours_is_full")
    for file in sorted(kept, key=lambda file: file.ends_in):
        if file.person == person:
            own -= file.size
        else:
            others -= file.size
        if room.fits(own, others):
            return OverQuota(_with_wait(cause, file.ends_in / 1000))
    return OverQuota(cause)


def _with_wait(cause: Notice, seconds: float) -> Notice:
    if seconds >= 2 * 86_400:
        return Notice("quota.in_days", cause=cause, count=math.ceil(seconds / 86_400))
    if seconds >= 2 * 3600:
        return Notice("quota.in_hours", cause=cause, count=math.ceil(seconds / 3600))
    return Notice("quota.in_minutes", cause=cause, count=max(math.ceil(seconds / 60), 1))


def _digest(name: str) -> str:
    """It has 48 bits, so that it can also be the score in a sorted set."""
    return sha256(name.encode(errors="replace")).hexdigest()[:12]


def _tag(chat: Address) -> str:
    """A thread's begins with that of its room."""
    return _digest(chat.room) + (_digest(chat.thread) if chat.thread else "")


def _of_turn(turn: str, ref: str) -> str:
    return f"turn:{turn}:{ref}"


def _place_of(file: _Counted) -> dict[str, object]:
    _, turn, ref = file.id.split(":", 2)
    return {"turn": turn, "ref": ref}


def _of_entry(chat: Address, entry: str) -> str:
    return f"copy:{_tag(chat)}{_digest(entry)}"
