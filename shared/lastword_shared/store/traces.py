"""The index by person: the chats that hold someone's words, name or files.

Each shard lists its own chats, and `note_person` in lib.lua adds to that. Shedding leaves the index
alone. A member is an account, a person and a chat, joined by tabs, so one range has a person's.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from lastword_shared.store.keys import OF_A_CHAT
from lastword_shared.store.link import Link
from lastword_shared.store.shards import Shards

PAGE = 500
_KINDS = [pattern.rpartition(":")[2] for pattern in OF_A_CHAT.values()]


@dataclass(frozen=True)
class Traces:
    shards: Shards

    async def find(self, account: str, person: str | None = None) -> set[tuple[str, str]]:
        """Each person with each of their chats: for one person, or for all of an account's."""
        start = f"{account}\t" if person is None else f"{account}\t{person}\t"
        members = [member for link in self.shards async for member in _members(link, start)]
        pairs = (member.partition("\t")[2].rpartition("\t") for member in members)
        return {(who, chat) for who, _, chat in pairs if chat and person in (None, who)}

    async def add(self, account: str, person: str, chat: str) -> None:
        link = self.shards.of_chat(chat)
        await link.script("note_people", chat=chat, account=account, others=[person])

    async def remove(self, account: str, person: str, chat: str) -> None:
        link = self.shards.of_chat(chat)
        await link.command("ZREM", link.key("traces"), f"{account}\t{person}\t{chat}")

    async def is_complete(self, link: Link, account: str) -> bool:
        """Whether the shard also lists what was stored of the account before it had the index."""
        return await link.command("ZSCORE", link.key("traces"), f"{account}\t") is not None

    async def mark_complete(self, link: Link, account: str) -> None:
        """The mark lies in the index, so the two expire together."""
        if await link.command("EXISTS", link.key("traces")):
            await link.command("ZADD", link.key("traces"), 0, f"{account}\t")

    async def prune_page(self, link: Link, after: str, until: str = "+") -> str:
        """Takes some chats off that have expired. Returns where to go on, or nothing at the end."""
        page = {"from": f"({after}", "to": until, "kinds": _KINDS}
        return str(await link.script("prune_traces", alone=False, past_limit=True, **page) or "")

    async def prune_account(self, link: Link, account: str) -> None:
        after = account
        while after := await self.prune_page(link, after, f"({account}\n"):
            pass

    async def forget_account(self, account: str) -> None:
        for link in self.shards:
            await self.prune_account(link, account)
            await link.command("ZREM", link.key("traces"), f"{account}\t")


async def scan_chats(link: Link, start: str) -> list[str]:
    """The chats of a shard that have any key, and whose names start so. No name has a wildcard."""
    head = link.key("state", "*").partition("*")[0]
    keys = {key async for page in link.scan(f"{head}{start}*") for key in page}
    return sorted({key.removeprefix(head).rpartition(":")[0] for key in keys})


async def _members(link: Link, start: str) -> AsyncIterator[str]:
    """Those that begin with `start`, whose last character is a tab."""
    key, after, end = link.key("traces"), start, f"({start[:-1]}\n"
    while page := await link.command("ZRANGE", key, f"({after}", end, "BYLEX", "LIMIT", 0, PAGE):
        for member in page:
            yield member
        after = page[-1]
