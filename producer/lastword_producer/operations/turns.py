"""Finds turns, and reports each with its timeline and its receipts."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import Decision
from lastword_shared.model.receipts import Receipt
from lastword_shared.model.turn import TurnRecord, TurnState
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.prompts.prompts import AskedPrompt
from lastword_shared.store.turns.inspect import TurnSnapshot
from .ignored import IgnoredReport, list_ignored
from .prompts import ExplainedPrompt, explained, view_prompts
from .reports import Report, Table, moment, shortened, table
from .table import After, Context, OneChat, TurnId, TurnPageLimit, WrongUsage, operation
from .whereabouts import as_seen_by, owner_of, receipts_of, whereabouts

Sender = Annotated[str | None, Field(description="A person's id, or words from their name.")]


class Milestone(TypedDict):
    at: str
    event: str
    worker: str | None
    # Only the event `decision` has the rest.
    prompt: NotRequired[str]
    by: NotRequired[str | None]
    choice: NotRequired[str]
    summary: NotRequired[str]
    resumed_as: NotRequired[str | None]


class Tokens(TypedDict):
    input: int
    output: int


class DeliveryReport(TypedDict):
    receipts: list[Receipt]
    error: str | None
    unknown_sends: int
    moved_to: str | None


class TurnReport(TypedDict):
    id: str
    chat: str
    state: TurnState
    summary: str
    source: str
    sender: str | None
    sender_name: str | None
    author: str | None
    accepted_at: str
    owner: str | None
    question: str
    answer: str
    files: list[str]
    attempts: int
    usage: Tokens
    cached_tokens: int
    status: str | None
    provider: str | None
    error: str | None
    reason: str | None
    retry_of: str | None
    retried_as: str | None
    resumes: str | None
    firing_of: str | None
    prompts: list[ExplainedPrompt]
    asked_again_as: str | None
    trace_id: str | None
    timeline: list[Milestone]
    delivery: DeliveryReport


class TurnList(TypedDict):
    chat: str | None
    sender: str | None
    turns: list[TurnReport]
    ignored: NotRequired[list[IgnoredReport]]
    next: str | None


def _view_turn(turn: Report) -> list[Table]:
    usage = turn["usage"]
    facts = {
        "turn": turn["id"],
        "chat": turn["chat"],
        "sender": _sender_of(turn),
        "author": turn["author"],
        "owner": turn["owner"],
        "source": turn["source"],
        "retry of": turn["retry_of"],
        "resumes": turn["resumes"],
        "firing of": turn["firing_of"],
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
    timeline = []
    for step in turn["timeline"]:
        since = (datetime.fromisoformat(step["at"]) - start).total_seconds()
        timeline.append((step["at"], f"+{since:.3f} s", step["event"], _detail_of(step)))
    receipts = [
        (f"page {number}", receipt["kind"], f"message {receipt['message_id'] or 'without an id'}")
        for number, receipt in enumerate(turn["delivery"]["receipts"], 1)
    ]
    known = [fact for fact in facts.items() if fact[1]]
    return [[[turn["summary"]]], known, *view_prompts(turn["prompts"]), timeline, receipts]


def _detail_of(step: Report) -> str:
    goes_on = f" It goes on in turn {step['resumed_as']}." if step.get("resumed_as") else ""
    return f"{step['worker'] or step.get('summary', '')}{goes_on}"


def _sender_of(turn: Report) -> str:
    return f"{turn['sender'] or ''} {shortened(turn['sender_name'] or '', 30)}".strip()


def _view_turns(report: Report) -> list[Table]:
    rows, is_of_a_chat = [], report["sender"] is None
    for t in report["turns"]:
        who = () if is_of_a_chat else (t["chat"], _sender_of(t))
        question = shortened(t["question"] or f"({t['source']})", 30)
        rows.append((t["id"], t["accepted_at"], *who, question, t["summary"]))
    if is_of_a_chat:
        nothing = f"No turn of {report['chat']} is stored. A thread is a chat of its own."
        return table(("TURN", "ACCEPTED", "QUESTION", "WHERE IT IS"), rows, nothing)
    heads = ("TURN", "ACCEPTED", "CHAT", "SENDER", "QUESTION", "WHERE IT IS")
    turns = table(heads, rows, "No turn from someone with this id or name is stored.")
    ignored = [(i["at"], i["chat"], _sender_of(i), i["summary"]) for i in report.get("ignored", ())]
    heads_of_ignored = ("LAST IGNORED", "CHAT", "SENDER", "WHY")
    return [*turns, [heads_of_ignored, *ignored]] if ignored else turns


@operation("read", route="GET /turns/{id}/timeline", command="turn", view=_view_turn)
async def get_timeline(context: Context, turn: TurnId) -> TurnReport:
    """Say where a turn is and what it waits for.

    Its timeline and its receipts come with that.
    """
    return _described(as_seen_by(context.caller, await context.store.inspector.snapshot(turn)))


@operation("read", route="GET /turns", command="turns", view=_view_turns)
async def find_turns(
    context: Context,
    chat: OneChat = None,
    *,
    sender: Sender = None,
    limit: TurnPageLimit = 20,
    after: After = None,
) -> TurnList:
    """List the latest turns of a chat or of a person, and where each is.

    The oldest comes first. For a person it also says why other messages of theirs were ignored.
    """
    store, address = context.store, None if chat is None else Address.parse(chat)
    query = ListQuery(limit, after, context.caller.accounts)
    if sender is not None:
        page = await store.inspector.in_order(await store.people.list_turns(sender, query, chat))
    elif address:
        page = await store.inspector.list_turns(address, query)
    else:
        raise WrongUsage("name a chat, such as telegram:1001, or a sender")
    turns = [_described(as_seen_by(context.caller, at)) for at in page.rows]
    report: TurnList = {"chat": chat, "sender": sender, "turns": turns, "next": page.next}
    if sender is not None:
        report["ignored"] = [] if after else await list_ignored(context, sender, address, limit)
    return report


def _described(at: TurnSnapshot) -> TurnReport:
    turn, receipts, final = at.turn, receipts_of(at.turn), final_of(at.turn)
    sender_name, question = name_and_question(turn)
    place = turn.chat, turn.id, turn.progress.finished_at or 0, turn.resumed_as
    prompts = [explained(AskedPrompt(prompt, *place)) for prompt in turn.prompts]
    return {
        "id": turn.id,
        "chat": turn.chat,
        "state": turn.state,
        "summary": whereabouts(at),
        "source": turn.source,
        "sender": turn.request.sender or None,
        "sender_name": sender_name or None,
        "author": turn.author or None,
        "accepted_at": moment(turn.accepted_at, "milliseconds"),
        "owner": None if turn.settled else owner_of(at),
        "question": question,
        "answer": final.text,
        "files": [media.name for media in final.media],
        "attempts": len(turn.progress.attempts),
        "usage": {"input": turn.progress.input_tokens, "output": turn.progress.output_tokens},
        "cached_tokens": turn.progress.cached_tokens,
        "status": turn.progress.status or None,
        "provider": turn.progress.provider or None,
        "error": turn.progress.error or None,
        "reason": turn.delivery.reason or None,
        "retry_of": turn.retry_of or None,
        "retried_as": turn.retried_as or None,
        "resumes": turn.resumes or None,
        "firing_of": turn.firing_of or None,
        "prompts": prompts,
        "asked_again_as": turn.asked_again_as or None,
        "trace_id": turn.request.trace.split("-")[1] if turn.request.trace else None,
        "timeline": _timeline(turn, prompts),
        "delivery": {
            "receipts": list(receipts.pages),
            "error": receipts.error or None,
            "unknown_sends": receipts.unknown_sends,
            "moved_to": receipts.moved_to or None,
        },
    }


def name_and_question(turn: TurnRecord) -> tuple[str, str]:
    with suppress(ValueError):  # A damaged message may be the very fault that someone looks for.
        return turn.message.sender.name, turn.question
    return "", ""


def final_of(turn: TurnRecord) -> Final:
    try:
        return turn.final or Final()
    except ValueError:  # that may be the very fault that someone is looking for
        return Final()


def _timeline(turn: TurnRecord, prompts: list[ExplainedPrompt]) -> list[Milestone]:
    milestones = {
        "accepted": turn.accepted_at,
        "first text": turn.progress.first_text_at,
        "stop": turn.progress.stopped_at,
        "final": turn.progress.finished_at,
        "ack": turn.delivery.acked_at,
        "dead": turn.delivery.dead_at,
        "dropped": turn.delivery.dropped_at,
    }
    steps = [_milestone(at, event) for event, at in milestones.items() if at]
    # Within one millisecond, an attempt comes after the acceptance and before all else.
    attempts = enumerate(turn.progress.attempts, 1)
    steps[1:1] = [_milestone(at, f"attempt {number}", worker) for number, (at, worker) in attempts]
    steps += [_decision(prompt, prompt.decision) for prompt in prompts if prompt.decision]
    return sorted(steps, key=lambda step: step["at"])


def _milestone(at: float, event: str, worker: str | None = None) -> Milestone:
    return {"at": moment(at, "milliseconds"), "event": event, "worker": worker}


def _decision(prompt: ExplainedPrompt, decision: Decision) -> Milestone:
    return {
        **_milestone(decision.at, "decision"),
        "prompt": prompt.id,
        "by": decision.by.name or decision.by.id or None,
        "choice": prompt.chosen.label if prompt.chosen else decision.outcome,
        "summary": prompt.summary,
        "resumed_as": prompt.resumed_as or None,
    }
