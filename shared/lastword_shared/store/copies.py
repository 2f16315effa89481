"""Finds and removes the copies of files that hosted chats keep, for whoever needs their room."""

from dataclasses import dataclass

from lastword_shared.protocol.address import Address
from lastword_shared.store.link import Link


@dataclass(frozen=True, slots=True)
class Copy:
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


async def list_copies(link: Link, chat: Address) -> list[Copy]:
    rows = await link.script("list_hosted_files", chat=str(chat))
    return [Copy(chat, entry, age / 1000) for entry, age in rows]


async def drop_copy(link: Link, copy: Copy) -> None:
    """The chat still shows the file's name."""
    await link.script("drop_hosted_file", chat=str(copy.chat), id=copy.entry)
