"""One conversation with the agent: its process, its record, and what each run means for them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from acp import RequestError

from lastword_client import Question
from lastword_shared import clock
from lastword_shared.codec import Json
from lastword_shared.errors import LastwordError
from lastword_shared.notices import Notice
from . import prompts
from .agent import Agent, Ended, describe
from .calls import new_id
from .job import Ask, Job
from .modes import NoSuchMode
from .options import Options
from .records import Records, Waiting, generation_in
from .reply import Reply, as_code

log = logging.getLogger(__name__)

DIED = Notice("acp.died")
WAS_CUT_OFF = Notice("acp.was_cut_off")
NOT_REPEATED = Notice("acp.not_repeated")
ALREADY_USED = Notice("acp.already_used")
NEW_SESSION = Notice("acp.new_session")
NOT_STARTED = Notice("acp.not_started")
NO_SUCH_MODE = Notice("acp.no_such_mode")
NOT_SIGNED_IN = Notice("acp.not_signed_in")
DECLINED = Notice("acp.declined")
NO_WORDS = Notice("acp.no_words")
LEFT_UNDONE = Notice("approval.left_undone")
_AUTH_REQUIRED = -32000


class _NotStarted(Exception):
    """Its arguments are a line for the chat, and the cause."""


class Session:
    """One conversation with the agent. Whoever uses it holds its lock."""

    def __init__(
        self,
        key: str,
        options: Options,
        records: Records,
        make_room: Callable[[], Awaitable[None]],
    ) -> None:
        self._key, self._options, self._records, self._make_room = key, options, records, make_room
        self._record = records.load(key)
        self.lock = asyncio.Lock()
        self.agent: Agent | None = None
        self.paused: Job | None = None
        self.used_at = clock.monotonic()

    async def answer(self, question: Question, reply: Reply) -> None:
        try:
            await self._answer(question, reply)
        except _NotStarted as failure:
            log.error("the agent did not start: %s", failure.args[1])
            await reply.fail(*failure.args)
        except BaseException:
            await self._stop()
            self._note_rest()
            raise
        finally:
            self.used_at = clock.monotonic()

    async def close(self) -> str:
        """Ends the process, and returns how it ended. The session can be loaded again."""
        try:
            return await self.agent.close() if self.agent else ""
        finally:
            self.agent = self.paused = None

    async def _answer(self, question: Question, reply: Reply) -> None:
        record = self._record
        if record.session and not record.matches(question):
            await self.close()
            record.begin("", new_id())
        if not (self.agent and self.agent.is_alive):
            await self.close()
            if record.is_working:
                await reply.say(WAS_CUT_OFF)
                self._note_rest()
        decided = {ask: record.waiting[ask] for ask in question.decisions if ask in record.waiting}
        if decided and not question.cancelled.issuperset(decided):
            return await self._resume(question, reply, decided)
        if decided:
            await self._cancel(reply, decided)
            if not prompts.has_moved_on(question, {each.call for each in decided.values()}):
                return None
        elif question.decisions:
            return await reply.say(ALREADY_USED)
        elif record.has_prompted(question):
            return await reply.say(NOT_REPEATED)
        await self._ask(question, reply)

    async def _ask(self, question: Question, reply: Reply) -> None:
        earlier = question.messages[: prompts.place_of_question(question)]
        agent, is_new = await self._idle_agent(question, reply)
        blocks = [
            *prompts.history_blocks(earlier if is_new else ()),
            prompts.question_block(question),
        ]
        for file in question.files:
            if not (block := prompts.file_block(file, agent.capabilities)):
                await reply.say(Notice("acp.cannot_take", name=as_code(file.name)))
            blocks.append(block or prompts.text_block(f"[The file {file.name} was left out.]"))
        await self._prompt(question, reply, agent, blocks)
        await self._follow(question, reply, Job(agent))

    async def _resume(self, question: Question, reply: Reply, decided: dict[str, Waiting]) -> None:
        """Passes decisions on. If their requests are gone, the agent is told to make them again."""
        if (job := self.paused) and job.waits_for(decided):
            self._spend(decided)
            await self._note_run(question, reply)
        else:
            agent, is_new = await self._idle_agent(question, reply)
            approved = {each.call: question.decisions[ask] for ask, each in decided.items()}
            history = prompts.history_blocks(question.messages if is_new else ())
            self._spend(decided)
            blocks = [*history, prompts.decisions_block(question, approved)]
            await self._prompt(question, reply, agent, blocks)
            job = Job(agent)
        for ask, waiting in decided.items():
            await job.decide(reply, ask, waiting, question.decisions[ask])
        if question.chat:  # Another client would take them for new calls.
            await job.show_running_calls(reply)
        was_refused = not all(question.decisions[ask] for ask in decided)
        await self._follow(question, reply, job, was_refused)

    async def _cancel(self, reply: Reply, decided: dict[str, Waiting]) -> None:
        """Nobody waits for this job any more, so the agent does not get to try another way."""
        self._spend(decided)
        if self.paused and self.paused.waits_for(decided):
            await self._stop()
        self._note_rest()
        for each in decided.values():
            await reply.turn.tool(each.name, "failed", call=each.call, detail="Not approved.")

    async def _idle_agent(self, question: Question, reply: Reply) -> tuple[Agent, bool]:
        """Returns an agent that can be prompted, and whether its session lacks the history."""
        await self._stop()
        if self.agent and self.agent.is_alive and self._record.session:
            return self.agent, False
        await self.close()
        await self._make_room()
        self.agent = agent = Agent(self._options)
        if await self._start(agent):
            return agent, False
        was_lost = self._record.session or (generation_in(question) and not self._record.generation)
        self._record.begin("", new_id())
        if was_lost and not question.scheduled:
            await reply.say(NEW_SESSION)
        return agent, True

    async def _start(self, agent: Agent) -> bool:
        try:
            async with asyncio.timeout(self._options.start_seconds):
                return await agent.start(self._record.session, self._record.offer)
        except RequestError as error:
            line, cause = _line_for(error) or NOT_STARTED, describe(error)
        except LastwordError as error:
            line, cause = NO_SUCH_MODE if isinstance(error, NoSuchMode) else NOT_STARTED, str(error)
        except TimeoutError:
            seconds = self._options.start_seconds
            line, cause = NOT_STARTED, f"it did not answer in {seconds:g} s: does it speak ACP?"
        except ConnectionError:
            raise _NotStarted(NOT_STARTED, f"it ended at once: {await self.close()}") from None
        except OSError as error:
            line, cause = NOT_STARTED, str(error)
        except BaseException:
            await self.close()
            raise
        await self.close()
        raise _NotStarted(line, cause)

    async def _prompt(
        self, question: Question, reply: Reply, agent: Agent, blocks: list[Json]
    ) -> None:
        self._record.session, self._record.offer = agent.session, agent.offer
        await self._note_run(question, reply)
        agent.prompt(blocks)

    async def _follow(
        self, question: Question, reply: Reply, job: Job, was_refused: bool = False
    ) -> None:
        self.paused = None
        try:
            outcome = await job.follow(reply)
        except asyncio.CancelledError:
            # An agent may say that it has stopped and leave its command running.
            if job.has_running_calls and self.agent and self.agent.ways_to_load:
                await self.close()
            raise
        if not isinstance(outcome, Ended):
            return await self._pause(question, reply, job, outcome)
        self._note_rest()
        if outcome.reason == "died":
            log.error("the agent ended in mid-job: %s", await self.close())
            await reply.fail(DIED, "the agent's process ended in mid-job")
        elif outcome.error:
            log.error("the agent failed: %s", cause := describe(outcome.error))
            await reply.fail(_line_for(outcome.error), cause)
        elif outcome.reason in ("max_tokens", "max_turn_requests"):
            await reply.turn.end_as("truncated")
        elif outcome.reason == "refusal":
            await reply.say(DECLINED)
        elif outcome.reason == "cancelled" and not was_refused:  # Codex takes a refusal for a stop.
            await reply.turn.end_as("stopped")
        elif not reply.has_content and (was_refused or not question.scheduled):
            await reply.say(LEFT_UNDONE if was_refused else NO_WORDS)

    async def _pause(self, question: Question, reply: Reply, job: Job, asks: list[Ask]) -> None:
        self.paused = job
        for ask in asks:
            subject = ask.subject
            self._record.note_request(ask.id, ask.call.id, subject.name, subject.digest, question)
            await job.put(reply, ask)
        self._note_rest()

    async def _stop(self) -> None:
        """Ends the job. A request that it had open can still be approved, as after a restart."""
        self.paused = None
        if self.agent:
            await self.agent.stop()

    def _spend(self, decided: dict[str, Waiting]) -> None:
        for ask in decided:
            del self._record.waiting[ask]

    async def _note_run(self, question: Question, reply: Reply) -> None:
        """Call it before the agent is told anything, so that a crash cannot have it told twice."""
        self._record.note_run(question)
        self._records.save(self._key, self._record)
        state = question.state if isinstance(question.state, dict) else {}
        await reply.turn.keep(state | {"acp_session": self._record.generation})

    def _note_rest(self) -> None:
        self._record.is_working = bool(self.paused and self.paused.has_running_calls)
        self._records.save(self._key, self._record)


def _line_for(error: RequestError) -> Notice | None:
    """An error's own words may quote anything, so the chat gets only those of lastword."""
    is_about_signing_in = error.code == _AUTH_REQUIRED and "auth" in str(error).lower()
    return NOT_SIGNED_IN if is_about_signing_in else None
