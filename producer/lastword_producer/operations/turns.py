"""Where turns are: each with what it waits for, its timeline and its receipts."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared import codec
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import Decision
from lastword_shared.model.receipts import Receipt, Receipts
from lastword_shared.model.turn import TurnRecord, TurnState
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.prompts.prompts import AskedPrompt
from lastword_shared.store.turns.inspect import TurnSnapshot
from .ignored import IgnoredReport, list_ignored
from .prompts import ExplainedPrompt, explained, view_prompts
from .table import (
    After,
    Caller,
    Context,
    OneChat,
    Report,
    Table,
    TurnId,
    TurnLimit,
    WrongUsage,
    counted,
    duration,
    moment,
    operation,
    shortened,
    table,
)

UNNAMED_WORKER = "a worker"


def as_seen_by(caller: Caller, at: TurnSnapshot) -> TurnSnapshot:
    """Takes the workers' names out for a token that is limited to accounts."""
    if caller.accounts is None:
        return at
    attempts = tuple((began, UNNAMED_WORKER) for began, _ in at.turn.progress.attempts)
    progress = at.turn.progress.model_copy(update={"attempts": attempts})
    chat = {**at.chat, "owner": UNNAMED_WORKER} if at.chat.get("owner") else at.chat
    return replace(at, turn=at.turn.model_copy(update={"progress": progress}), chat=chat)


def whereabouts(at: TurnSnapshot) -> str:
    match at.turn.state:
        case "scheduled":
            when = moment(at.turn.scheduled_for or 0)
            if at.turn.cron:
                when += f", and then by {at.turn.cron} in {at.turn.time_zone}"
            if "paused" in at.chat and at.turn.source == "agent":
                when += ", but not while its chat is paused"
            return f"Scheduled: the watchdog starts it at {when}{_unless_running(at, 'watchdog')}."
        case "queued":
            return f"Queued: it waits {_for_an_agent(at)}."
        case "running":
            obstacle = _obstacle(at)
            return f"Running: {_writing(at)}" + (f"; {obstacle}." if obstacle else ".")
        case "finished":
            return f"Answered but not yet delivered: {_obstacle(at) or _delivering(at)}."
        case "delivered":
            return _delivered(at.turn)
        case _:
            return _dead(at.turn)


def receipts_of(turn: TurnRecord) -> Receipts:
    try:
        return codec.load(Receipts, turn.delivery.receipts or "{}")
    except ValueError:
        return Receipts(error="its receipts cannot be read")


def has_failed(turn: TurnRecord) -> bool:
    """Whether it is a question that got a notice in place of its answer."""
    return (turn.progress.status, turn.request.kind) == ("failed", "question")


def owner_of(at: TurnSnapshot) -> str | None:
    leased = int(at.chat.get("lease_until", 0)) / 1000 > at.now
    return at.chat.get("owner") if leased else None


def _for_an_agent(at: TurnSnapshot) -> str:
    answering = at.chat.get("answering")
    if answering and answering != at.turn.id:
        return f"behind turn {answering}{_unless_running(at, 'agent')}"
    if (hold := at.turn.progress.hold_until or 0) > at.now:
        return f"{_until(at, hold)} for the rest of a long message"
    if not at.has_job:
        return f"for the watchdog to restore its job{_unless_running(at, 'watchdog')}"
    return f"for an agent to take it{_unless_running(at, 'agent')}"


def _writing(at: TurnSnapshot) -> str:
    progress = at.turn.progress
    worker, lease_until = progress.attempts[-1][1], progress.lease_until or 0
    if lease_until > at.now:
        doing = "was told to stop" if progress.stopped_at else "is writing"
        return f"{worker} {doing} the answer, in attempt {len(progress.attempts)}"
    if progress.waiting_since and not lease_until:
        waited, cause = duration(at.now - progress.waiting_since), progress.error
        return f"it has waited {waited} for a model ({cause}){_unless_running(at, 'agent')}"
    if at.has_job and (losses := progress.losses + bool(lease_until)) > 1:
        tool = f" in the tool {progress.tool}" if progress.tool else ""
        return (
            f"it lost its agent {losses} times in a row{tool}, so it waits for one that runs"
            f" no other kind of suspect{_unless_running(at, 'agent')}"
        )
    if (until := lease_until + progress.resume_ms / 1000) > at.now:
        return f"{worker} left it, so it waits {_until(at, until)} for its job to be retried"
    role, task = ("agent", "resume") if at.has_job else ("watchdog", "take it up")
    return f"{worker} left it, so it waits for the next {role} to {task}{_unless_running(at, role)}"


def _obstacle(at: TurnSnapshot) -> str | None:
    """What keeps the turn's text from its chat."""
    receipts = receipts_of(at.turn)
    error = f" (last error: {receipts.error})" if receipts.error else ""
    if receipts.dead:
        return f"it will be a dead letter ({receipts.dead})"
    if at.turn.chat.startswith(f"{TERMINAL}:"):
        return None if owner_of(at) else "it waits for `lastword chat` to be opened again"
    if "delivery" not in at.workers:
        return f"it waits for a delivery worker{_unless_running(at, 'delivery')}"
    if at.account_parked_for:
        return f"the whole account is parked {_until(at, at.now + at.account_parked_for)}{error}"
    if at.room_parked_for:
        return f"the chat is parked {_until(at, at.now + at.room_parked_for)} by a flood wait"
    if receipts.retry_at > at.now and receipts.failures:
        failed = counted(receipts.failures, "failed call")
        return f"it backs off {_until(at, receipts.retry_at)} after {failed}{error}"
    if at.shown_first not in (None, at.turn.id):
        return f"it is shown after turn {at.shown_first}"
    return None


def _delivering(at: TurnSnapshot) -> str:
    receipts = receipts_of(at.turn)
    if owner := owner_of(at):
        if receipts.intent:
            ago = duration(at.now - receipts.intent.at)
            return f"{owner} owns the chat, and began its latest {receipts.intent.call} {ago} ago"
        if (settles := max(receipts.doubts.values(), default=0)) > at.now:
            return f"{owner} owns the chat, and waits {_until(at, settles)} for a late edit"
        return f"{owner} owns the chat, and is delivering it within the rate budget"
    if lost := at.chat.get("owner"):
        return f"the lease of {lost} has lapsed, so it waits for another delivery worker"
    if (resumes := int(at.chat.get("not_before", 0)) / 1000) > at.now:
        return f"the chat waits {_until(at, resumes)} for its rate budget"
    if not at.is_due:
        return f"it waits for the watchdog to schedule its chat{_unless_running(at, 'watchdog')}"
    return "the chat is due, and waits for a delivery worker with room for it"


def _delivered(turn: TurnRecord) -> str:
    if turn.request.kind == "deleted":
        return "Not asked: its message was deleted first."
    if turn.missed_at:
        return f"Left to staff: its chat was paused{_second_chance(turn)}."
    messages = counted(len(receipts_of(turn).pages), "message")
    sentence = f"Delivered at {moment(turn.delivery.acked_at or 0)} in {messages}"
    if any(prompt.decision is None for prompt in turn.prompts):
        return f"{sentence}; it waits for a decision."
    if turn.resumed_as:
        return f"{sentence}; the answer goes on in turn {turn.resumed_as}."
    if (status := turn.progress.status) == "done":
        return f"{sentence}."
    cause = f" ({turn.progress.error})" if turn.progress.error else ""
    return f"{sentence}, but the answer ended as {status}{cause}{_second_chance(turn)}."


def _second_chance(turn: TurnRecord) -> str:
    if turn.asked_again_as:
        return f"; it was asked again as turn {turn.asked_again_as}"
    if has_failed(turn):
        return f"; `lastword retry {turn.id}` asks it again"
    return ""


def _dead(turn: TurnRecord) -> str:
    if again := turn.retried_as:
        since = f"it was retried as turn {again}"
    elif has_failed(turn) and turn.asked_again_as:
        since = f"it was asked again as turn {turn.asked_again_as}"
    elif turn.delivery.dropped_at:
        since = "it was dropped"
    elif has_failed(turn):
        since = f"its answer had failed, so `lastword dead retry {turn.id}` asks it again"
    else:
        since = f"`lastword dead retry {turn.id}` sends it again"
    return f"Dead since {moment(turn.delivery.dead_at or 0)} ({turn.delivery.reason}); {since}."


def _unless_running(at: TurnSnapshot, role: str) -> str:
    return "" if role in at.workers else f", and no `lastword {role}` is running"


def _until(at: TurnSnapshot, then: float) -> str:
    return f"until {moment(then)} ({duration(then - at.now)} from now)"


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
    limit: TurnLimit = 20,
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
