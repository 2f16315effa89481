"""Failed turns and dead letters, and what became of an order to retry or drop one."""

from lastword_producer.reports.report import Report, moment
from lastword_producer.reports.turns import final_of
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect


async def ask_again(store: Store, turn: str) -> Report:
    failed = (await Inspect(store.shards).situation(turn)).turn
    again, made = await store.retries.retry_failed(failed)
    sentence = f"Turn {turn} {'is' if made else 'was already'} asked again as turn {again}."
    return {"id": turn, "asked_again_as": again, "changed": made, "summary": sentence}


async def failed_turns(store: Store, limit: int) -> Report:
    found = await Inspect(store.shards).situations(await store.retries.list_failed(limit))
    return {
        "total": (await store.watch.backlog()).counts["failed"],
        **await _left_out(store),
        "turns": [
            {
                "id": at.turn.id,
                "chat": at.turn.chat,
                "failed_at": moment(at.turn.finished_at or 0, "milliseconds"),
                "error": at.turn.error or final_of(at.turn).notice,
            }
            for at in found
        ],
    }


async def dead_letters(store: Store, limit: int) -> Report:
    turns = [at.turn for at in await Inspect(store.shards).latest_dead(limit)]
    return {
        "total": (await store.watch.backlog()).counts["dead"],
        **await _left_out(store),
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


async def _left_out(store: Store) -> Report:
    away = [link.shard for link in await store.shards.list_away()]
    return {"shards_away": away} if away else {}


async def retry(store: Store, turn: str) -> Report:
    again, made = await Inspect(store.shards).retry(turn)
    sentence = f"Turn {turn} {'is' if made else 'was already'} retried as turn {again}."
    return {"id": turn, "retried_as": again, "changed": made, "summary": sentence}


async def drop(store: Store, turn: str) -> Report:
    dropped = await Inspect(store.shards).drop(turn)
    sentence = f"Turn {turn} {'has' if dropped else 'had already'} left the dead letters."
    return {"id": turn, "changed": dropped, "summary": sentence}
