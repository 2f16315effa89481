"""`lastword status`."""

import asyncio
from collections.abc import Collection

from lastword.operate.printer import Printer, Table
from lastword_producer.operations.status import report
from lastword_producer.operations.table import Report, duration
from lastword_shared.errors import Unavailable
from lastword_shared.store import Store

WATCH_SECONDS = 1


async def watch(store: Store, accounts: Collection[str], printer: Printer) -> None:
    """Redis must be there at first. A later outage is something to watch."""
    latest = await report(store, accounts)
    while True:
        printer.start_over()
        printer.show(latest, view)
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
        *(("provider down", _outage(down)) for down in status["providers_down"]),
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


def _outage(down: Report) -> str:
    where = f", on the account {down['account']}" if down["account"] else ""
    return f"{down['name']}, {down['kind']} for {duration(down['seconds'])}{where}"
