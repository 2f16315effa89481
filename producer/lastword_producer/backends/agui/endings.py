"""What the end of an outside agent's run, or its failure, means for the turn."""

import logging
from dataclasses import replace

from lastword_producer.backends.approvals import LEFT_UNDONE
from lastword_producer.backends.failures import AGAIN, LATER, REWORD, TELL, Failure, FailureKind
from lastword_producer.backends.responder import (
    Assignment,
    Ending,
    Exchange,
    PassingFault,
    outcome_of_failure,
)
from lastword_shared.codec import Json, as_object
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.model_text import one_line
from lastword_shared.model.turn import NO_REPLY
from lastword_shared.model.turn_limits import could_not_ask
from lastword_shared.notices import Notice
from .interrupts import asks_for
from .messages import waiting_calls
from .progress import RunState
from .request import (
    approved,
    keep_thread,
)
from .run import Run, RunRules
from .state import KEPT_BYTES

log = logging.getLogger(__name__)

MOST_EXPIRIES = 3
_ERROR_CHARACTERS = 300
_SCRUBBED_CHARACTERS = 100_000

STATE_DROPPED = Notice("outside.state_dropped")
_WORDS = {
    FailureKind.DENIED: (Notice("outside.denied"), TELL),
    FailureKind.NOT_FOUND: (Notice("outside.not_found"), TELL),
    FailureKind.THROTTLED: (Notice("outside.throttled"), LATER),
    FailureKind.UNAVAILABLE: (Notice("outside.unavailable"), LATER),
    FailureKind.STALLED: (Notice("outside.stalled"), LATER),
    FailureKind.TOO_LONG: (Notice("outside.too_long"), Notice("outside.send_less")),
    FailureKind.REJECTED: (Notice("outside.rejected"), Notice("outside.tell_if_it_goes_on")),
    FailureKind.UNFINISHED: (Notice("outside.unfinished"), AGAIN),
    FailureKind.EMPTY: (Notice("outside.empty"), REWORD),
}
_UNREADABLE = (Notice("outside.broken"), AGAIN)


async def ending_of(assignment: Assignment, progress: RunState, run: Run) -> Ending:
    """Settles a run that has come to its last event. Raises a Failure if that is no answer."""
    interrupts = run.interrupts()
    await run.settle()
    ending = _by_outcome(assignment, progress, run, interrupts)
    if run.has_lost_its_state and not ending.notice:
        log.warning("the state of %s is over %d bytes, and is not kept", run.rules.name, KEPT_BYTES)
        return replace(ending, notice=STATE_DROPPED)
    return ending


def _by_outcome(
    assignment: Assignment, progress: RunState, run: Run, interrupts: list[Json]
) -> Ending:
    end, state = as_object(run.end), assignment.checkpoint
    if end["type"] == "RUN_ERROR":
        said = one_line(run.rules.scrub(end["message"][:_SCRUBBED_CHARACTERS])[:_ERROR_CHARACTERS])
        progress.say(progress.close_at_the_end())
        raise Failure(FailureKind.UNFINISHED, f"RUN_ERROR: {said}")
    if as_object(end.get("outcome")).get("type") == "cancelled":
        progress.say(progress.close_at_the_end())
        return Ending("stopped")
    state.approved_call = ""
    waiting = waiting_calls(state.messages)
    if interrupts := interrupts or run.pauses.interrupts(waiting):
        return _pause(assignment, progress, interrupts)
    has_spoken = any(segment.text.strip() for segment in assignment.writer.segments)
    if progress.lacks_a_result and not has_spoken:
        progress.say(progress.close_decisions())
        return Ending("done")
    if problem := run.pauses.problem(waiting):
        return Ending("failed", problem, f"{run.rules.name}: {problem}")
    has_answered = any(m.role == "assistant" and m.text.strip() for m in state.messages)
    if not (has_answered or assignment.writer.media or assignment.turn.resumes):
        if not assignment.turn.may_stay_silent:
            raise Failure(FailureKind.EMPTY, "the run ended with no text")
        state.messages.append(ModelMessage("assistant", NO_REPLY))
        return Ending("done")
    if not waiting:  # Its model would refuse the thread from now on.
        keep_thread(assignment, progress, is_paused=False)
    return Ending("truncated" if run.is_truncated else "done")


def _pause(assignment: Assignment, progress: RunState, interrupts: list[Json]) -> Ending:
    """Asks the interrupts, unless the agent keeps asking someone who is no longer there."""
    state, outcomes = assignment.checkpoint, outcomes_of(assignment)
    before = state.exchange
    if outcomes == {"cancelled"}:
        return Ending("done")
    expiries = before.expiries + 1 if outcomes == {"expired"} else 0
    if expiries == MOST_EXPIRIES:
        raise Failure(FailureKind.UNFINISHED, f"it asked again after {expiries} expiries in a row")
    try:
        asks = asks_for(interrupts, waiting_calls(state.messages))
    except LimitExceeded as problem:
        return Ending("failed", could_not_ask(problem), str(problem))
    keep_thread(assignment, progress, is_paused=True)
    state.exchange = Exchange(
        before.thread,
        interrupts=interrupts,
        approved=approved(assignment),
        results=sum(message.role == "tool" for message in state.messages),
        expiries=expiries,
        calls={ask.prompt.ref: list(ask.calls) for ask in asks},
        shown_calls=[tool.call for each in assignment.writer.segments for tool in each.tools],
        repeated_at=before.repeated_at,
        erased_at=before.erased_at,
    )
    return Ending("done", prompts=tuple(ask.prompt for ask in asks))


def ending_for(failure: Failure, rules: RunRules) -> Ending | PassingFault:
    words = _WORDS.get(failure.kind, _UNREADABLE)
    error = f"{rules.name}: {rules.scrub(failure.detail)}"
    return outcome_of_failure(failure.kind, words, error, failure.retry_after)


def outcomes_of(assignment: Assignment) -> set[str]:
    return {each.decision.outcome for each in assignment.turn.resumed_prompts if each.decision}


def leave_undone(assignment: Assignment, progress: RunState) -> Ending:
    """Ends the question without the agent. Someone who has moved on needs no word of it."""
    progress.close_decisions()
    assignment.checkpoint.messages.append(ModelMessage("assistant", str(LEFT_UNDONE)))
    if outcomes_of(assignment) != {"cancelled"}:
        assignment.writer.text(assignment.wording.say(LEFT_UNDONE))
    return Ending("done")
