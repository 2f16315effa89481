"""The files of a turn. They move in pieces, so that none holds up Redis or outlasts a timeout.

A file of one piece is one field of the turn's `files` hash, named by its ref. A larger one is the
fields `REF:0`, `REF:1` and so on, and then `REF:pieces`, which counts them. It makes its turn one
of version 2, which older workers leave alone.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lastword_shared.errors import Fenced
from lastword_shared.model.address import Address
from lastword_shared.model.events import Media
from lastword_shared.model.messages import File
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import briefly
from lastword_shared.redis.shards import Shards
from lastword_shared.store.people.marks import Arrival

PIECE_BYTES = 750_000
"""It is a multiple of three, so that each piece is base64 by itself: a million characters."""


def extract_of(ref: str) -> str:
    """The ref under which the text of a PDF or a recording is stored beside it."""
    return f"{ref}.text"


@dataclass(frozen=True)
class Files:
    """Each piece waits out a short outage by itself, so a flaky link costs no progress."""

    shards: Shards

    async def stage(
        self, chat: Address | str, turn: str, ref: str, data: bytes, arrival: Arrival | None = None
    ) -> None:
        """Stores a file for a turn that is about to be made, or that has yet to start.

        The file expires within minutes unless that turn is made. It replaces no file of a turn
        that exists, so a repeated question changes nothing. Nothing is stored for an `arrival`
        that meets an erasure.
        """
        await self._store(self.shards.of_chat(chat), turn, ref, data, None, arrival)

    async def attach(self, turn: str, attempt: int, ref: str, data: bytes) -> None:
        """Stores a file of the answer that this attempt writes."""
        link = await briefly(partial(self.shards.of_turn, turn))
        if not await self._store(link, turn, ref, data, attempt):
            raise Fenced(f"turn {turn} has ended")

    async def load(self, turn: str, media: Media) -> File | None:
        """Returns None if the file has expired."""
        link = await briefly(partial(self.shards.of_turn, turn))
        read = partial(link.script, "read_file", alone=True, turn=turn, ref=media.ref)
        parts: list[bytes] = []
        while reply := await briefly(partial(read, piece=len(parts), size=PIECE_BYTES // 3 * 4)):
            pieces, text = reply
            parts.append(base64.b64decode(text))
            if len(parts) >= pieces:
                return File(media.name, b"".join(parts), media.mime)
        return None

    async def copy(self, chat: str, source: str, target: str, media: Sequence[Media]) -> None:
        """Stages those files of `source` that it still has for the turn `target`."""
        for each in media:
            if file := await self.load(source, each):
                await self.stage(chat, target, each.ref, file.data)

    async def drop(self, turn: str, refs: Sequence[str]) -> None:
        """Removes these files of a turn, with the text that was extracted from them."""
        link = await briefly(partial(self.shards.of_turn, turn))
        for ref in refs:  # One at a time, since each may be 10 MB to free.
            await briefly(partial(link.script, "drop_file", turn=turn, refs=[ref, extract_of(ref)]))

    async def drop_all(self, chat: Address, turn: str) -> None:
        link = self.shards.of_chat(chat)
        await briefly(partial(link.command, "DEL", link.key("files", turn)))

    async def _store(
        self,
        link: Link,
        turn: str,
        ref: str,
        data: bytes,
        attempt: int | None,
        arrival: Arrival | None = None,
    ) -> bool:
        starts = range(0, len(data) or 1, PIECE_BYTES)
        place: dict[str, Any] = {
            "turn": turn,
            "attempt": attempt,
            "ref": ref,
            "pieces": len(starts),
        }
        for piece, start in enumerate(starts):
            text = base64.b64encode(data[start : start + PIECE_BYTES]).decode()
            if arrival:
                place |= {"chat": str(arrival.chat), "arrival": arrival.as_argument()}
            store = partial(link.script, "store_file", text, alone=True, piece=piece, **place)
            if not await briefly(store):
                return False
        return True


@dataclass(frozen=True, slots=True)
class HostedFile:
    chat: Address
    entry: str
    age: float
    """In seconds."""


async def scan_chats_with_copies(link: Link, account: str = "*") -> set[Address]:
    head, _, tail = link.key("hosted_files", "*").partition("*")
    return {
        Address.parse(key.removeprefix(head).removesuffix(tail))
        async for keys in link.scan(f"{head}{account}:*{tail}")
        for key in keys
    }


async def list_copies(link: Link, chat: Address) -> list[HostedFile]:
    rows = await link.script("list_hosted_files", chat=str(chat))
    return [HostedFile(chat, entry, age / 1000) for entry, age in rows]


async def drop_copy(link: Link, copy: HostedFile) -> None:
    """The chat still shows the file's name."""
    await link.script("drop_hosted_file", chat=str(copy.chat), id=copy.entry)
