"""One question from a pipe, and its answer on stdout."""

import asyncio
import secrets
import signal
from collections.abc import Callable, Iterable
from typing import TextIO

from lastword.cli.stdio import write_line
from lastword_shared.decoding import NotText, decode
from lastword_shared.errors import InvalidInput, LastwordError, LimitExceeded
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.tasks import first_of
from . import background
from .conversation import Conversation, ShownTurn, holding
from .safe import printable
from .speech import Speaker
from .view import offered_lines

_STOP_SECONDS = 3


def read_question(chunks: Iterable[bytes], limit: int) -> str:
    """Reads no more than it takes to know that the question is too long."""
    data = b""
    for chunk in chunks:
        data += chunk
        if len(data) > 4 * limit:
            break
    if len(data) > 4 * limit or len(text := decode(data, "standard input").strip()) > limit:
        raise LimitExceeded(f"a question may have {limit:,} characters")
    if "\0" in text:
        raise NotText(
            "standard input has NUL characters. It may be UTF-16 with no byte order mark; "
            "save it with the encoding UTF-8"
        )
    if not text:
        raise InvalidInput("there is no question on standard input")
    return text


class Piped:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        chat: Address,
        out: TextIO,
        warn: Callable[[str], None],
        speaker: Speaker | None,
    ) -> None:
        self._store, self._settings, self._chat = store, settings, chat
        self._out, self._warn, self._speaker = out, warn, speaker
        self._exit_code = 1

    async def run(self, question: str, named: bool) -> int:
        """Returns the exit code: 0 only for an answer that is whole."""
        async with holding(self._store, self._chat, named) as conversation:
            key = secrets.token_hex(8)
            turn = await retry_redis(
                lambda: self._store.intake.accept(self._chat, PlainQuestion(question), key)
            )
            works = [
                background.run_roles(self._settings),
                self._deliver(conversation, turn, named),
                self._stop_on_signal(turn),
            ]
            if self._speaker:
                works.append(self._speaker.run(self._warn))
            await first_of(*works)
        return self._exit_code

    async def _deliver(self, conversation: Conversation, turn_id: str, named: bool) -> None:
        async for turn in conversation.news(only=turn_id):
            if self._speaker:
                self._speaker.follow(turn)
            if final := turn.transcript.final:
                await self._settle(conversation, turn, final)
                self._tell_of_prompts(final, named)
                break
        if self._speaker:
            await self._speaker.finish()

    async def _settle(self, conversation: Conversation, turn: ShownTurn, final: Final) -> None:
        if answer := printable(final.text).strip("\n"):
            try:
                # A pager may be slow to read, so a thread writes while the lease is renewed.
                await asyncio.to_thread(write_line, self._out, answer)
            except LastwordError as error:
                await conversation.ack(turn, dead=str(error))
                raise
        lines, failure = await conversation.save_files(turn)
        for line in filter(None, [final.ending, *offered_lines(final.offers), turn.error, *lines]):
            self._warn(line)
        await conversation.ack(turn, dead=failure)
        self._exit_code = 0 if final.status == "done" and not (failure or final.prompts) else 1

    def _tell_of_prompts(self, final: Final, named: bool) -> None:
        """Standard input was the question, so nobody can answer here."""
        for prompt in final.prompts:
            self._warn(f"{prompt.text}\n{prompt.detail}".strip())
        if final.prompts and named:
            self._warn(f"A pipe cannot decide. Do that in: lastword chat --chat {self._chat.chat}")
        elif final.prompts:
            self._warn(
                "A pipe cannot decide, so this is cancelled. With --chat NAME it would wait."
            )

    async def _stop_on_signal(self, turn: str) -> None:
        """The turn gets a moment to end with the text that it has."""
        signalled = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        await signalled.wait()
        if self._speaker:
            self._speaker.hush()
        await self._store.intake.stop(self._chat, turn=turn)
        await asyncio.sleep(_STOP_SECONDS)
