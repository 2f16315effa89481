"""Says in a sentence where a turn is, and what it waits for. No I/O."""

from dataclasses import replace

from lastword_shared import codec
from lastword_shared.model.address import TERMINAL
from lastword_shared.model.receipts import Receipts
from lastword_shared.model.turn import TurnRecord
from lastword_shared.store.turns.inspect import TurnSnapshot
from .callers import Caller
from .reports import counted, duration, moment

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
    """One sentence on where the turn is, and what it waits for."""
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
