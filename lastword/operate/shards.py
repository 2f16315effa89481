"""`lastword shards` and `lastword reshard`."""

from contextlib import aclosing

from pydantic import SecretStr, TypeAdapter, ValidationError

from lastword.operate.printer import Table
from lastword_producer.reports.report import Report, counted
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.address import Address
from lastword_shared.settings import Settings
from lastword_shared.settings.fields import RedisUrl
from lastword_shared.store import Store
from lastword_shared.store.layout import Move
from lastword_shared.store.link import Link
from lastword_shared.store.resharding import Resharding, has_chats
from lastword_shared.store.shards import Shards


async def listing(store: Store, chat: str | None) -> Report:
    links = [store.shards.of_chat(Address.parse(chat))] if chat else list(store.shards)
    backlogs = await store.shards.ask_reachable(store.watch.backlog_of, links)

    def describe(link: Link) -> Report:
        unacked = backlogs[link].counts["unacked"] if link in backlogs else None
        place = {"shard": link.shard, "prefix": link.key.prefix, "primary": link.server.name}
        return place | {"is_away": link not in backlogs, "unacked": unacked}

    return {"shards": [describe(link) for link in links]}


def view(report: Report) -> list[Table]:
    rows = [
        (s["shard"], s["prefix"], s["primary"] or "-", "AWAY" if s["is_away"] else s["unacked"])
        for s in report["shards"]
    ]
    return [[("SHARD", "PREFIX", "PRIMARY", "UNACKED"), *rows]]


def checked_url(text: str) -> str:
    try:
        url: SecretStr = TypeAdapter(RedisUrl).validate_python(text.strip())
    except ValidationError as error:  # Its own text would quote the password.
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"--from {problem}") from None
    return url.get_secret_value()


async def reshard(settings: Settings, url: str, source_url: str) -> Report:
    """Moves the deployment at `source_url` onto the shards that the settings name, at `url`."""
    if not (count := settings.shard_count):
        raise InvalidInput("set LASTWORD_SHARDS to the number of shards, or name a Cluster")

    def open_shards(url: str, count: int | None) -> aclosing[Shards]:
        return aclosing(Shards(url, settings.prefix, settings.retention_seconds, count))

    async with open_shards(url, count) as target, open_shards(source_url, None) as unknown:
        stored, is_in_place = await target.layout.read(), url == source_url
        if stored == count and (is_in_place or await has_chats(target)):
            summary = f"The deployment already has {counted(count, 'shard')}, so nothing was moved."
            return {"shards": count, "moved": {}, "summary": summary}
        before = await unknown.layout.read()
        if isinstance(stored, Move) and stored.after != count:
            raise InvalidInput(
                f"finish the move that was begun, with LASTWORD_SHARDS={stored.after}"
            )
        if not is_in_place and isinstance(stored, int) and stored != count:
            raise InvalidInput(f"the new Redis already has a deployment with {stored} shards")
        before = before.before if isinstance(before, Move) else before
        async with open_shards(source_url, before) as source:
            resharding = Resharding(source, target, is_in_place)
            await resharding.run()
    moved = resharding.moved
    summary = (
        f"Moved {counted(moved['turns'], 'chat')} and {counted(moved['turn'], 'turn')} "
        f"onto {counted(count, 'shard')}."
    )
    return {"shards": count, "moved": dict(moved), "summary": summary}
