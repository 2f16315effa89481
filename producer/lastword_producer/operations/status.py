"""The live workers, the backlog and what has waited longest."""

import asyncio
from collections.abc import Collection
from dataclasses import asdict

from lastword_producer.operations.table import Report
from lastword_producer.operations.whereabouts import whereabouts
from lastword_shared.model import ALL_ROLES
from lastword_shared.store import Store
from lastword_shared.store.turns.inspect import Inspector, TurnSnapshot

OLDEST_SHOWN = 5


async def report(store: Store, accounts: Collection[str]) -> Report:
    inspect = Inspector(store.shards)
    backlog = await store.watch.backlog()
    away = await store.shards.list_away() if store.shards.count else []
    added = {} if store.link in away else await store.accounts.revisions()
    reachable = [name for name in {*accounts, *added} if store.shards.of_account(name) not in away]
    finals = await inspect.snapshots([backlog.oldest_final] if backlog.oldest_final else [])
    oldest = await inspect.oldest_unacked(OLDEST_SHOWN)
    failed = await inspect.snapshots(await store.retries.list_failed(OLDEST_SHOWN))
    return {
        "workers": {role: [] for role in ALL_ROLES} | await inspect.workers(),
        "backlog": backlog.counts,
        "parked_accounts": await _parked(inspect, sorted(reachable)),
        "oldest_unacked_final": _waiting(finals[0], finals[0].turn.finished_at) if finals else None,
        "oldest_unacked": [_waiting(at, at.turn.accepted_at) for at in oldest],
        "shards_away": [link.shard for link in away],
        "providers_down": [asdict(provider) for provider in await store.providers.list_down()],
        "latest_failed": [_waiting(at, at.turn.finished_at) for at in failed],
    }


async def _parked(inspect: Inspector, accounts: list[str]) -> dict[str, float]:
    waits = await asyncio.gather(*map(inspect.parked_for, accounts))
    return {name: seconds for name, seconds in zip(accounts, waits, strict=True) if seconds}


def _waiting(at: TurnSnapshot, since: float | None) -> Report:
    return {
        "id": at.turn.id,
        "chat": at.turn.chat,
        "seconds": round(at.now - (since or at.now), 3),
        "summary": whereabouts(at),
    }
