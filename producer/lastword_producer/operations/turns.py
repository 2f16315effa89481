"""Turns, each with where it is, its timeline and its receipts."""

from dataclasses import asdict

from lastword_producer.operations import prompts
from lastword_producer.operations.table import Report, moment
from lastword_producer.operations.whereabouts import owner_of, receipts_of, whereabouts
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.turn import TurnRecord
from lastword_shared.store import Store
from lastword_shared.store.turns.inspect import Inspector, TurnSnapshot


async def one(store: Store, turn: str) -> Report:
    return _described(await Inspector(store.shards).snapshot(turn))


async def latest(store: Store, chat: str | None, sender: str | None, limit: int) -> Report:
    """The latest turns of a chat, of a person, or of a person in a chat. The oldest comes first."""
    inspect, address = Inspector(store.shards), None if chat is None else Address.parse(chat)
    if sender is not None:
        found = await inspect.snapshots(await store.people.find_turns(sender, limit, chat))
    elif address:
        found = await inspect.latest_turns(address, limit)
    else:
        raise InvalidInput("name a chat, such as telegram:1001, or a sender")
    return {"chat": chat, "sender": sender, "turns": [_described(at) for at in found]}


def _described(at: TurnSnapshot) -> Report:
    turn, receipts, final = at.turn, receipts_of(at.turn), final_of(at.turn)
    return {
        "id": turn.id,
        "chat": turn.chat,
        "state": turn.state,
        "summary": whereabouts(at),
        "source": turn.source,
        "sender": turn.sender or None,
        "sender_name": _sender_name(turn) or None,
        "accepted_at": moment(turn.accepted_at, "milliseconds"),
        "owner": None if turn.settled else owner_of(at),
        "question": turn.question,
        "answer": final.text,
        "files": [media.name for media in final.media],
        "attempts": len(turn.attempts),
        "usage": {"input": turn.input_tokens, "output": turn.output_tokens},
        "cached_tokens": turn.cached_tokens,
        "status": turn.status or None,
        "provider": turn.provider or None,
        "error": turn.error or None,
        "reason": turn.reason or None,
        "retry_of": turn.retry_of or None,
        "retried_as": turn.retried_as or None,
        "resumes": turn.resumes or None,
        "prompts": prompts.of_turn(turn),
        "asked_again_as": turn.asked_again_as or None,
        "trace_id": turn.trace.split("-")[1] if turn.trace else None,
        "timeline": _timeline(turn),
        "delivery": {
            "receipts": [asdict(receipt) for receipt in receipts.pages],
            "error": receipts.error or None,
            "unknown_sends": receipts.unknown_sends,
            "moved_to": receipts.moved_to or None,
        },
    }


def final_of(turn: TurnRecord) -> Final:
    try:
        return turn.final or Final()
    except ValueError:  # that may be the very fault that someone is looking for
        return Final()


def _sender_name(turn: TurnRecord) -> str:
    try:
        return turn.message.sender.name
    except ValueError:
        return ""


def _timeline(turn: TurnRecord) -> list[Report]:
    milestones = {
        "accepted": turn.accepted_at,
        "first text": turn.first_text_at,
        "stop": turn.stopped_at,
        "final": turn.finished_at,
        "ack": turn.acked_at,
        "dead": turn.dead_at,
        "dropped": turn.dropped_at,
    }
    steps: list[tuple[float, str, str | None]] = [
        (at, event, None) for event, at in milestones.items() if at
    ]
    # Within one millisecond, an attempt comes after the acceptance and before all else.
    steps[1:1] = [(at, f"attempt {n}", who) for n, (at, who) in enumerate(turn.attempts, 1)]
    return [
        {"at": moment(at, "milliseconds"), "event": event, "worker": worker}
        for at, event, worker in sorted(steps, key=lambda step: step[0])
    ]


async def ask_again(store: Store, turn: str) -> Report:
    failed = (await Inspector(store.shards).snapshot(turn)).turn
    again, made = await store.retries.retry_failed(failed)
    sentence = f"Turn {turn} {'is' if made else 'was already'} asked again as turn {again}."
    return {"id": turn, "asked_again_as": again, "changed": made, "summary": sentence}


async def failed_turns(store: Store, limit: int) -> Report:
    found = await Inspector(store.shards).snapshots(await store.retries.list_failed(limit))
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
    turns = [at.turn for at in await Inspector(store.shards).latest_dead(limit)]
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
    again, made = await Inspector(store.shards).retry(turn)
    sentence = f"Turn {turn} {'is' if made else 'was already'} retried as turn {again}."
    return {"id": turn, "retried_as": again, "changed": made, "summary": sentence}


async def drop(store: Store, turn: str) -> Report:
    dropped = await Inspector(store.shards).drop(turn)
    sentence = f"Turn {turn} {'has' if dropped else 'had already'} left the dead letters."
    return {"id": turn, "changed": dropped, "summary": sentence}
