"""The chats of a platform that has no server of its own, so that lastword keeps what they show.

A chat is a list of entries, each with an id, some JSON that only its platform reads, and perhaps
a file. Every write has a revision. A reader asks for the entries that changed after the last
revision it saw, and gets each one whole, so reading twice or elsewhere shows nothing twice.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lastword_shared.model.address import Address
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Limits
from lastword_shared.store.files.files import Files
from lastword_shared.store.files.quota import Quota
from lastword_shared.store.people.marks import age_of
from lastword_shared.tasks import cancel

MOST_ENTRIES = 500


class HostedEntry(NamedTuple):
    id: str
    place: int
    """It orders the chat, and is the time at which the entry was added, in microseconds."""
    content: str
    turn: str = ""
    """The turn whose page or file it is."""


@dataclass(frozen=True, slots=True)
class Changes:
    """What is new to a reader. The defaults stand for one who has read nothing."""

    revision: str = "0"
    removal: str = ""
    """It changes whenever an entry is removed."""
    kept: Sequence[str] | None = None
    """The ids of all entries, unless the reader knows of every removal already."""
    entries: Sequence[HostedEntry] = ()
    has_more: bool = False
    is_answering: bool = False


class HostedChats:
    def __init__(self, shards: Shards, limits: Limits) -> None:
        self._shards, self._files = shards, Files(shards)
        self._quota = Quota(shards, limits)
        self._file_room = limits.file_bytes * limits.files_per_turn

    async def check_room(self, chat: Address) -> None:
        """Raises `Full` if Redis takes on no new work. An answer is stored all the same."""
        await self._shards.of_chat(chat).check_room()

    async def add(
        self,
        chat: Address,
        entry: str,
        content: str,
        file: bytes | None = None,
        author: str | None = None,
        heard_at: float | None = None,
        turn: str | None = None,
    ) -> None:
        """Does nothing if the chat has an entry with this id. `author` is a person's id, and
        nothing is stored if they were erased since `heard_at`. Nor is an entry of a `turn` that was
        erased. A file may raise `OverQuota`."""
        if file is None:
            await self._write(chat, "add", entry, content, author, heard_at, turn)
        else:
            await self._add_files(chat, {entry: (content, file)}, author, heard_at, turn)

    async def add_sent_files(
        self,
        chat: Address,
        message: str,
        files: Sequence[tuple[str, bytes]],
        author: str,
        heard_at: float | None = None,
    ) -> None:
        """Adds an entry, from its content and its bytes, for each file that came with the message
        of this id. If they raise `OverQuota`, none is added."""
        entries = {f"{message}_{number}": file for number, file in enumerate(files)}
        await self._add_files(chat, entries, author, heard_at)

    async def drop_sent_files(self, chat: Address, messages: Sequence[str]) -> None:
        """Removes the bytes of the files that came with these messages. Their entries stay."""
        link = self._shards.of_chat(chat)
        dropped = await link.script("drop_hosted_files", chat=str(chat), messages=messages)
        await self._quota.release_copies(chat, dropped)

    async def replace(self, chat: Address, entry: str, content: str) -> bool:
        """Returns whether there is such an entry."""
        return await self._write(chat, "replace", entry, content)

    async def remove(self, chat: Address, entry: str) -> bool:
        return await self._write(chat, "remove", entry)

    async def erase_author(self, chat: Address, author: str) -> int:
        """Removes what one person wrote and sent, and returns how many entries that was."""
        link = self._shards.of_chat(chat)
        return int(await link.script("erase_hosted_author", chat=str(chat), author=author))

    async def get(self, chat: Address, entry: str) -> str | None:
        link = self._shards.of_chat(chat)
        content: str | None = await link.command("HGET", link.key("hosted", str(chat)), entry)
        return content

    async def read(self, chat: Address, since: Changes) -> Changes:
        link = self._shards.of_chat(chat)
        page = named(
            await link.script(
                "read_hosted", chat=str(chat), after=since.revision, removal=since.removal
            )
        )
        return Changes(
            page.revision,
            page.removal,
            None if page.removal == since.removal else page.kept,
            [
                HostedEntry(each.id, int(each.place), each.content, each.turn)
                for each in map(named, page.entries)
            ],
            has_more=bool(page.has_more),
            is_answering=bool(page.is_answering),
        )

    async def load_file(self, chat: Address, entry: str) -> bytes | None:
        """Returns None if the file has expired, or has made room for newer ones."""
        return await self._files.load_hosted(chat, entry)

    def open_news(self) -> "ChangeListener":
        return ChangeListener(self._shards)

    async def _write(
        self,
        chat: Address,
        action: str,
        entry: str,
        content: str = "",
        author: str | None = None,
        heard_at: float | None = None,
        turn: str | None = None,
    ) -> bool:
        existed = await self._shards.of_chat(chat).script(
            "write_hosted",
            content,
            chat=str(chat),
            action=action,
            id=entry,
            author=author,
            age=age_of(author, heard_at),
            turn=turn,
            most=MOST_ENTRIES,
        )
        return bool(existed)

    async def _add_files(
        self,
        chat: Address,
        files: Mapping[str, tuple[str, bytes]],
        author: str | None,
        heard_at: float | None,
        turn: str | None = None,
    ) -> None:
        new = {entry: file for entry, file in files.items() if await self.get(chat, entry) is None}
        sizes = {entry: len(data) for entry, (_, data) in new.items()}
        async with self._quota.copying(chat, author, sizes):
            # A copy outlasts its turn's file by days, so copies leave half a quota for new turns.
            room = min(self._file_room, await self._quota.most_for_a_person(chat) // 2)
            for entry, (content, data) in new.items():
                dropped = await self._files.store_hosted(chat, entry, data, room, author, heard_at)
                await self._quota.release_copies(chat, dropped)
                await self._write(chat, "add", entry, content, author, heard_at, turn)


class ChangeListener:
    """Wakes the readers of the chats that change. All who read in one shard share one connection.

    It is only a hint, and one can be lost in an outage, so a reader also looks now and then.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._bells: dict[str, set[asyncio.Event]] = {}
        self._listeners: dict[Link, asyncio.Task[None]] = {}

    @contextmanager
    def watching(self, chat: Address) -> Iterator[asyncio.Event]:
        """Gives an event that is set whenever the chat changes."""
        bell, link = asyncio.Event(), self._shards.of_chat(chat)
        bells = self._bells.setdefault(str(chat), set())
        bells.add(bell)
        if link not in self._listeners or self._listeners[link].done():
            self._listeners[link] = asyncio.create_task(self._listen(link))
        try:
            yield bell
        finally:
            bells.remove(bell)
            if not bells:
                del self._bells[str(chat)]

    async def close(self) -> None:
        for chat in self._bells:
            self._ring(chat)
        await cancel(*self._listeners.values())

    async def _listen(self, link: Link) -> None:
        read = ("XREAD", "COUNT", 1000, "BLOCK", 1000, "STREAMS", link.key("hosted_news"))
        last = "0"
        while self._bells:
            for _, news in await retry_redis(partial(link.command_alone, *read, last)) or ():
                for position, (_, chat) in news:
                    self._ring(chat)
                    last = position

    def _ring(self, chat: str) -> None:
        for bell in self._bells.get(chat, ()):
            bell.set()
