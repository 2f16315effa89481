"""The chat that a person types in."""

import asyncio
import secrets
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from rich.text import Text

from lastword_producer.ingress.pipeline import Pipeline
from lastword_shared.model.address import Address
from lastword_shared.model.turn import turn_id
from lastword_shared.platform.inbound import Message
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings
from lastword_shared.settings.voice import COMMAND_NAMES, Voice
from lastword_shared.store import Store
from lastword_shared.tasks import first_of
from . import background
from .conversation import Conversation, ShownTurn, holding
from .prompts import USER, PromptDesk
from .rows import wrap
from .safe import one_line, printable
from .screen import TerminalScreen
from .speech import Speaker
from .view import TurnView, note_rows, question_rows

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WAITING_SHOWN = 3
_PARTING_SECONDS = 2


class Interactive:
    def __init__(
        self, store: Store, settings: Settings, chat: Address, out: TextIO, speaker: Speaker | None
    ) -> None:
        self._store, self._settings, self._chat, self._speaker = store, settings, chat, speaker
        self._screen = TerminalScreen(out, self)
        self._prompts = PromptDesk(
            store, chat, self._screen.print, lambda: self._screen.width, self._screen.take_line
        )
        self._typed: asyncio.Queue[Message] = asyncio.Queue()
        self._waiting: dict[str, str] = {}
        """What was typed, by the turn that will answer it, until that turn is shown."""
        self._conversation: Conversation | None = None
        self._view: TurnView | None = None
        self._asked = False

    async def run(self, notices: Sequence[str], named: bool) -> None:
        prompted, killed = asyncio.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, killed.set)
        loop.add_signal_handler(signal.SIGINT, self.on_interrupt)
        self._greet(notices)
        works = [self._prompt(prompted), self._converse(prompted, named), killed.wait()]
        if self._speaker:
            works.append(self._speaker.run(self._warn))
        await first_of(*works)
        with suppress(OSError):  # The window may have been closed.
            self._say_goodbye(named)

    def live_rows(self, width: int) -> list[Text]:
        rows = self._view.preview(width) if self._view else []
        waiting = []
        for text in list(self._waiting.values())[:_WAITING_SHOWN]:
            waiting += question_rows(one_line(text[:width]), width)[:1]
        if not self._view and waiting:
            rows += [Text(), waiting.pop(0)]
        if activity := self._activity():
            frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
            rows.append(Text.assemble("  ", (frame, "cyan"), (f" {activity}", "dim")))
        return [*rows, *self._prompts.live_rows(width), Text(), *waiting]

    def on_enter(self, text: str) -> None:
        if self._prompts.choose(text):
            return
        key = secrets.token_hex(8)
        self._waiting[turn_id(str(self._chat), key)] = text
        self._typed.put_nowait(self._message(key, printable(text)))
        self._asked = True
        if self._speaker and not self._view:
            self._speaker.hush()

    def on_key(self, key: str) -> None:
        self._prompts.note_key(key)

    def on_interrupt(self) -> bool:
        spoke = self._speaker is not None and self._speaker.hush()
        if busy := bool(self._view or self._waiting or self._prompts.prompt):
            self._typed.put_nowait(self._message(secrets.token_hex(8), "/stop"))
        return busy or spoke

    def _message(self, key: str, text: str) -> Message:
        return Message(chat=self._chat, id=key, sender=USER, sent_at=time.time(), text=text)

    def _activity(self) -> str:
        if self._conversation and self._conversation.outage:
            return "waiting for Redis"
        if self._view:
            return self._view.activity
        return "thinking" if self._waiting else ""

    async def _prompt(self, prompted: asyncio.Event) -> None:
        await self._screen.run(prompted.set)
        with suppress(TimeoutError):  # a question that was typed just before Ctrl-D is stored
            async with asyncio.timeout(_PARTING_SECONDS):
                await self._typed.join()

    async def _converse(self, prompted: asyncio.Event, named: bool) -> None:
        await prompted.wait()
        async with holding(self._store, self._chat, named) as conversation:
            self._conversation = conversation
            await first_of(
                background.run_roles(self._settings),
                self._send(),
                self._deliver(conversation),
                self._prompts.run(),
            )

    async def _send(self) -> None:
        voice = Voice(commands=COMMAND_NAMES)  # Whoever sits here is no customer.
        pipeline = Pipeline(self._chat.account, ["*"], self._store, self._settings, voice=voice)
        while True:
            await self._send_one(pipeline, await self._typed.get())
            self._typed.task_done()

    async def _send_one(self, pipeline: Pipeline, message: Message) -> None:
        await pipeline.hand_in(message)
        turn = turn_id(str(self._chat), message.id)
        if not await retry_redis(lambda: self._store.turns.get(turn)):  # /stop makes none.
            self._waiting.pop(turn, None)
        await self._prompts.show_outcome()

    async def _deliver(self, conversation: Conversation) -> None:
        if not await retry_redis(lambda: self._store.intake.open_turns(self._chat)):
            await self._prompts.show_open()  # An earlier terminal may have left one.
        async for turn in conversation.news():
            width, rows = self._screen.width, []
            if self._view is None:
                await self._prompts.show_outcome()
                self._view = TurnView(turn, self._settings)
                asked = "" if turn.stored.resumes else turn.stored.message.own_text
                if question := self._waiting.pop(turn.id, asked):
                    rows = [Text(), *question_rows(question.strip(), width)]
            self._screen.print(rows + self._view.advance(width))
            if self._speaker:
                self._speaker.follow(turn)
            if turn.transcript.final:
                await self._settle(conversation, turn)

    async def _settle(self, conversation: Conversation, turn: ShownTurn) -> None:
        lines, failure = await conversation.save_files(turn)
        self._view = None
        # The terminal wraps a path itself, so that it can be copied in one piece.
        self._screen.print([Text(f"  {printable(line)}") for line in lines])
        await conversation.ack(turn, dead=failure)
        await self._prompts.show_open()

    def _greet(self, notices: Sequence[str]) -> None:
        providers = self._settings.providers
        model = one_line(providers[0].model or providers[0].api) if providers else "echo"
        model = next(iter(self._settings.agents), model)  # A terminal has no agent but its own.
        title = Text.assemble(("lastword", "bold cyan"), (f" · {model} · {self._chat.chat}", "dim"))
        keys = Text("/help lists commands · Ctrl-C stops an answer · Ctrl-D leaves", "dim")
        self._screen.print([*wrap(title, self._screen.width), *wrap(keys, self._screen.width)])
        for notice in notices:
            self._warn(notice)

    def _warn(self, text: str) -> None:
        self._screen.print(note_rows(text, self._screen.width, "yellow"))

    def _say_goodbye(self, named: bool) -> None:
        if self._asked:
            unfinished = named and (self._view or self._waiting or self._prompts.prompt)
            what = "Get the unfinished answer" if unfinished else "Resume"
            line = f"{what} with: lastword chat --chat {self._chat.chat}"
            self._screen.print([Text(), Text(line, "dim")])
