"""The responder that calls an outside agent: it starts a run, or rejoins one that goes on."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from lastword_producer.backends.failures import Failure, FailureKind, Outage
from lastword_producer.backends.responder import (
    Assignment,
    Checkpoint,
    Ending,
    Exchange,
    OpenRun,
    PassingFault,
)
from lastword_shared.codec import Json, as_string
from lastword_shared.errors import Fenced, LimitExceeded
from lastword_shared.model.composing import sentences
from lastword_shared.model.messages import Native
from lastword_shared.model.turn_limits import cut_short
from lastword_shared.notices import Notice
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.terms import Terms
from lastword_shared.tasks import in_background
from .endings import ending_for, ending_of, leave_undone, outcomes_of
from .endpoint import AgentEndpoint, NotTaken, RunLost
from .interrupts import further_prompt, resume_for
from .messages import MessageBuilder, failed, waiting_calls
from .pauses import decisions_as_results
from .progress import RunState
from .request import (
    conversation,
    keep_thread,
    request_for,
    take_up_conversation,
)
from .run import Run, RunRules
from .steering import Steering

log = logging.getLogger(__name__)

MOST_STEPS = 10_000
MALFORMED_TRIES = 3
STOP_TRIES = 3
JOB_LOST = Notice("outside.job_lost")


class OutsideAgent:
    def __init__(self, name: str, settings: Settings, guard: Guard | None = None) -> None:
        self._settings = settings.of_agent(name)
        self._name = f"agent:{name}"
        """It stands for the agent where a provider's name would: in health, turns and history."""
        agent, limits = self._settings.agent, settings.limits
        entry, event_bytes = settings.agents[name], max(limits.request_bytes, 2 * limits.file_bytes)
        self._endpoint = AgentEndpoint(entry, agent, event_bytes, guard)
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
                return Ending("truncated", sentences(cut_short(limit), line))
            raise

    async def stop_run(self, state: Checkpoint, terms: Terms) -> bool:
        """A run whose connection failed at once may be going on too, if the agent has such runs."""
        run, is_over = state.exchange.run, False
        if run and (run.is_offered or self._endpoint.has_offered_to_rejoin):
            for pause in range(STOP_TRIES if run.is_offered else 1):
                await asyncio.sleep(pause)
                if is_over := await self._endpoint.stop(run.id):
                    break
        if run and run.is_offered and not is_over:
            log.warning("%s could not be told to stop a run", self._name)
            return False
        state.exchange.run = None
        return True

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
        """Rejoins the open run or starts one, until either gives the turn an end."""
        state, failures = assignment.checkpoint, 0
        while True:
            try:
                if state.exchange.run:
                    ending = await self._rejoin(assignment, progress, state.exchange.run)
                else:
                    ending = await self._start(assignment, progress)
                if ending:
                    return ending
            except Failure as failure:
                log.warning("%s failed: %s", self._name, self._scrub(failure.detail))
                if not state.exchange.run:
                    await progress.account_for_a_break()
                if failure.kind.passing:
                    outage = Outage(failure.kind, failure.retry_after)
                    await assignment.health.report(self._name, outage)
                failures += 1
                may_repeat = failure.kind is FailureKind.BROKEN and not state.exchange.run
                if not may_repeat or failures == MALFORMED_TRIES:
                    return ending_for(failure, self._rules)

    async def _start(
        self, assignment: Assignment, progress: RunState
    ) -> Ending | PassingFault | None:
        exchange = assignment.checkpoint.exchange
        await progress.account_for_a_break()
        waiting = waiting_calls(assignment.checkpoint.messages)
        if prompt := further_prompt(exchange.interrupts, waiting, progress.open_decisions):
            keep_thread(assignment, progress, is_paused=True)
            return Ending("done", prompts=(prompt,))
        resume = resume_for(exchange.interrupts, progress.open_decisions)
        if resume is None or (progress.was_sent and outcomes_of(assignment) == {"cancelled"}):
            return leave_undone(assignment, progress)
        if outage := await assignment.health.outage(self._name, last_resort=True):
            detail = f"skipped as {outage.kind.value}"
            return ending_for(Failure(outage.kind, detail, outage.retry_after), self._rules)
        # A checkpoint starts the wait afresh, so an agent that always breaks after one needs this.
        if exchange.runs >= self._settings.agent.max_steps:
            raise Failure(FailureKind.UNFINISHED, f"{exchange.runs} runs broke off")
        if progress.was_sent:
            await progress.start_again()
        run, messages = self._prepare(assignment, progress)
        decided = decisions_as_results(exchange.interrupts, resume)
        run.draft.messages += filter(failed, decided)
        request = request_for(assignment, progress.next_run(), messages + decided, resume)
        await progress.note_request(request["runId"], self._endpoint.has_offered_to_rejoin)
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
            await self._abandon(assignment, progress, run, failure)
            raise

    async def _rejoin(
        self, assignment: Assignment, progress: RunState, open_run: OpenRun
    ) -> Ending | PassingFault | None:
        """Follows the run from its last checkpoint, also if the agent may know nothing of it."""
        run, _ = self._prepare(assignment, progress)
        events = self._endpoint.rejoin(open_run.id, open_run.after, run)
        try:
            return await self._follow(assignment, progress, run, events)
        except RunLost as lost:
            if open_run.is_offered and not lost.may_start_again:
                progress.leave_run()
                progress.say(progress.close_at_the_end())
                return Ending("failed", JOB_LOST, f"{self._name}: it has lost the run")
            await progress.lose_run()
        except Failure as failure:
            if not open_run.is_offered:
                await self._abandon(assignment, progress, run, failure)
            elif not failure.kind.passing:
                await self._abandon(assignment, progress, run, failure)
                raise
            elif not run.has_got_on:
                raise
        return None

    async def _abandon(
        self, assignment: Assignment, progress: RunState, run: Run, failure: Failure
    ) -> None:
        """Leaves a run that has failed. One that has come to its end keeps what it said, and one
        that cannot be stopped stays open, so that no other starts beside it."""
        was_offered = assignment.checkpoint.exchange.can_rejoin
        if run.is_settled or not await self.stop_run(assignment.checkpoint, assignment.terms):
            return
        if was_offered and failure.kind is FailureKind.BROKEN:
            await progress.lose_run()
        else:
            progress.withdraw()

    def _prepare(self, assignment: Assignment, progress: RunState) -> tuple[Run, list[Json]]:
        """Returns a listener that goes on from the checkpoint, and the messages up to there."""
        exchange = assignment.checkpoint.exchange
        earlier, since = conversation(assignment, self._name)
        draft = MessageBuilder(since, {message["id"] for message in earlier})
        if not (exchange.run and exchange.run.after):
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
        return await ending_of(assignment, progress, run)


def _drop_calls_that_nobody_decided(draft: MessageBuilder, exchange: Exchange) -> None:
    """A resume may bring only its own calls without a result, since a model refuses any other."""
    named = {as_string(interrupt.get("toolCallId")) for interrupt in exchange.interrupts}
    if "" not in named:  # An interrupt that names no call may be about any of them.
        draft.drop_waiting_calls(but=named.union(*exchange.calls.values()))
