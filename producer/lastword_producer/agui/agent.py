"""The responder that calls an outside agent, and decides what each end of a run means."""

import logging
import secrets
import time
from dataclasses import replace

import orjson

from lastword_producer.agent.responder import Assignment, Ending, Exchange, PassingFault
from lastword_producer.agui.draft import Draft
from lastword_producer.agui.endpoint import Endpoint
from lastword_producer.agui.grammar import malformed
from lastword_producer.agui.interrupts import prompt_for, resume_entry, tools_of
from lastword_producer.agui.messages import read_call, to_wire
from lastword_producer.agui.run import Run
from lastword_producer.decoding import valid_value
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.health import Outage
from lastword_producer.providers.loose import Json, as_object, as_objects, as_string
from lastword_producer.tools.approval import ApprovalRules
from lastword_shared.protocol.messages import Native
from lastword_shared.protocol.prompts import Prompt
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.protocol.wording import one_line
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber

log = logging.getLogger(__name__)

PROTOCOL_VERSION = "1.0"
MALFORMED_TRIES = 3
MOST_EXPIRIES = 3
REWOUND_CHARACTERS = 50_000
"""A state of up to this length is kept a second time, so that `/retry` can go back to it."""
_ERROR_CHARACTERS = 300

_LATER, _TELL = "Please try again in a few minutes.", "Please tell whoever runs the bot."
_WORDS = {
    Kind.DENIED: ("The agent refused this bot's credentials.", _TELL),
    Kind.NOT_FOUND: ("The agent is not at the address that this bot has for it.", _TELL),
    Kind.THROTTLED: ("The agent is limiting requests.", _LATER),
    Kind.UNAVAILABLE: ("The agent is out of reach.", _LATER),
    Kind.STALLED: ("The agent is not responding.", _LATER),
    Kind.TOO_LONG: ("That is more than the agent takes at once.", "Send less, or send /new."),
    Kind.REJECTED: ("The agent rejected the request.", f"If that goes on: {_TELL.lower()}"),
    Kind.UNFINISHED: ("The agent could not finish its answer.", "Please try again."),
    Kind.EMPTY: ("The agent's answer was empty.", "Please try again, or put it another way."),
}
_UNREADABLE = ("The agent's answer could not be read.", "Please try again.")


class OutsideAgent:
    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = settings.of_agent(name)
        self._name = f"agent:{name}"
        """It stands for the agent where a provider's name would: in health, turns and history."""
        agent, limits = self._settings.agent, settings.limits
        event_bytes = max(limits.request_bytes, 2 * limits.file_bytes)
        self._endpoint = Endpoint(settings.agents[name], agent.stall_seconds, event_bytes)
        self._scrub = Scrubber(secrets_of(settings))
        self._rules = ApprovalRules(agent)

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        self._begin(assignment)
        if outage := await assignment.health.outage(self._name, last_resort=True):
            detail = f"skipped as {outage.kind.value}"
            return self._ending_for(Failure(outage.kind, detail, outage.retry_after))
        tries = 0
        while True:
            tries += 1
            try:
                return await self._run(assignment)
            except Failure as failure:
                log.warning("%s failed: %s", self._name, self._scrub(failure.detail))
                if failure.kind.passing:
                    outage = Outage(failure.kind, failure.retry_after)
                    await assignment.health.report(self._name, outage)
                if failure.kind is not Kind.BROKEN or tries == MALFORMED_TRIES:
                    return self._ending_for(failure)

    async def close(self) -> None:
        await self._endpoint.close()

    def _begin(self, assignment: Assignment) -> None:
        turn, state = assignment.turn, assignment.state
        state.provider = self._name
        if not state.exchange.thread:
            state.kept = _kept_at_first(turn, self._name)
            state.exchange.thread = state.kept["thread"]
            native = Native(self._name, {"id": turn.id})
            state.messages[0] = replace(state.messages[0], native=native)
        if assignment.writer.attempt.number > 1:
            _withdraw(assignment, len(assignment.writer.closed_segments))

    async def _run(self, assignment: Assignment) -> Ending:
        state, exchange = assignment.state, assignment.state.exchange
        # A checkpoint starts the wait afresh, so an agent that always breaks after one needs this.
        if (runs := exchange.runs + 1) > self._settings.agent.max_steps:
            raise Failure(Kind.UNFINISHED, f"{exchange.runs} runs broke off")
        exchange.runs = runs
        question = replace(state.messages[0], files=tuple(assignment.files))
        asked, *since = to_wire([question, *state.messages[1:]], self._name)
        earlier = [wire for turn in assignment.history for wire in to_wire(turn, self._name)]
        draft = Draft(since)
        resume = _resume(assignment, draft)
        request = _request(assignment, [*earlier, asked, *draft.messages])
        ids = {message["id"] for message in earlier}
        run = Run(assignment, self._name, self._settings.limits, draft, ids)
        try:
            await self._endpoint.run(request | ({"resume": resume} if resume else {}), run)
            interrupts = _interrupts(run)
        except Failure:
            _withdraw(assignment, run.saved_segments)
            raise
        await run.settle()
        return self._ending_of(assignment, run, interrupts)

    def _ending_of(self, assignment: Assignment, run: Run, interrupts: list[Json]) -> Ending:
        end, state, writer = as_object(run.end), assignment.state, assignment.writer
        if end["type"] == "RUN_ERROR":
            said = one_line(self._scrub(end["message"]))[:_ERROR_CHARACTERS]
            raise Failure(Kind.UNFINISHED, f"RUN_ERROR: {said}")
        # An interrupted thread takes nothing but its resume. So the chat does without it until
        # then, or another member's question would be answered with this person's prompt.
        state.kept["thread"] = "" if interrupts else state.exchange.thread
        if interrupts:
            return self._pause(assignment, run, interrupts)
        if as_object(end.get("outcome")).get("type") == "cancelled":
            return Ending("stopped")
        has_answered = writer.media or any(segment.text.strip() for segment in writer.segments)
        if not (has_answered or assignment.turn.resumes):
            raise Failure(Kind.EMPTY, "the run ended with no text")
        return Ending("truncated" if run.is_truncated else "done")

    def _pause(self, assignment: Assignment, run: Run, interrupts: list[Json]) -> Ending:
        """Asks the interrupts, unless the agent keeps asking someone who is no longer there."""
        state = assignment.state
        outcomes = {each.decision.outcome for each in assignment.turn.decided if each.decision}
        if outcomes == {"cancelled"}:
            return Ending("done")
        expiries = state.exchange.expiries + 1 if outcomes == {"expired"} else 0
        if expiries == MOST_EXPIRIES:
            raise Failure(Kind.UNFINISHED, f"it asked again after {expiries} expiries in a row")
        results = sum(message.role == "tool" for message in state.messages)
        state.exchange = Exchange(
            state.exchange.thread,
            interrupts=interrupts,
            approved=_approved(assignment),
            results=results,
            expiries=expiries,
        )
        return Ending("done", prompts=tuple(self._prompt(each, run) for each in interrupts))

    def _prompt(self, interrupt: Json, run: Run) -> Prompt:
        waiting = run.draft.waiting_calls().get(as_string(interrupt.get("toolCallId")))
        call = read_call(waiting) if waiting else None
        prompt = prompt_for(interrupt, call)
        latest = time.time() + self._rules.seconds
        prompt = replace(prompt, expires_at=min(prompt.expires_at or latest, latest))
        if rule := self._rules.approvers_for(tools_of(interrupt, call)):
            return replace(prompt, approvers=rule.approvers, ask_in=rule.chat or "")
        return prompt

    def _ending_for(self, failure: Failure) -> Ending | PassingFault:
        cause, remedy = _WORDS.get(failure.kind, _UNREADABLE)
        error = f"{self._name}: {self._scrub(failure.detail)}"
        remembered = not failure.kind.blames_the_request
        ending = Ending("failed", f"⚠️ {cause} {remedy}", error, remembered)
        return PassingFault(cause, ending, failure.retry_after) if failure.kind.passing else ending


def run_input(thread: str, messages: list[Json], state: object, about: Json) -> Json:
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "threadId": thread,
        "runId": secrets.token_hex(10),
        "messages": messages,
        "state": state,
        "tools": [],
        "context": [],
        "forwardedProps": {"lastword": about},
    }


def _request(assignment: Assignment, messages: list[Json]) -> Json:
    turn, state, sender = assignment.turn, assignment.state, assignment.turn.message.sender
    about: Json = {
        "chat": turn.chat,
        "turn": turn.id,
        "attempt": assignment.writer.attempt.number,
        "sender": {"id": sender.id, "name": sender.name},
    }
    if turn.decided:
        about["resumed"] = {"approved": _approved(assignment), "results": state.exchange.results}
    kept = orjson.Fragment(state.kept["state"])
    return run_input(state.exchange.thread, messages, kept, about)


def _kept_at_first(turn: TurnRecord, agent: str) -> dict[str, str]:
    """A conversation's thread is named after its first turn. A retry takes the last answer's
    changes to the state back, as it takes that answer out of the history."""
    kept = turn.kept if turn.kept.get("agent") == agent else {}
    state = kept.get("state", "{}")
    if turn.retry_of:
        state = kept.get(f"before {turn.retry_of}", state)
    before = {f"before {turn.id}": state} if len(state) <= REWOUND_CHARACTERS else {}
    return {"agent": agent, "thread": kept.get("thread") or turn.id, "state": state} | before


def _approved(assignment: Assignment) -> dict[str, bool]:
    """All the decisions of this question so far. A `resume` has only the latest."""
    latest = {prompt.ref: prompt.is_approved for prompt in assignment.turn.decided}
    return assignment.state.exchange.approved | latest


def _resume(assignment: Assignment, draft: Draft) -> list[Json]:
    """Returns the decisions that the agent has yet to act on, and leaves in the draft only their
    calls without a result. Any other such call is from a run that broke, and a model refuses it."""
    interrupts = {each["id"]: each for each in assignment.state.exchange.interrupts}
    waiting, entries, calls = draft.waiting_calls(), [], set()
    for prompt in assignment.turn.decided:
        interrupt = interrupts[prompt.ref]
        call = as_string(interrupt.get("toolCallId"))
        if call in waiting or not any(m.get("toolCallId") == call for m in draft.messages):
            entries.append(resume_entry(interrupt, prompt))
            calls.add(call)
    # An interrupt that names no call may be about any of them.
    draft.drop_waiting_calls(but=waiting if "" in calls else calls)
    return entries


def _interrupts(run: Run) -> list[Json]:
    outcome, found = as_object(as_object(run.end).get("outcome")), run.legacy_interrupts
    if outcome.get("type") == "interrupt":
        found = as_objects(outcome.get("interrupts"))
        if not (found and all(isinstance(each.get("id"), str) for each in found)):
            raise malformed("an outcome of interrupt needs interrupts, each with an id")
    return list({each["id"]: each for each in valid_value(found)}.values())


def _withdraw(assignment: Assignment, segments: int) -> None:
    """Takes the chat back to the last checkpoint. A tool that ran then was lost with its run."""
    assignment.writer.withdraw(segments)
    for tool in assignment.state.tools:
        assignment.writer.tool(replace(tool, state="failed") if tool.state == "running" else tool)
