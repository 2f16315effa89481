"""`lastword status`."""

import asyncio
from collections.abc import Collection
from dataclasses import asdict

from lastword.operate.console import Console, Report, Table, duration
from lastword.operate.whereabouts import whereabouts
from lastword.stack import ALL_ROLES
from lastword_shared.errors import Unavailable
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect, Situation

WATCH_SECONDS = 1
OLDEST_SHOWN = 5


async def report(store: Store, accounts: Collection[str]) -> Report:
    inspect = Inspect(store.shards)
    backlog = await store.watch.backlog()
    away = await store.shards.list_away() if store.shards.count else []
    finals = await inspect.situations([backlog.oldest_final] if backlog.oldest_final else [])
    oldest = await inspect.oldest_unacked(OLDEST_SHOWN)
    failed = await inspect.situations(await store.retries.list_failed(OLDEST_SHOWN))
    return {
        "workers": {role: [] for role in ALL_ROLES} | await inspect.workers(),
        "backlog": backlog.counts,
        "parked_accounts": {
            name: seconds for name in accounts if (seconds := await inspect.parked_for(name))
        },
        "oldest_unacked_final": _waiting(finals[0], finals[0].turn.finished_at) if finals else None,
        "oldest_unacked": [_waiting(at, at.turn.accepted_at) for at in oldest],
        "shards_away": [link.shard for link in away],
        "providers_down": [asdict(provider) for provider in await store.providers.list_down()],
        "latest_failed": [_waiting(at, at.turn.finished_at) for at in failed],
    }


async def watch(store: Store, accounts: Collection[str], console: Console) -> None:
    """Redis must be there at first. A later outage is something to watch."""
    latest = await report(store, accounts)
    while True:
        console.start_over()
        console.show(latest, view)
        await asyncio.sleep(WATCH_SECONDS)
        try:
            latest = await report(store, accounts)
        except Unavailable as error:
            latest = {"error": str(error)}


def view(status: Report) -> list[Table]:
    if "error" in status:
        return [[[status["error"]]]]
    counts, final = status["backlog"], status["oldest_unacked_final"]
    workers = [
        (role, len(names), ", ".join(names) or "NONE RUNNING")
        for role, names in status["workers"].items()
    ]
    backlog = [
        ("unacked turns", counts["unacked"]),
        ("agent jobs", f"{counts['jobs']} ({counts['jobs_waiting']} waiting)"),
        ("waiting for a model", counts["waiting_for_model"]),
        ("chats to deliver", f"{counts['chats']} ({counts['chats_waiting']} waiting)"),
        ("unacked finals", counts["finals"]),
        ("oldest unacked final", f"{duration(final['seconds'])}, {final['id']}" if final else "-"),
        ("failed turns", counts["failed"]),
        ("dead letters", counts["dead"]),
        *(("shard away", f"{shard}, which is not counted") for shard in status["shards_away"]),
        *(
            ("provider down", f"{down['name']}, {down['kind']} for {duration(down['seconds'])}")
            for down in status["providers_down"]
        ),
        *(
            ("parked account", f"{name}, for {duration(seconds)} more")
            for name, seconds in status["parked_accounts"].items()
        ),
    ]
    return [
        workers,
        backlog,
        _table_of("OLDEST UNACKED", status["oldest_unacked"]),
        _table_of("LATEST FAILED", status["latest_failed"]),
    ]


def _table_of(title: str, turns: list[Report]) -> Table:
    rows = [(t["id"], t["chat"], duration(t["seconds"]), t["summary"]) for t in turns]
    return rows and [(title, "CHAT", "AGE", "WHERE IT IS"), *rows]


def _waiting(at: Situation, since: float | None) -> Report:
    return {
        "id": at.turn.id,
        "chat": at.turn.chat,
        "seconds": round(at.now - (since or at.now), 3),
        "summary": whereabouts(at),
    }
