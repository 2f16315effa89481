"""`lastword turn` and `lastword turns`."""

from datetime import datetime

from lastword.operate import prompts
from lastword.operate.printer import Table
from lastword_producer.operations.table import Report, shortened


def view_one(turn: Report) -> list[Table]:
    usage = turn["usage"]
    facts = {
        "turn": turn["id"],
        "chat": turn["chat"],
        "sender": _sender_of(turn),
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
        "trace": turn["trace_id"],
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


def view_sender(report: Report) -> list[Table]:
    if not report["turns"]:
        return [[["No turn from someone with this id or name is stored."]]]
    rows = [
        (
            t["id"],
            t["accepted_at"],
            t["chat"],
            _sender_of(t),
            shortened(t["question"], 30),
            t["summary"],
        )
        for t in report["turns"]
    ]
    return [[("TURN", "ACCEPTED", "CHAT", "SENDER", "QUESTION", "WHERE IT IS"), *rows]]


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


def _sender_of(turn: Report) -> str:
    return f"{turn['sender'] or ''} {shortened(turn['sender_name'] or '', 30)}".strip()
