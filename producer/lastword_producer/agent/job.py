"""One attempt at a question: from its checkpoint to its final."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from lastword_producer.agent.loop import Checkpoint, CutShort, Loop
from lastword_producer.providers.base import ContextOverflow, NoReply
from lastword_producer.providers.chain import Chain
from lastword_producer.publisher import Publisher
from lastword_producer.tools import Toolbox
from lastword_producer.writer import Writer
from lastword_shared import codec
from lastword_shared.errors import Fenced, LimitExceeded, Unavailable
from lastword_shared.protocol import history
from lastword_shared.protocol.events import Final, Segment, Status, valid_text
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.runtime import logs, metrics
from lastword_shared.runtime.role import cancel
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently
from lastword_shared.store.records import Closing
from lastword_shared.store.turns import Attempt

log = logging.getLogger(__name__)

NO_REPLY = "⚠️ I could not get an answer from the model. Please try again."
TOO_LONG = "⚠️ That is more than the model can take in at once. Please try something shorter."
PASTE_TOO_LONG = "That is too much for me: a question may have {:,} characters."
NEW_CONVERSATION = "This is a new conversation."


@dataclass(frozen=True, slots=True)
class Ending:
    status: Status
    notice: str = ""
    error: str = ""
    """For the operator."""
    remembered: bool = True
    """A question that the model cannot take in would fail every later turn too."""


@dataclass(frozen=True)
class Answerer:
    store: Store
    settings: Settings
    publisher: Publisher
    chain: Chain
    toolbox: Toolbox

    async def answer(self, attempt: Attempt) -> None:
        agent = self.settings.agent
        try:
            turn, earlier = await patiently(
                lambda: self.store.turns.load(
                    attempt.turn, agent.history_turns, agent.history_chars
                )
            )
            if turn is not None:
                with logs.about(chat=turn.chat, turn=turn.id):
                    await self._resume(attempt, turn, earlier)
        except Fenced:
            log.info("turn %s has another producer now", attempt.turn)
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await self.store.turns.give_back(attempt)
            raise

    async def _resume(
        self, attempt: Attempt, turn: TurnRecord, earlier: list[list[Message]]
    ) -> None:
        state = codec.load(Checkpoint, turn.checkpoint or "{}")
        state.messages = state.messages or [Message("user", turn.question or "(a photo)")]
        writer = self.publisher.writer(attempt, state.segments, state.media)
        try:
            if turn.kind == "new":
                return await writer.finish(Closing(Final((Segment(NEW_CONVERSATION),)), keep=0))
            if turn.kind == "too long":
                notice = PASTE_TOO_LONG.format(self.settings.limits.question_chars)
                return await writer.finish(Closing(Final(status="failed", notice=notice)))
            if attempt.number > 1:
                writer.reset()
                for tool in state.tools:
                    writer.tool(tool)
            if turn.stopped_at:
                writer.interrupted.set()
            files = [
                await patiently(lambda: self.store.turns.file(turn.id, media))  # noqa: B023
                for media in turn.attachments
            ]
            loop = Loop(
                self.settings.agent,
                self.chain,
                self.toolbox,
                writer,
                state,
                earlier.copy(),
                [f for f in files if f],
            )
            ending = await self._run(loop, writer)
            await self._finish(loop, ending, overflowed=len(loop.history) < len(earlier))
        finally:
            writer.leave()

    async def _run(self, loop: Loop, writer: Writer) -> Ending:
        work = asyncio.create_task(loop.run())
        interrupted = asyncio.create_task(writer.interrupted.wait())
        try:
            await asyncio.wait(
                [work, interrupted],
                timeout=writer.deadline - time.monotonic(),
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            await cancel(work, interrupted)
        if writer.interrupted.is_set():
            return Ending("stopped")
        if work.cancelled():
            seconds = self.settings.limits.turn_seconds
            return Ending("truncated", f"✂️ I stopped at my time limit of {seconds:g} s.")
        return _ending(work.exception())

    async def _finish(self, loop: Loop, ending: Ending, overflowed: bool) -> None:
        agent, writer, state = self.settings.agent, loop.writer, loop.state
        final = Final(writer.segments, ending.status, tuple(writer.media), ending.notice)
        if not ending.remembered:
            closing = Closing(final)
        else:
            last = state.messages[-1]
            ended = last.role == "assistant" and not last.calls
            partial = "" if ended else writer.open_segment.text
            keep = len(loop.history) + 1 if overflowed else agent.history_turns
            closing = Closing(
                final, history.entry(state.messages, partial, agent.history_chars), keep
            )
        fields = {
            "provider": state.provider,
            "input_tokens": str(state.input_tokens),
            "output_tokens": str(state.output_tokens),
            "error": valid_text(ending.error),
        }
        await writer.finish(closing, {name: value for name, value in fields.items() if value})
        metrics.TURNS.labels(ending.status).inc()
        log.info("answered", extra={"status": ending.status, "provider": state.provider})


def _ending(error: BaseException | None) -> Ending:
    match error:
        case None:
            return Ending("done")
        case CutShort():
            return Ending("truncated", str(error))
        case LimitExceeded():
            return Ending("truncated", f"✂️ The answer was cut short: {error}.")
        case ContextOverflow():
            return Ending("failed", TOO_LONG, str(error), remembered=False)
        case NoReply():
            log.error("no provider answered: %s", error)
            return Ending("failed", NO_REPLY, str(error))
        case _:
            log.error("the agent raised", exc_info=error)
            return Ending("failed", error=f"the agent raised {type(error).__name__}")
