"""One attempt at a turn. It begins at the turn's checkpoint, has a responder answer, and ends in a
final or in a wait.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from lastword_producer.backends.responder import (
    Assignment,
    Checkpoint,
    Ending,
    PassingFault,
    Remark,
    Responder,
    RunStopper,
)
from lastword_producer.writing.publisher import Publisher
from lastword_producer.writing.writer import LATE_SECONDS, in_time
from lastword_shared import clock, codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import Fenced, InvalidInput, LimitExceeded, Outdated, Unavailable
from lastword_shared.model import history
from lastword_shared.model.address import TERMINAL
from lastword_shared.model.checkpoints import CheckpointLog
from lastword_shared.model.effects import (
    NOT_STOPPED,
    UNSEEN_STEP,
    taken_over,
    with_effects,
    with_repeats,
    with_sentence,
)
from lastword_shared.model.events import Final
from lastword_shared.model.hand_over import HandOver
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.model.model_text import authors_in, with_language
from lastword_shared.model.offers import Offers
from lastword_shared.model.turn import TurnRecord
from lastword_shared.model.turn_limits import could_not_ask, cut_short, time_limit
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import Attempt, Closing
from lastword_shared.tasks import in_background
from lastword_shared.telemetry import logs, metrics, tracing
from lastword_shared.telemetry.tracing import Attributes
from .access import ResolvedAccount, has_lost_access, resolve_account
from .breaker import CircuitBreaker
from .closing import (
    closing_with_history,
    closing_with_prompts,
    outcome_fields,
    where_stored,
    without_no_reply,
)
from .cost import Meter, estimate_if_uncounted
from .files.contents import Contents
from .files.question import QuestionReader
from .files.reading import FileReader
from .files.transcription import NotTranscribed
from .meanwhile import Meanwhile
from .remarks import list_remarks, settle_remarks, was_answered
from .taken_over import as_published, cut_replies, leave_calls_undone

log = logging.getLogger(__name__)

NO_LONGER_ALLOWED = Notice("attempt.no_longer_allowed")
NO_ACCOUNT = Notice("attempt.no_account")
BRIEF_WAIT_SECONDS = 3
"""Someone at a terminal would rather be told than wait longer, and can ask again with one key."""

FRESH_SECONDS = 0.25
"""A turn that took longer to get ready, as with a file, looks for erasures before it goes on."""
# A checkpoint proves that the turn came through its last step, and an empty value removes a field.
_FRESH_START = {"tries": "1", "losses": "", "waiting_since": ""}


@dataclass(frozen=True)
class AttemptRunner:
    store: Store
    settings: Settings
    publisher: Publisher
    responder: Responder
    on_checkpoint: Callable[[Attempt], None]

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.store, self.settings, FileReader(self.settings.limits))

    @cached_property
    def turn_seconds(self) -> dict[str, float]:
        """Each agent's time limit, by its name."""
        names = "", *self.settings.agents
        return {name: self.settings.of_agent(name).limits.turn_seconds for name in names}

    async def load(self, attempt: Attempt) -> tuple[TurnRecord | None, list[list[ModelMessage]]]:
        """The turn and its chat's history."""
        agent = self.settings.agent
        load = partial(
            self.store.turns.load, attempt.turn, agent.history_turns, agent.history_chars
        )
        return await in_time(load, self.settings.limits.turn_seconds + LATE_SECONDS)

    async def answer(self, attempt: Attempt) -> None:
        try:
            turn, earlier = await self.load(attempt)
            if turn is not None and not turn.missed_at:  # A pause may have come since the claim.
                facts: Attributes = {"lastword.turn": turn.id, "lastword.attempt": attempt.number}
                with (
                    logs.about(chat=turn.chat, turn=turn.id),
                    tracing.resuming(turn.request.trace, "attempt", "consumer", facts),
                ):
                    await _RunningAttempt(self, attempt, turn, earlier).run()
        except Fenced:
            log.info("turn %s has another producer now", attempt.turn)
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await self.store.turns.give_back(attempt)
            raise


def _checkpoint_of(turn: TurnRecord) -> Checkpoint:
    """Adds what the turn's other fields say, since the attempt may end before a responder runs."""
    state = codec.load(Checkpoint, turn.progress.checkpoint or "{}")
    may_have_a_thread = turn.progress.sent_to_agent or turn.retry_of or turn.resumes
    if turn.conversation.kept and may_have_a_thread and not state.exchange.has_begun:
        # An outside agent's thread lasts only if its responder says so in this attempt.
        state.kept = turn.conversation.kept | {"thread": ""}
    if state.exchange.interrupts and not turn.progress.sent_to_agent:
        state.never_ran = [call.id for call in history.unanswered(state.messages)]
    state.approved_call = state.approved_call or turn.prompting.approved_call
    return state


class _RunningAttempt:
    def __init__(
        self,
        runner: AttemptRunner,
        attempt: Attempt,
        turn: TurnRecord,
        earlier: list[list[ModelMessage]],
    ) -> None:
        self._runner, self._store, self._settings = runner, runner.store, runner.settings
        self._attempt, self._turn, self._earlier = attempt, turn, earlier
        self._checkpoint = state = _checkpoint_of(turn)
        self._lost_approval = state.approved_call
        self._reader = QuestionReader(runner.contents, self._settings)
        state.messages = state.messages or [self._reader.without_files(turn)]
        self._writer = runner.publisher.writer(attempt, state.segments, state.media)
        self._log = CheckpointLog()
        self._ending = asyncio.Event()
        self._loaded_at = clock.monotonic()
        self._history: list[list[ModelMessage]] = []
        self._files: list[File] = []
        """The responder reads these two, so an erasure changes them in place."""
        self._has_read_question = bool(turn.progress.checkpoint)
        self._account = ResolvedAccount("")
        self._meter = Meter(self._store, self._settings, turn, state)
        longest = BRIEF_WAIT_SECONDS if turn.chat.startswith(f"{TERMINAL}:") else math.inf
        self._wait_seconds = min(self._settings.agent.wait_seconds, longest)
        began_to_wait = clock.monotonic() - turn.progress.waited
        self._waiting_since = began_to_wait if turn.progress.waiting_since else None

    async def run(self) -> None:
        """Takes the turn to its final, or puts it off until a model is there to answer."""
        try:
            if self._turn.retry_of:
                await self._forget_replaced_answer()
            closing = await self._closing_without_responder()
            if self._attempt.number > 1:  # However the turn ends, its final has what was done.
                with suppress(LimitExceeded):  # If the limit was lowered, the next write says so.
                    self._writer.start_over()
                    self._writer.restore(self._checkpoint.tools, self._checkpoint.steps)
            if closing:
                return await self._close(closing)
            self._writer.erased_at = self._turn.conversation.erased_at
            match await self._respond_until_stopped():
                case PassingFault() as fault if self._may_wait_for(fault):
                    await self._postpone(fault)
                case PassingFault(ending=ending) | (Ending() as ending):
                    await self._finish(ending)
        except Fenced:
            if self._checkpoint.exchange.run and not await self._has_another_attempt():
                await self._stop_run()
            raise
        finally:
            self._writer.leave()

    async def _has_another_attempt(self) -> bool:
        """Whether another attempt answers the same question. It may be erased or edited instead."""
        with suppress(Unavailable):
            now = await self._store.turns.get(self._turn.id)
            revision = self._turn.request.revision
            return now is not None and (now.state, now.request.revision) == ("running", revision)
        return True

    async def _close(self, closing: Closing) -> None:
        """Ends the turn without its responder. An earlier attempt may have begun to answer."""
        final, writer = closing.final, self._writer
        if self._attempt.number > 1 and final.status != "done":
            final = replace(final, segments=writer.segments, media=tuple(writer.media))
            final = await self._with_effects(await self._cut_if_taken_over(final))
        else:
            final = await self._after_stopping(final)
        closing = replace(closing, final=final, kept=self._checkpoint.kept)
        await writer.finish(closing, {"answered_in": final.answered_in})
        metrics.TURNS.labels(final.status).inc()

    async def _with_effects(self, final: Final) -> Final:
        """Stops an outside run, and has the final say which calls were cut off or repeated."""
        state = self._checkpoint
        # A responder tells of an approved call that an earlier attempt lost, but may not have run.
        is_untold = state.exchange.can_rejoin or state.approved_call == self._lost_approval
        is_approval_open = is_untold and bool(state.approved_call)
        final = await self._after_stopping(final)
        if final.status != "done":
            turns = await in_time(partial(self._store.turns.with_earlier, self._turn), LATE_SECONDS)
            final = with_effects(final, turns, state.never_ran, is_approval_open)
        return with_repeats(final, state.ran_again)

    async def _after_stopping(self, final: Final) -> Final:
        """Stops an outside run, and has the final say if it goes on or was in an unseen step."""
        is_unseen = self._attempt.number > 1 and self._checkpoint.exchange.can_rejoin
        if not await self._stop_run():
            return with_sentence(final, NOT_STOPPED)
        is_unseen = is_unseen and not self._writer.steps.running
        return with_sentence(final, UNSEEN_STEP) if is_unseen else final

    async def _stop_run(self) -> bool:
        """Stops an outside agent's run, which may go on by itself. False if it could not."""
        responder = self._runner.responder
        if not (self._checkpoint.exchange.run and isinstance(responder, RunStopper)):
            return True
        return await responder.stop_run(self._checkpoint, self._account.terms)

    async def _forget_replaced_answer(self) -> None:
        forget = partial(self._store.retries.forget_replaced, self._turn, self._earlier)
        self._earlier = await in_time(forget, LATE_SECONDS)

    async def _closing_without_responder(self) -> Closing | None:
        """How the turn ends at once, if it needs no answer or may have none."""
        if self._turn.request.kind == "new":
            return Closing(Final.saying(Notice("attempt.new_conversation")), keep=0)
        if self._turn.request.kind == "too long":
            notice = Notice("attempt.question_too_long", most=self._settings.limits.question_chars)
            return Closing(Final(status="failed").ending_with(notice))
        if await retry_redis(lambda: was_answered(self._store, self._turn)):
            return Closing(Final(answered_in=self._turn.remark_on))
        is_shut_out, account = await asyncio.gather(  # They share one round trip.
            has_lost_access(self._store, self._settings, self._turn),
            resolve_account(self._store, self._settings, self._turn),
        )
        if not account:
            log.warning("left a question, since its account is removed or unknown")
            return Closing(Final(status="failed").ending_with(NO_ACCOUNT))
        self._account = account
        if self._turn.progress.taken_over_at:
            return None  # It only stops, so no cap or rule has anything to say.
        if is_shut_out:
            log.info("left the question of %s, who is no longer allowed", self._turn.request.sender)
            if self._turn.firing_of and not self._turn.progress.checkpoint:
                return Closing(Final())  # The notice would come again at each of its times.
            return Closing(Final(status="stopped").ending_with(NO_LONGER_ALLOWED))
        if cap_notice := await self._meter.cap_notice(account.terms):
            log.info("left a question, since a daily cap is reached")
            if self._turn.firing_of:
                with suppress(Unavailable):  # The firing then has the notice itself.
                    await self._meter.tell_once_a_day(cap_notice)
                    return Closing(Final())
            return Closing(Final(status="stopped").ending_with(cap_notice))
        return None

    async def _respond_until_stopped(self) -> Ending | PassingFault:
        writer, state, limits = self._writer, self._checkpoint, self._runner.turn_seconds
        # A turn that has begun stays with its agent, which alone can make sense of the checkpoint.
        state.agent = state.agent if self._turn.progress.checkpoint else self._account.agent
        seconds = limits.get(state.agent, limits[""])
        writer.deadline += seconds - limits[""]
        if self._turn.progress.taken_over_at:
            if self._attempt.number == 1:  # It was to go on from decisions, and never began.
                leave_calls_undone(state)
            return Ending("stopped")
        if self._turn.progress.stopped_at:
            writer.interrupted.set()
        meanwhile = Meanwhile(self._store, self._turn, state, writer)
        async with (
            in_background(self._call_responder()) as (work,),
            in_background(writer.interrupted.wait(), meanwhile.keep_telling()) as (stop, _),
        ):
            left = writer.deadline - clock.monotonic()
            await asyncio.wait([work, stop], timeout=left, return_when=asyncio.FIRST_COMPLETED)
            self._ending.set()
        if writer.interrupted.is_set():
            return Ending("stopped")
        if work.cancelled():
            return Ending("truncated", Notice("attempt.out_of_time", limit=time_limit(seconds)))
        try:
            return work.result()
        except LimitExceeded as limit:
            return Ending("truncated", cut_short(limit))
        except Exception as error:
            log.exception("the agent raised")
            return Ending("failed", error=f"the agent raised {type(error).__name__}")

    async def _call_responder(self) -> Ending | PassingFault:
        if self._attempt.number > 1:
            await self._meter.charge()  # The watchdog may close this turn, and charges nothing.
        health = CircuitBreaker(
            self._store.providers,
            self._attempt,
            may_wait=self._wait_seconds > BRIEF_WAIT_SECONDS,
            has_waited=self._waiting_since is not None,
        )
        try:
            question, self._files = await self._read_question()
        except Unreadable as problem:
            return Ending("failed", problem.notice, remembered=False)
        except NotTranscribed as error:
            return error.outcome
        language = self._account.voice.language_for(self._turn.language)
        # A model that has begun sees its question unchanged.
        if not self._turn.progress.checkpoint:
            question = replace(question, text=with_language(question.text, language))
            self._checkpoint.messages[0], self._has_read_question = question, True
        self._history = await self._reader.with_recent_files(self._earlier)
        if clock.monotonic() - self._loaded_at > FRESH_SECONDS:
            await self._heed_erasures()
        assignment = Assignment(
            self._turn,
            self._history,
            self._files,
            self._checkpoint,
            self._writer,
            health,
            self._save_checkpoint,
            lambda media: self._runner.contents.load(*where_stored(self._turn, media)),
            partial(self._runner.contents.read_result, self._turn),
            self._hear_remarks,
            self._list_remarks,
            self._note_life,
            self._ending,
            self._hand_over,
            terms=self._account.terms,
            language=language,
            wording=self._account.voice.wording(language),
        )
        return await self._runner.responder.respond(assignment)

    async def _hear_remarks(self) -> None:
        """Adds the remarks that have come since. Before the first step the turn was only just read,
        so first words wait for no call.
        """
        if self._turn.progress.remarks or len(self._checkpoint.messages) > 1:
            for remark in await self._list_remarks():
                self._checkpoint.messages.append(remark.message)
                self._checkpoint.remarks[remark.turn] = remark.revision

    async def _list_remarks(self) -> list[Remark]:
        return await retry_redis(
            partial(list_remarks, self._store, self._reader, self._turn, self._checkpoint)
        )

    async def _read_question(self) -> tuple[ModelMessage, list[File]]:
        if not self._turn.resumes:
            return await self._reader.read(self._turn, self._writer)
        # The turn that was first asked has read the question, and still has its files.
        ((question,),) = await self._reader.with_recent_files([self._checkpoint.messages[:1]])
        return question, list(question.files)

    async def _save_checkpoint(self, is_progress: bool = True) -> None:
        """Stores the checkpoint, and charges the usage. Only a step that the turn has come through
        starts its tries and its wait afresh.
        """
        state, writer = self._checkpoint, self._writer
        if is_progress:
            state.segments, state.media = writer.closed_segments, writer.media
            state.tools, state.steps = list(writer.open_segment.tools), writer.steps
        # If the process is lost before the next checkpoint, this names the tool that it was in.
        tool = next((valid_text(call.name)[:64] for call in history.unanswered(state.messages)), "")
        step = {
            **self._log.fields_for(state.as_fields()),
            "tool": tool,
            "approved_call": state.approved_call,
            "rejoinable": "1" if state.exchange.can_rejoin else "",
            **(_FRESH_START if is_progress else {}),
        }
        try:
            await asyncio.gather(writer.save(step), self._meter.charge())
        except Outdated:
            self._log.start_afresh()
            await self._heed_erasures()
            return await self._save_checkpoint(is_progress)
        if is_progress:
            self._start_afresh()

    async def _note_life(self) -> None:
        await self._writer.save(_FRESH_START)
        self._start_afresh()

    async def _hand_over(self, wish: HandOver) -> None:
        await in_time(partial(self._store.pauses.obey, self._turn, wish), LATE_SECONDS)

    def _start_afresh(self) -> None:
        self._waiting_since = None
        self._runner.on_checkpoint(self._attempt)

    async def _heed_erasures(self) -> None:
        """Reads the turn and the history again, and drops from memory whoever has been erased."""
        turn, earlier = await self._runner.load(self._attempt)
        if turn is None:
            raise Fenced(f"turn {self._turn.id} was erased")
        if turn.conversation.erased_at == self._writer.erased_at:
            return
        store, state = self._store, self._checkpoint
        quoted = {each for m in state.messages if m.role == "user" for each in authors_in(m.text)}
        marks = await retry_redis(
            partial(store.erasures.of_people, turn.chat, quoted - {turn.request.sender})
        )
        erased = [person for person, at in marks.items() if at >= turn.accepted_at]
        state.messages[:] = history.unquoted(
            state.messages, erased, self._turn.message, turn.message
        )
        if gone := [f.ref for f in self._turn.message.files if f not in turn.message.files]:
            # A file's text may have been stored after the erasure.
            await retry_redis(partial(store.files.drop, turn.request.id, gone))
        if gone or erased:
            ((question,),) = await self._reader.with_recent_files([state.messages[:1]])
            self._files[:] = question.files
        state.kept = history.kept_after_erasure(state.kept)
        self._history[:] = await self._reader.with_recent_files(earlier)
        self._turn, self._earlier = turn, earlier
        self._writer.erased_at = turn.conversation.erased_at

    def _may_wait_for(self, fault: PassingFault) -> bool:
        waited = 0 if self._waiting_since is None else clock.monotonic() - self._waiting_since
        return waited + fault.retry_after < self._wait_seconds

    async def _postpone(self, fault: PassingFault) -> None:
        await self._writer.save({"error": valid_text(fault.ending.error)})
        self._writer.leave()
        notice = Notice("attempt.waiting", cause=fault.cause)
        postpone = partial(self._store.turns.postpone, self._attempt, notice)
        await in_time(lambda: postpone(fault.retry_after, self._wait_seconds), LATE_SECONDS)
        tracing.current().note({"lastword.status": "waiting"})
        if self._waiting_since is None:
            log.warning("waiting for a model: %s", fault.ending.error)

    async def _if_taken_over(self) -> TurnRecord | None:
        """The turn as it is now, if a pause of its chat has stopped it."""
        turn = await in_time(partial(self._store.turns.get, self._turn.id), LATE_SECONDS)
        return turn if turn and turn.progress.taken_over_at else None

    async def _cut_if_taken_over(self, final: Final) -> Final:
        """Cuts what a model wrote after its chat was paused, from the final and the messages."""
        if not (turn := await self._if_taken_over()):
            return final
        events = await in_time(partial(self._store.sweeper.events_of, turn), LATE_SECONDS)
        published = as_published(final, events)
        cut_replies(self._checkpoint, final.segments, published.segments)
        if published.text != final.text and not self._checkpoint.exchange.can_rejoin:
            # The line that told of a lost call may be among what was cut.
            self._checkpoint.approved_call = self._checkpoint.approved_call or self._lost_approval
        return taken_over(published, turn)

    async def _finish(self, ending: Ending) -> None:
        """Makes the final, and stores it with the history or with the prompts that now wait."""
        agent, writer, state = self._settings.agent, self._writer, self._checkpoint
        final = Final(writer.segments, ending.status, tuple(writer.media), offers=state.offers)
        final = final.ending_with(ending.notice) if ending.notice else final
        if writer.closed:
            raise Fenced(f"turn {self._turn.id} has another producer")
        shown = writer.open_segment.text
        if ending.status == "stopped":
            final = await self._cut_if_taken_over(final)
            shown = "".join(each.text for each in final.segments[len(writer.closed_segments) :])
        if self._turn.may_stay_silent:
            final = without_no_reply(final)
        if ending.prompts or not (final.text or final.media):  # There is no answer to offer more.
            final = replace(final, offers=Offers())
        final = await self._with_effects(final)
        closing, saved = Closing(final), dict[str, str]()
        estimate_if_uncounted(state, self._earlier, writer.segments)
        await self._meter.charge()  # It comes first, since the final starts the next question.
        state.messages[0] = replace(state.messages[0], turn=state.messages[0].turn or self._turn.id)
        answered_remarks = settle_remarks(state, ending.status)
        if ending.prompts:
            try:
                asking = replace(final, prompts=ending.prompts)
                closing, saved = closing_with_prompts(self._turn, asking, state)
            except (InvalidInput, LimitExceeded) as problem:
                return await self._finish(Ending("failed", could_not_ask(problem), str(problem)))
        else:
            if ending.remembered:
                closing = closing_with_history(
                    self._turn, final, state, shown, self._earlier, agent
                )
            if self._turn.request.missed and self._has_read_question:
                is_kept = ending.remembered
                closing = replace(closing, has_caught_up=is_kept, was_refused=not is_kept)
        fields = outcome_fields(state, ending) | saved | answered_remarks
        try:
            await writer.finish(replace(closing, kept=state.kept), fields)
        except Outdated:
            await self._heed_erasures()
            return await self._finish(Ending("stopped") if await self._if_taken_over() else ending)
        for prompt in (prompt for prompt in closing.final.prompts if prompt.ask_in):
            with suppress(Unavailable):  # The watchdog does it otherwise.
                await self._store.prompts.relay(prompt.id)
        metrics.TURNS.labels(ending.status).inc()
        tracing.current().note({"lastword.status": ending.status})
        if ending.error:
            tracing.current().fail(ending.status)
            log.error("a turn failed: %s", ending.error)
        log.info("answered", extra={"status": ending.status, "provider": state.provider})
