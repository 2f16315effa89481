"""The files of turns and of web chats. They move in pieces, so that none holds up Redis.

Each turn and each web chat has a hash of files, in the form that includes/pieces.lua describes. A
web chat's are copies, which outlast those of its turns and give way when room is short.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from lastword_shared.errors import Fenced
from lastword_shared.model.address import Address
from lastword_shared.model.events import Media
from lastword_shared.model.messages import File
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.redis.shards import Shards
from lastword_shared.store.people.marks import Arrival, age_of

PIECE_BYTES = 750_000
"""It is a multiple of three, so that each piece is base64 by itself: a million characters."""


def extract_of(ref: str) -> str:
    """The ref under which the text and pictures that are made of a file are stored beside it."""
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
        link = self.shards.of_chat(chat)
        for piece in _pieces(data):
            late = arrival and arrival.as_argument()
            if not await _put(
                link, "store_file", piece, turn=turn, ref=ref, chat=str(chat), arrival=late
            ):
                return

    async def attach(
        self, turn: str, attempt: int, ref: str, data: bytes, holder: str | None = None
    ) -> None:
        """Stores a file for the attempt that writes a turn: among its own, or those of `holder`."""
        link = await retry_redis(partial(self.shards.of_turn, turn), BRIEFLY)
        for piece in _pieces(data):
            if not await _put(
                link, "store_file", piece, turn=turn, attempt=attempt, ref=ref, holder=holder
            ):
                raise Fenced(f"turn {turn} has ended")

    async def load(self, turn: str, media: Media) -> File | None:
        """Returns None if the file has expired. A firing's stay with the turn that recurs."""
        link = await retry_redis(partial(self.shards.of_turn, turn), BRIEFLY)
        find_holder = partial(link.command, "HGET", link.key("turn", turn), "files_from")
        # The turn's own come last, since it gets a copy if the holder is cancelled meanwhile.
        for holder in filter(None, (await retry_redis(find_holder, BRIEFLY), turn)):
            if (data := await _read(link, link.key("files", holder), media.ref)) is not None:
                return File(media.name, data, media.mime)
        return None

    async def copy(self, chat: str, source: str, target: str, media: Sequence[Media]) -> None:
        """Stages those files of `source` that it still has for the turn `target`."""
        for each in media:
            if file := await self.load(source, each):
                await self.stage(chat, target, each.ref, file.data)

    async def drop(self, turn: str, refs: Sequence[str]) -> None:
        """Removes these files of a turn, with the text that was extracted from them."""
        link = await retry_redis(partial(self.shards.of_turn, turn), BRIEFLY)
        for ref in refs:  # One at a time, since each may be 10 MB to free.
            await retry_redis(
                partial(link.script, "drop_file", turn=turn, refs=[ref, extract_of(ref)]), BRIEFLY
            )

    async def drop_all(self, chat: Address, turn: str) -> None:
        link = self.shards.of_chat(chat)
        await retry_redis(partial(link.command, "DEL", link.key("files", turn)), BRIEFLY)

    async def store_hosted(
        self,
        chat: Address,
        entry: str,
        data: bytes,
        room: int,
        author: str | None,
        heard_at: float | None,
    ) -> list[str]:
        """Stores the file of a web chat's entry, and drops the oldest until all fit into `room`.

        Returns the entries whose files it dropped.
        """
        link, dropped = self.shards.of_chat(chat), []
        place = {"chat": str(chat), "id": entry, "size": len(data), "room": room, "author": author}
        for piece in _pieces(data):
            step = named(
                await _put(link, "store_hosted_file", piece, age=age_of(author, heard_at), **place)
            )
            dropped += step.dropped
            if not step.needs_more:
                break
        return dropped

    async def load_hosted(self, chat: Address, entry: str) -> bytes | None:
        """Returns None if the file has expired, or has made room for newer ones."""
        link = self.shards.of_chat(chat)
        return await _read(link, link.key("hosted_pieces", str(chat)), entry)


class _Piece(NamedTuple):
    number: int
    of: int
    text: str


def _pieces(data: bytes) -> Iterator[_Piece]:
    starts = range(0, len(data) or 1, PIECE_BYTES)
    for number, start in enumerate(starts):
        yield _Piece(
            number, len(starts), base64.b64encode(data[start : start + PIECE_BYTES]).decode()
        )


async def _put(link: Link, script: str, piece: _Piece, **place: Any) -> Any:
    put = partial(link.script, script, piece.text, alone=True, **place)
    return await retry_redis(lambda: put(piece=piece.number, pieces=piece.of), BRIEFLY)


async def _read(link: Link, key: str, name: str) -> bytes | None:
    async def read(field: object) -> Any:
        return await retry_redis(
            partial(link.command_alone, "HGET", key, f"{name}:{field}"), BRIEFLY
        )

    pieces = [await read(number) for number in range(int(await read("pieces") or 0))]
    return b"".join(map(base64.b64decode, pieces)) if pieces and None not in pieces else None


@dataclass(frozen=True, slots=True)
class HostedFile:
    chat: Address
    entry: str
    age: float
    """In seconds."""


async def scan_chats_with_copies(link: Link, account: str = "*") -> list[Address]:
    return list(map(Address.parse, await link.scan_names("hosted_files", f"{account}:*")))


async def list_copies(link: Link, chat: Address) -> list[HostedFile]:
    rows = await link.script("list_hosted_files", chat=str(chat))
    return [HostedFile(chat, row.entry, row.age / 1000) for row in map(named, rows)]


async def drop_copy(link: Link, copy: HostedFile) -> None:
    """The chat still shows the file's name."""
    await link.script("drop_hosted_file", chat=str(copy.chat), id=copy.entry)
