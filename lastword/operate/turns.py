"""`lastword turn` and `lastword turns`."""

from dataclasses import asdict
from datetime import datetime

from lastword.operate import prompts
from lastword.operate.console import Report, Table, moment, shortened
from lastword.operate.whereabouts import ledger_of, owner_of, whereabouts
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import Final
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect, Situation


async def one(store: Store, turn: str) -> Report:
    return _described(await Inspect(store.shards).situation(turn))


async def of_chat(store: Store, chat: str, limit: int) -> Report:
    found = await Inspect(store.shards).latest_turns(Address.parse(chat), limit)
    return {"chat": chat, "turns": [_described(at) for at in found]}


def view_one(turn: Report) -> list[Table]:
    usage = turn["usage"]
    facts = {
        "turn": turn["id"],
        "chat": turn["chat"],
        "owner": turn["owner"],
        "source": turn["source"],
        "retry of": turn["retry_of"],
        "resumes": turn["resumes"],
        "question": shortened(turn["question"], 200),
        "answer": shortened(turn["answer"], 200),
        "files": ", ".join(turn["files"]),
        "status": turn["status"],
        "provider": turn["provider"],
        "tokens": any(usage.values()) and f"{usage['input']} in, {usage['output']} out",
        "cached tokens": turn["cached_tokens"] and f"{turn['cached_tokens']} of those in",
        "agent error": turn["error"],
        "delivery error": turn["delivery"]["error"],
        "unknown sends": turn["delivery"]["unknown_sends"],
        "moved to": turn["delivery"]["moved_to"],
    }
    start = datetime.fromisoformat(turn["accepted_at"])
    timeline = [
        (
            step["at"],
            f"+{(datetime.fromisoformat(step['at']) - start).total_seconds():.3f} s",
            step["event"],
            step["worker"] or "",
        )
        for step in turn["timeline"]
    ]
    receipts = [
        (f"page {number}", receipt["kind"], f"message {receipt['message_id'] or 'without an id'}")
        for number, receipt in enumerate(turn["delivery"]["receipts"], 1)
    ]
    known = [fact for fact in facts.items() if fact[1]]
    return [[[turn["summary"]]], known, *prompts.view_each(turn["prompts"]), timeline, receipts]


def view_chat(report: Report) -> list[Table]:
    if not report["turns"]:
        return [[[f"No turn of {report['chat']} is stored. A thread is a chat of its own."]]]
    rows = [
        (
            t["id"],
            t["accepted_at"],
            shortened(t["question"] or f"({t['source']})", 30),
            t["summary"],
        )
        for t in report["turns"]
    ]
    return [[("TURN", "ACCEPTED", "QUESTION", "WHERE IT IS"), *rows]]


def _described(at: Situation) -> Report:
    turn, ledger, final = at.turn, ledger_of(at.turn), _final_of(at.turn)
    return {
        "id": turn.id,
        "chat": turn.chat,
        "state": turn.state,
        "summary": whereabouts(at),
        "source": turn.source,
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
        "timeline": _timeline(turn),
        "delivery": {
            "receipts": [asdict(receipt) for receipt in ledger.pages],
            "error": ledger.error or None,
            "unknown_sends": ledger.unknown_sends,
            "moved_to": ledger.moved_to or None,
        },
    }


def _final_of(turn: TurnRecord) -> Final:
    try:
        return turn.final or Final()
    except ValueError:  # that may be the very fault that someone is looking for
        return Final()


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
