"""Reads answers aloud beside the display, which never waits for it."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from lastword.terminal.background import first_of
from lastword.terminal.conversation import ShownTurn
from lastword.terminal.progress import Add, Close, Progress, Withdraw
from lastword.terminal.sentences import Sentences
from lastword.terminal.voices import SpeechFailed, Voice
from lastword_shared.runtime.role import cancel

_PAUSE_SECONDS = 0.4


@dataclass
class _Reading:
    """One turn's sentences on their way to the voice."""

    turn: str
    progress: Progress = field(default_factory=Progress)
    sentences: Sentences = field(default_factory=Sentences)
    muted: bool = False


class Speaker:
    def __init__(self, voice: Voice) -> None:
        self._voice = voice
        self._reading = _Reading("")
        self._unsaid: deque[str] = deque()
        self._more, self._cut, self._quiet = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._quiet.set()
        self._pause: asyncio.TimerHandle | None = None

    def follow(self, turn: ShownTurn) -> None:
        if turn.id != self._reading.turn:
            self._reading = _Reading(turn.id, muted=turn.is_notice)
        reading, final = self._reading, turn.transcript.final
        if final and final.status == "stopped":
            self.hush()
        for step in () if reading.muted else reading.progress.steps(turn.transcript):
            match step:
                case Add(text):
                    self._say(reading.sentences.feed(text))
                    self._await_pause()
                case Close():
                    self._say(reading.sentences.close())
                case Withdraw():
                    self._drop_unsaid()
                    reading.sentences = Sentences()

    def hush(self) -> bool:
        """Says no more of this turn. Returns whether it was speaking."""
        self._reading.muted = True
        self._drop_unsaid()
        return not self._quiet.is_set()

    async def finish(self) -> None:
        await self._quiet.wait()

    async def run(self, warn: Callable[[str], None]) -> None:
        """A failure costs the rest of that answer's speech, and nothing else."""
        while True:
            await self._more.wait()
            self._cut.clear()
            try:
                await first_of(self._speak(), self._cut.wait())
            except (SpeechFailed, OSError) as error:
                self.hush()
                warn(f"Speech failed: {error}")
            if not self._unsaid:
                self._more.clear()
                self._quiet.set()

    async def _speak(self) -> None:
        """Prepares each sentence while the one before it plays."""
        prepared = await self._prepare_next()
        while prepared is not None:
            following = asyncio.create_task(self._prepare_next())
            try:
                await self._voice.play(prepared)
                prepared = await following or await self._prepare_next()
            finally:
                await cancel(following)

    async def _prepare_next(self) -> bytes | None:
        return await self._voice.prepare(self._unsaid.popleft()) if self._unsaid else None

    def _say(self, sentences: list[str]) -> None:
        if sentences and not self._reading.muted:
            self._unsaid += sentences
            self._quiet.clear()
            self._more.set()

    def _drop_unsaid(self) -> None:
        self._unsaid.clear()
        self._cut.set()

    def _await_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(
            _PAUSE_SECONDS, lambda: self._say(self._reading.sentences.pause())
        )
