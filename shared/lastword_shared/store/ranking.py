"""Reads the shards' sorted sets of turns as if they were one."""

from lastword_shared.store.link import Link
from lastword_shared.store.shards import Shards


async def list_ranked(shards: Shards, kind: str, count: int) -> list[str]:
    """The first `count` turns, or the last if that is negative, by rising score."""
    span = (0, count - 1) if count > 0 else (count, -1)

    async def read(link: Link) -> list[tuple[float, str]]:
        if shards.count:  # A shard that migrates may still give its list, but none of its turns.
            await link.command("EXISTS", link.key("nothing"))
        flat = await link.command("ZRANGE", link.key(kind), *span, "WITHSCORES")
        for turn in flat[::2]:
            shards.remember(turn, link)
        return list(zip(map(float, flat[1::2]), flat[::2], strict=True))

    pages = await shards.ask_reachable(read)
    turns = [turn for _, turn in sorted(entry for page in pages.values() for entry in page)]
    return turns[:count] if count > 0 else turns[count:]
