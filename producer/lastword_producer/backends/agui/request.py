"""What an outside agent is sent: its thread, its state and the conversation."""

from dataclasses import replace

import orjson

from lastword_producer.backends.responder import Assignment
from lastword_shared.codec import Json
from .messages import paired, to_wire
from .progress import RunState

PROTOCOL_VERSION = "1.0"
BROKE_OFF = (
    "My answer broke off here. When the question comes again, I will go on from this point, and "
    "will not repeat what I have said or the calls above."
)
_PAUSED = "paused "


def run_input(thread: str, run: str, messages: list[Json], state: object, about: Json) -> Json:
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "threadId": thread,
        "runId": run,
        "messages": messages,
        "state": state,
        "tools": [],
        "context": [],
        "forwardedProps": {"lastword": about},
    }


def request_for(assignment: Assignment, run: str, messages: list[Json], resume: list[Json]) -> Json:
    turn, state, sender = assignment.turn, assignment.checkpoint, assignment.turn.message.sender
    about: Json = {
        "chat": turn.chat,
        "conversation": state.kept.get("conversation") or state.exchange.thread,
        "turn": turn.id,
        "attempt": assignment.writer.attempt.number,
        "sender": {"id": sender.id, "name": sender.name},
    }
    if assignment.language:
        about["language"] = assignment.language
    if turn.resumed_prompts:
        about["resumed"] = {"approved": approved(assignment), "results": state.exchange.results}
    if state.exchange.repeated_at:
        about["repeated"] = True
    if turn.may_stay_silent:
        about["scheduled"] = True
    if metadata := assignment.terms.metadata:
        about["metadata"] = metadata
    kept = orjson.Fragment(state.kept["state"])
    request = run_input(state.exchange.thread, run, messages, kept, about)
    return request | ({"resume": resume} if resume else {})


def conversation(assignment: Assignment, agent: str) -> tuple[list[Json], list[Json]]:
    """Returns the messages up to the question, and those that the agent has added since.

    After a break, the question follows what was kept once more. Agno takes a last tool result for
    a resume, and ADK gives its model only what comes before the last question.
    """
    messages = assignment.checkpoint.messages
    repeated_at = assignment.checkpoint.exchange.repeated_at
    question = replace(messages[0], files=tuple(assignment.files))
    asked, *since = to_wire([question, *messages[repeated_at or 1 :]], agent)
    earlier = [wire for turn in assignment.history for wire in to_wire(paired(turn), agent)]
    if repeated_at:
        first, *kept = to_wire([replace(question, files=()), *messages[1:repeated_at]], agent)
        broke_off = {"id": f"{asked['id']}-broke", "role": "assistant", "content": BROKE_OFF}
        earlier += [first | {"id": f"{asked['id']}-first"}, *kept, broke_off]
    return [*earlier, asked], since


def approved(assignment: Assignment) -> dict[str, bool]:
    """All the decisions of this question so far, except for the approvals from before a break."""
    exchange = assignment.checkpoint.exchange
    latest = assignment.turn.resumed_prompts if exchange.interrupts else ()
    return exchange.approved | {prompt.ref: prompt.is_approved for prompt in latest}


def take_up_conversation(assignment: Assignment, agent: str) -> None:
    """Reads the thread and the state from the chat. A retry takes the last answer's changes to the
    state back, as it takes that answer out of the history."""
    turn, state = assignment.turn, assignment.checkpoint
    # Another member may have changed the state while this question waited for its decisions.
    kept = next(
        (each for each in (turn.conversation.kept, state.kept) if each.get("agent") == agent), {}
    )
    value = kept.get(f"before {turn.retry_of}") or kept.get("state", "{}")
    if turn.resumes:
        before = {name: text for name, text in kept.items() if name.startswith("before ")}
    else:
        before, thread = {f"before {turn.id}": value}, kept.get("thread", "")
        is_usable = thread and not (thread.startswith(_PAUSED) or turn.retry_of)
        state.exchange.thread = thread if is_usable else turn.id
        state.exchange.erased_at = assignment.writer.erased_at or ""
    lasting = {"agent": agent, "conversation": assignment.conversation_id, "state": value}
    # The chat has no thread unless a run ends cleanly, however else the turn may end.
    state.kept = lasting | before | {"thread": ""}


def keep_thread(assignment: Assignment, progress: RunState, is_paused: bool) -> None:
    """Leaves the thread to the chat's next turn, if it holds just what the history does.

    A paused thread takes nothing but its resume. So it is marked, or another member's question
    would be answered with this person's prompt.
    """
    turn, state = assignment.turn, assignment.checkpoint
    thread = state.exchange.thread
    was_overtaken = turn.resumes and turn.conversation.kept.get("thread") != _PAUSED + thread
    if not (was_overtaken or state.exchange.repeated_at or progress.may_know_the_erased):
        state.kept["thread"] = _PAUSED + thread if is_paused else thread
