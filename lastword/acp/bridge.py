"""All the conversations of one bridge: whose run it is, and which of them may have a process."""

import asyncio
from dataclasses import dataclass, field

from lastword_client import AgentTurn, Question
from lastword_shared import clock
from lastword_shared.notices import Notice
from lastword_shared.tasks import until
from .options import Options
from .records import Records, digest_of
from .reply import Reply
from .session import Session

SHUT_DOWN = Notice("acp.shut_down")
DOCTOR = "api:doctor"
_TIDY_SECONDS = 0.5
_EXPIRY_SECONDS = 3600


@dataclass(eq=False, slots=True)
class _Conversation:
    chat: str
    session: Session
    runs: set[asyncio.Event] = field(default_factory=set)
    """Setting one of these ends its run."""

    @property
    def is_idle(self) -> bool:
        return not (self.runs or self.session.lock.locked())

    def end_runs(self) -> None:
        for ended in self.runs:
            ended.set()

    async def close(self) -> None:
        self.end_runs()
        async with self.session.lock:
            await self.session.close()


class Bridge:
    def __init__(self, options: Options, records: Records) -> None:
        self._options, self._records = options, records
        self._conversations: dict[str, _Conversation] = {}
        self._is_closing = False

    def has_room(self, question: Question) -> bool:
        """Whether a run may start. Its chat's earlier one gives way, and a cancellation is free."""
        key, chat = _key(question), question.chat
        others = [
            each
            for name, each in self._conversations.items()
            if each.runs and name != key and not (chat and each.chat == chat)
        ]
        is_free = len(others) < self._options.processes or bool(question.cancelled)
        return is_free and not self._is_closing

    async def answer(self, question: Question, turn: AgentTurn) -> None:
        key, ended = _key(question), asyncio.Event()
        if not (conversation := self._conversations.get(key)):
            session = Session(key, self._options, self._records, self._make_room)
            conversation = self._conversations[key] = _Conversation(question.chat, session)
        conversation.end_runs()
        conversation.runs.add(ended)
        reply = Reply(turn, self._options, question.language)
        try:
            await until(ended, self._answer(conversation, question, reply))
        finally:
            conversation.runs.remove(ended)
        if ended.is_set() and self._is_closing:
            await reply.fail(SHUT_DOWN, "the bridge was shut down")
        elif ended.is_set():
            await turn.end_as("stopped")

    async def tidy(self) -> None:
        """Runs for ever, and closes the processes that have been idle for too long."""
        expired_at = -float("inf")
        while True:
            if clock.monotonic() - expired_at > _EXPIRY_SECONDS:
                self._records.expire()
                expired_at = clock.monotonic()
            for key, each in list(self._conversations.items()):
                agent = each.session.agent
                is_stale = clock.monotonic() - each.session.used_at > self._options.idle_seconds
                if each.is_idle and not agent:
                    del self._conversations[key]
                elif each.is_idle and agent and (is_stale or not agent.is_alive):
                    await each.close()
            await asyncio.sleep(_TIDY_SECONDS)

    async def close(self) -> None:
        self._is_closing = True
        await asyncio.gather(*(each.close() for each in self._conversations.values()))

    async def _answer(self, conversation: _Conversation, question: Question, reply: Reply) -> None:
        # lastword tells no agent of /new, so the chat's next question is the first sign of it.
        for each in list(self._conversations.values()):
            if question.chat and each.chat == question.chat and each is not conversation:
                await each.close()
        async with conversation.session.lock:
            try:
                await conversation.session.answer(question, reply)
            finally:
                if question.chat == DOCTOR:
                    await conversation.session.close()
                    self._records.drop(_key(question))

    async def _make_room(self) -> None:
        """Returns when one more process may start. One that waits for a person is closed last."""
        while True:
            live = [each for each in self._conversations.values() if each.session.agent]
            if len(live) < self._options.processes:
                return
            if idle := [each for each in live if each.is_idle]:
                await min(idle, key=lambda c: (bool(c.session.paused), c.session.used_at)).close()
            else:
                await asyncio.sleep(_TIDY_SECONDS)


def _key(question: Question) -> str:
    return digest_of(question.chat, question.conversation)
