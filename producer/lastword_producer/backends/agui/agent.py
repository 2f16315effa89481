"""The responder that calls an outside agent, and decides what each end of a run means."""

import asyncio
import logging
import secrets
from contextlib import suppress
from dataclasses import replace

from lastword_producer.backends.approvals import LEFT_UNDONE
from lastword_producer.backends.builtin.providers.base import (
    AGAIN,
    LATER,
    TELL,
    Failure,
    FailureKind,
)
from lastword_producer.backends.builtin.providers.chain import Outage
from lastword_producer.backends.responder import Assignment, Ending, Exchange, PassingFault
from lastword_shared.codec import Json, as_object, as_string
from lastword_shared.errors import Fenced, LimitExceeded
from lastword_shared.model.messages import ModelMessage, Native
from lastword_shared.model.model_text import one_line
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber
from .endpoint import AgentEndpoint, NotTaken
from .interrupts import asks_for, resume_for
from .messages import MessageBuilder, waiting_calls
from .progress import RunState
from .request import (
    approved,
    conversation,
    keep_thread,
    request_for,
    run_input,
    take_up_conversation,
)
from .run import Run
from .state import KEPT_BYTES

log = logging.getLogger(__name__)

MALFORMED_TRIES = 3
MOST_EXPIRIES = 3
_ERROR_CHARACTERS = 300
_SCRUBBED_CHARACTERS = 100_000

STATE_DROPPED = "⚠️ The agent's state grew too large to keep, so it will start from an empty one."
_WORDS = {
    FailureKind.DENIED: ("The agent refused this bot's credentials.", TELL),
    FailureKind.NOT_FOUND: ("The agent is not at the address that this bot has for it.", TELL),
    FailureKind.THROTTLED: ("The agent is limiting requests.", LATER),
    FailureKind.UNAVAILABLE: ("The agent is out of reach.", LATER),
    FailureKind.STALLED: ("The agent is not responding.", LATER),
    FailureKind.TOO_LONG: (
        "That is more than the agent takes at once.",
        "Send less, or send /new.",
    ),
    FailureKind.REJECTED: ("The agent rejected the request.", f"If that goes on: {TELL.lower()}"),
    FailureKind.UNFINISHED: ("The agent could not finish its answer.", AGAIN),
    FailureKind.EMPTY: (
        "The agent's answer was empty.",
        "Please try again, or put it another way.",
    ),
}
_UNREADABLE = ("The agent's answer could not be read.", AGAIN)


class OutsideAgent:
    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = settings.of_agent(name)
        self._name = f"agent:{name}"
        """It stands for the agent where a provider's name would: in health, turns and history."""
        agent, limits = self._settings.agent, settings.limits
        event_bytes = max(limits.request_bytes, 2 * limits.file_bytes)
        self._endpoint = AgentEndpoint(settings.agents[name], agent.stall_seconds, event_bytes)
        self._scrub = Scrubber(secrets_of(settings))

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        progress = RunState(assignment, self._name)
        self._begin(assignment, progress)
        try:
            return await self._answer(assignment, progress)
        except asyncio.CancelledError:  # The turn was stopped, or is out of time.
            with suppress(Fenced, LimitExceeded):
                progress.say(progress.close_at_the_end())
            raise
        except LimitExceeded as limit:  # There may be no room for another line.
            if line := progress.close_at_the_end():
                return Ending("truncated", f"✂️ The answer was cut short: {limit}. {line}")
            raise

    async def close(self) -> None:
        await self._endpoint.close()

    def _begin(self, assignment: Assignment, progress: RunState) -> None:
        turn, state = assignment.turn, assignment.checkpoint
        state.provider = self._name
        if not state.exchange.thread:
            native = Native(self._name, {"id": turn.id})
            state.messages[0] = replace(state.messages[0], native=native)
        if not state.exchange.runs:  # Otherwise the checkpoint has a newer state than the chat.
            take_up_conversation(assignment, self._name)
        state.kept["thread"] = ""
        if assignment.writer.attempt.number > 1:
            progress.withdraw()

    async def _answer(self, assignment: Assignment, progress: RunState) -> Ending | PassingFault:
        await progress.account_for_a_break()
        resume = resume_for(assignment.checkpoint.exchange.interrupts, progress.open_decisions)
        if resume is None or (progress.was_sent and _outcomes(assignment) == {"cancelled"}):
            return _leave_undone(assignment, progress)
        if outage := await assignment.health.outage(self._name, last_resort=True):
            detail = f"skipped as {outage.kind.value}"
            return self._ending_for(Failure(outage.kind, detail, outage.retry_after))
        tries = 0
        while True:
            tries += 1
            try:
                return await self._run(assignment, progress, [] if progress.was_sent else resume)
            except Failure as failure:
                log.warning("%s failed: %s", self._name, self._scrub(failure.detail))
                await progress.account_for_a_break()
                if failure.kind.passing:
                    outage = Outage(failure.kind, failure.retry_after)
                    await assignment.health.report(self._name, outage)
                if failure.kind is not FailureKind.BROKEN or tries == MALFORMED_TRIES:
                    return self._ending_for(failure)

    async def _run(self, assignment: Assignment, progress: RunState, resume: list[Json]) -> Ending:
        exchange = assignment.checkpoint.exchange
        # A checkpoint starts the wait afresh, so an agent that always breaks after one needs this.
        if exchange.runs >= self._settings.agent.max_steps:
            raise Failure(FailureKind.UNFINISHED, f"{exchange.runs} runs broke off")
        if progress.was_sent:
            await progress.start_again()
        earlier, since = conversation(assignment, self._name)
        draft = MessageBuilder(since, {message["id"] for message in earlier})
        _drop_calls_that_nobody_decided(draft, exchange)
        request = request_for(assignment, [*earlier, *draft.messages], resume)
        run = Run(assignment, self._name, self._settings.limits, draft, progress)
        await progress.note_request()
        try:
            if assignment.writer.interrupted.is_set():
                await progress.note_refusal()
                return Ending("stopped")
            await self._endpoint.run(request, run)
            interrupts = run.interrupts()
        except NotTaken:
            await progress.note_refusal()
            raise
        except Failure:
            progress.withdraw()
            raise
        except asyncio.CancelledError:
            with suppress(LimitExceeded):
                run.note_messages()  # The history then names the tool that a stop cut off.
            raise
        await run.settle()
        ending = self._ending_of(assignment, progress, run, interrupts)
        if run.has_lost_its_state and not ending.notice:
            log.warning("the state of %s is over %d bytes, and is not kept", self._name, KEPT_BYTES)
            return replace(ending, notice=STATE_DROPPED)
        return ending

    def _ending_of(
        self, assignment: Assignment, progress: RunState, run: Run, interrupts: list[Json]
    ) -> Ending:
        end, state = as_object(run.end), assignment.checkpoint
        if end["type"] == "RUN_ERROR":
            said = one_line(self._scrub(end["message"][:_SCRUBBED_CHARACTERS])[:_ERROR_CHARACTERS])
            progress.say(progress.close_at_the_end())
            raise Failure(FailureKind.UNFINISHED, f"RUN_ERROR: {said}")
        if as_object(end.get("outcome")).get("type") == "cancelled":
            progress.say(progress.close_at_the_end())
            return Ending("stopped")
        state.approved_call = ""
        if interrupts:
            return self._pause(assignment, progress, interrupts)
        has_spoken = any(segment.text.strip() for segment in assignment.writer.segments)
        if progress.lacks_a_result and not has_spoken:
            progress.say(progress.close_decisions())
            return Ending("done")
        has_answered = any(m.role == "assistant" and m.text.strip() for m in state.messages)
        if not (has_answered or assignment.writer.media or assignment.turn.resumes):
            raise Failure(FailureKind.EMPTY, "the run ended with no text")
        if not waiting_calls(state.messages):  # Its model would refuse the thread from now on.
            keep_thread(assignment, progress, is_paused=False)
        return Ending("truncated" if run.is_truncated else "done")

    def _pause(self, assignment: Assignment, progress: RunState, interrupts: list[Json]) -> Ending:
        """Asks the interrupts, unless the agent keeps asking someone who is no longer there."""
        state, outcomes = assignment.checkpoint, _outcomes(assignment)
        before = state.exchange
        if outcomes == {"cancelled"}:
            return Ending("done")
        expiries = before.expiries + 1 if outcomes == {"expired"} else 0
        if expiries == MOST_EXPIRIES:
            raise Failure(
                FailureKind.UNFINISHED, f"it asked again after {expiries} expiries in a row"
            )
        try:
            asks = asks_for(interrupts, waiting_calls(state.messages))
        except LimitExceeded as problem:
            notice = f"⚠️ I had something to ask, and could not: {problem}."
            return Ending("failed", notice, str(problem))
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

    def _ending_for(self, failure: Failure) -> Ending | PassingFault:
        cause, remedy = _WORDS.get(failure.kind, _UNREADABLE)
        error = f"{self._name}: {self._scrub(failure.detail)}"
        remembered = not failure.kind.blames_the_request
        ending = Ending("failed", f"⚠️ {cause} {remedy}", error, remembered)
        return PassingFault(cause, ending, failure.retry_after) if failure.kind.passing else ending


def _outcomes(assignment: Assignment) -> set[str]:
    return {each.decision.outcome for each in assignment.turn.resumed_prompts if each.decision}


def _leave_undone(assignment: Assignment, progress: RunState) -> Ending:
    """Ends the question without the agent. Someone who has moved on needs no word of it."""
    progress.close_decisions()
    assignment.checkpoint.messages.append(ModelMessage("assistant", LEFT_UNDONE))
    if _outcomes(assignment) != {"cancelled"}:
        assignment.writer.text(LEFT_UNDONE)
    return Ending("done")


def _drop_calls_that_nobody_decided(draft: MessageBuilder, exchange: Exchange) -> None:
    """A resume may bring only its own calls without a result, since a model refuses any other."""
    named = {as_string(interrupt.get("toolCallId")) for interrupt in exchange.interrupts}
    if "" not in named:  # An interrupt that names no call may be about any of them.
        draft.drop_waiting_calls(but=named.union(*exchange.calls.values()))


QUESTION = "This is a check of the connection. Use no tool, and answer with the one word OK."
_ADVICE = {
    FailureKind.DENIED: "check its headers",
    FailureKind.NOT_FOUND: "check the path of its url, and whether that needs a final slash",
    FailureKind.UNAVAILABLE: "check that it runs, and its url",
}


class _Ending:
    """It listens for the end of a run, and for nothing else."""

    has_ended = awaits_a_tool = False
    error = ""

    async def hear(self, event: Json) -> None:
        self.has_ended = event["type"] in ("RUN_FINISHED", "RUN_ERROR")
        if event["type"] == "RUN_ERROR":
            self.error = f"its run failed ({event['message']}): see its log"


async def probe_agent(name: str, settings: Settings) -> str:
    """Returns what is wrong, or nothing. The question has a thread of its own."""
    stall_seconds = settings.of_agent(name).agent.stall_seconds
    endpoint = AgentEndpoint(settings.agents[name], stall_seconds, settings.limits.request_bytes)
    thread, ending = f"doctor-{secrets.token_hex(8)}", _Ending()
    about: Json = {"chat": "api:doctor", "conversation": thread, "turn": thread, "attempt": 1}
    about["sender"] = {"id": "", "name": ""}
    question = {"id": thread, "role": "user", "content": QUESTION}
    try:
        await endpoint.run(run_input(thread, [question], {}, about), ending)
    except Failure as failure:
        return f"{failure.detail}: {_ADVICE.get(failure.kind, 'see its log')}"
    finally:
        await endpoint.close()
    return one_line(Scrubber(secrets_of(settings))(ending.error))[:300]
