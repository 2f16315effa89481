"""The responder that calls an outside agent, and decides what each end of a run means."""

import asyncio
import logging
from collections.abc import Awaitable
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
from lastword_producer.backends.responder import (
    Assignment,
    Checkpoint,
    Ending,
    Exchange,
    PassingFault,
)
from lastword_shared.codec import Json, as_object, as_string
from lastword_shared.errors import Fenced, LimitExceeded
from lastword_shared.model.messages import ModelMessage, Native
from lastword_shared.model.model_text import one_line
from lastword_shared.model.turn import NO_REPLY
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber
from lastword_shared.tasks import in_background
from .endpoint import AgentEndpoint, NotTaken, RunLost
from .interrupts import asks_for, further_prompt, resume_for
from .messages import MessageBuilder, failed, waiting_calls
from .pauses import decisions_as_results
from .progress import RunState
from .request import (
    approved,
    conversation,
    keep_thread,
    request_for,
    take_up_conversation,
)
from .run import Run, RunRules
from .state import KEPT_BYTES
from .steering import Steering

log = logging.getLogger(__name__)

MOST_STEPS = 10_000
MALFORMED_TRIES = 3
STOP_TRIES = 3
MOST_EXPIRIES = 3
_ERROR_CHARACTERS = 300
_SCRUBBED_CHARACTERS = 100_000

STATE_DROPPED = "⚠️ The agent's state grew too large to keep, so it will start from an empty one."
JOB_LOST = (
    "⚠️ The agent was restarted and lost this job, and I did not start it again. A command may have "
    "run, so check that before you ask it to go on."
)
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
        entry, event_bytes = settings.agents[name], max(limits.request_bytes, 2 * limits.file_bytes)
        self._endpoint = AgentEndpoint(entry, agent, event_bytes)
        self._scrub = Scrubber(secrets_of(settings))
        self._rules = RunRules(self._name, limits, entry.max_steps or MOST_STEPS, self._scrub)

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        progress = RunState(assignment, self._name)
        self._begin(assignment, progress)
        try:
            return await self._answer(assignment, progress)
        except asyncio.CancelledError:
            if assignment.ending.is_set():  # The turn was stopped, or is out of time.
                with suppress(Fenced, LimitExceeded):
                    progress.say(progress.close_at_the_end())
            raise
        except LimitExceeded as limit:  # There may be no room for another line.
            if line := progress.close_at_the_end():
                return Ending("truncated", f"✂️ The answer was cut short: {limit}. {line}")
            raise

    async def stop_run(self, state: Checkpoint) -> bool:
        """A run whose connection failed at once may be going on too, if the agent has such runs."""
        exchange, is_over = state.exchange, False
        if exchange.run and (exchange.can_rejoin or self._endpoint.has_offered_to_rejoin):
            for pause in range(STOP_TRIES if exchange.can_rejoin else 1):
                await asyncio.sleep(pause)
                if is_over := await self._endpoint.stop(exchange.run):
                    break
        if is_over or not exchange.can_rejoin:
            exchange.run = ""
            return True
        log.warning("%s could not be told to stop a run", self._name)
        return False

    async def close(self) -> None:
        await self._endpoint.close()

    def _begin(self, assignment: Assignment, progress: RunState) -> None:
        turn, state = assignment.turn, assignment.checkpoint
        state.provider = self._name
        if not state.exchange.thread:
            native = Native(self._name, {"id": turn.id})
            state.messages[0] = replace(state.messages[0], native=native)
        if not state.exchange.has_begun:
            take_up_conversation(assignment, self._name)
        state.kept["thread"] = ""
        if assignment.writer.attempt.number > 1 and not state.exchange.run:
            progress.withdraw()

    async def _answer(self, assignment: Assignment, progress: RunState) -> Ending | PassingFault:
        """Rejoins the run for as long as that gets on, and starts one if there is none."""
        state, failures = assignment.checkpoint, 0
        while True:
            try:
                go_on = self._rejoin if state.exchange.run else self._start
                if ending := await go_on(assignment, progress):
                    return ending
            except Failure as failure:
                log.warning("%s failed: %s", self._name, self._scrub(failure.detail))
                if not state.exchange.run:
                    await progress.account_for_a_break()
                if failure.kind.passing:
                    outage = Outage(failure.kind, failure.retry_after)
                    await assignment.health.report(self._name, outage)
                failures += 1
                if failure.kind is not FailureKind.BROKEN or failures == MALFORMED_TRIES:
                    return self._ending_for(failure)

    async def _start(
        self, assignment: Assignment, progress: RunState
    ) -> Ending | PassingFault | None:
        """Starts a run. Returns None if that is to be rejoined."""
        exchange = assignment.checkpoint.exchange
        await progress.account_for_a_break()
        waiting = waiting_calls(assignment.checkpoint.messages)
        if prompt := further_prompt(exchange.interrupts, waiting, progress.open_decisions):
            keep_thread(assignment, progress, is_paused=True)
            return Ending("done", prompts=(prompt,))
        resume = resume_for(exchange.interrupts, progress.open_decisions)
        if resume is None or (progress.was_sent and _outcomes(assignment) == {"cancelled"}):
            return _leave_undone(assignment, progress)
        if outage := await assignment.health.outage(self._name, last_resort=True):
            detail = f"skipped as {outage.kind.value}"
            return self._ending_for(Failure(outage.kind, detail, outage.retry_after))
        # A checkpoint starts the wait afresh, so an agent that always breaks after one needs this.
        if exchange.runs >= self._settings.agent.max_steps:
            raise Failure(FailureKind.UNFINISHED, f"{exchange.runs} runs broke off")
        if progress.was_sent:
            await progress.start_again()
        run, messages = self._prepare(assignment, progress)
        decided = decisions_as_results(exchange.interrupts, resume)
        run.draft.messages += filter(failed, decided)
        request = request_for(assignment, progress.next_run(), messages + decided, resume)
        await progress.note_request(request["runId"])
        if assignment.writer.interrupted.is_set():
            await progress.note_refusal()
            return Ending("stopped")
        try:
            return await self._follow(assignment, progress, run, self._endpoint.run(request, run))
        except NotTaken:
            await progress.note_refusal()
            raise
        except Failure as failure:
            if exchange.can_rejoin and failure.kind.passing:
                return None
            await self._abandon(assignment, progress, run)
            raise

    async def _rejoin(self, assignment: Assignment, progress: RunState) -> Ending | None:
        """Follows the run from its last checkpoint. Returns None if it is to be rejoined once more,
        or if a new one must be started."""
        exchange = assignment.checkpoint.exchange
        run, _ = self._prepare(assignment, progress)
        events = self._endpoint.rejoin(exchange.run or "", exchange.after, run)
        try:
            return await self._follow(assignment, progress, run, events)
        except RunLost as lost:
            may_start_again = lost.may_start_again or not exchange.can_rejoin
            progress.leave_run()
            if not may_start_again:
                progress.say(progress.close_at_the_end())
                return Ending("failed", JOB_LOST, f"{self._name}: it has lost the run")
            progress.withdraw()
        except Failure as failure:
            if exchange.can_rejoin and failure.kind.passing:
                if not run.has_got_on:
                    raise
            else:
                was_a_guess = not (exchange.can_rejoin or run.has_ended)
                await self._abandon(assignment, progress, run)
                if not was_a_guess:
                    raise
        return None

    async def _abandon(self, assignment: Assignment, progress: RunState, run: Run) -> None:
        """Leaves a run that has failed. One that has come to its end keeps what it said."""
        await self.stop_run(assignment.checkpoint)
        progress.leave_run()
        if not run.is_settled:
            progress.withdraw()

    def _prepare(self, assignment: Assignment, progress: RunState) -> tuple[Run, list[Json]]:
        """Returns a listener that goes on from the checkpoint, and the messages up to there."""
        exchange = assignment.checkpoint.exchange
        earlier, since = conversation(assignment, self._name)
        draft = MessageBuilder(since, {message["id"] for message in earlier})
        if not exchange.after:
            _drop_calls_that_nobody_decided(draft, exchange)
        steering = Steering(assignment, self._endpoint)
        return Run(assignment, self._rules, draft, progress, steering), [*earlier, *draft.messages]

    async def _follow(
        self, assignment: Assignment, progress: RunState, run: Run, events: Awaitable[None]
    ) -> Ending:
        steers = self._settings.agent.when_busy == "steer"
        try:
            async with in_background(*([run.steering.keep_sending()] if steers else ())):
                await events
        except asyncio.CancelledError:
            with suppress(LimitExceeded, Failure):
                run.note_messages()  # The history then names the tool that a stop cut off.
            raise
        progress.leave_run()
        interrupts = run.interrupts()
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
        waiting = waiting_calls(state.messages)
        if interrupts := interrupts or run.pauses.interrupts(waiting):
            return self._pause(assignment, progress, interrupts)
        has_spoken = any(segment.text.strip() for segment in assignment.writer.segments)
        if progress.lacks_a_result and not has_spoken:
            progress.say(progress.close_decisions())
            return Ending("done")
        if problem := run.pauses.problem(waiting):
            return Ending("failed", f"⚠️ {problem}", f"{self._name}: {problem}")
        has_answered = any(m.role == "assistant" and m.text.strip() for m in state.messages)
        if not (has_answered or assignment.writer.media or assignment.turn.resumes):
            if not assignment.turn.may_stay_silent:
                raise Failure(FailureKind.EMPTY, "the run ended with no text")
            state.messages.append(ModelMessage("assistant", NO_REPLY))
            return Ending("done")
        if not waiting:  # Its model would refuse the thread from now on.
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
