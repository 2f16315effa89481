"""`lastword failed`, `lastword dead` and `lastword forget`."""

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report, counted
from lastword_shared.model.address import Address
from lastword_shared.redis.persistence import rewrite_files
from lastword_shared.store import Store
from lastword_shared.store.people.erasure import forget_chat


def view_failed(report: Report) -> list[Table]:
    rows = [(t["id"], t["chat"], t["failed_at"], t["error"]) for t in report["turns"]]
    if not rows:
        return [[["There are no failed turns."], *_left_out(report)]]
    count = f"The latest {len(rows)} of {counted(report['total'], 'failed turn')}."
    return [[("TURN", "CHAT", "FAILED", "CAUSE"), *rows], [[count], *_left_out(report)]]


def view_dead_letters(report: Report) -> list[Table]:
    rows = [(t["id"], t["chat"], t["dead_at"], t["reason"]) for t in report["turns"]]
    if not rows:
        return [[["There are no dead letters."], *_left_out(report)]]
    count = f"The latest {len(rows)} of {counted(report['total'], 'dead letter')}."
    return [[("TURN", "CHAT", "DIED", "REASON"), *rows], [[count], *_left_out(report)]]


def _left_out(report: Report) -> list[list[str]]:
    away = report.get("shards_away", ())
    return [[f"Shard {shard} is away, and is not counted."] for shard in away]


async def forget(store: Store, chat: str) -> Report:
    erased = await forget_chat(store, Address.parse(chat))
    turns, threads = sum(erased.values()), [name for name in erased if name != chat]
    also = f" and its {counted(len(threads), 'thread')}" if threads else ""
    caveat = (await rewrite_files(store.shards)).caveat
    sentence = f"Erased {chat}{also}: {counted(turns, 'turn')}. {caveat}".strip()
    return {"chat": chat, "threads": threads, "turns": turns, "summary": sentence}
