"""`lastword retry`, `lastword dead` and `lastword forget`."""

from lastword.operate.console import Report, Table, counted, moment
from lastword_shared.accounts.erasure import forget_chat
from lastword_shared.protocol.address import Address
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect


async def ask_again(store: Store, turn: str) -> Report:
    failed = (await Inspect(store.shards).situation(turn)).turn
    again, made = await store.retries.retry_failed(failed)
    sentence = f"Turn {turn} {'is' if made else 'was already'} asked again as turn {again}."
    return {"id": turn, "asked_again_as": again, "changed": made, "summary": sentence}


async def dead_letters(store: Store, limit: int) -> Report:
    turns = [at.turn for at in await Inspect(store.shards).latest_dead(limit)]
    return {
        "total": (await store.watch.backlog()).counts["dead"],
        "turns": [
            {
                "id": turn.id,
                "chat": turn.chat,
                "dead_at": moment(turn.dead_at or 0, "milliseconds"),
                "reason": turn.reason,
            }
            for turn in turns
        ],
    }


def view_dead_letters(report: Report) -> list[Table]:
    rows = [(t["id"], t["chat"], t["dead_at"], t["reason"]) for t in report["turns"]]
    if not rows:
        return [[["There are no dead letters."]]]
    count = f"The latest {len(rows)} of {counted(report['total'], 'dead letter')}."
    return [[("TURN", "CHAT", "DIED", "REASON"), *rows], [[count]]]


async def retry(store: Store, turn: str) -> Report:
    again, made = await Inspect(store.shards).retry(turn)
    sentence = f"Turn {turn} {'is' if made else 'was already'} retried as turn {again}."
    return {"id": turn, "retried_as": again, "changed": made, "summary": sentence}


async def drop(store: Store, turn: str) -> Report:
    dropped = await Inspect(store.shards).drop(turn)
    sentence = f"Turn {turn} {'has' if dropped else 'had already'} left the dead letters."
    return {"id": turn, "changed": dropped, "summary": sentence}


async def forget(store: Store, chat: str) -> Report:
    erased = await forget_chat(store, Address.parse(chat))
    turns, threads = sum(erased.values()), [name for name in erased if name != chat]
    also = f" and its {counted(len(threads), 'thread')}" if threads else ""
    sentence = f"Erased {chat}{also}: {counted(turns, 'turn')}."
    return {"chat": chat, "threads": threads, "turns": turns, "summary": sentence}
