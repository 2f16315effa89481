"""Reads answers aloud beside the display, with a local command or an OpenAI-compatible endpoint."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Protocol

from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings
from lastword_shared.settings.providers import SpeechSettings
from lastword_shared.tasks import first_of, in_background
from lastword_shared.text.blocks import Piece, PieceStream
from lastword_shared.text.body import Body, clip, join
from lastword_shared.text.inline import has_open_mark
from .conversation import ShownTurn
from .progress import Add, Appender, Close, Withdraw

PREPARE_SECONDS = 30
PLAY_SECONDS = 120
AUDIO_BYTES = 20_000_000
_SPEAKERS = ("espeak-ng", "espeak", "say")
_PLAYERS = ("afplay", "paplay", "pw-play", "aplay -q", "ffplay -nodisp -autoexit")


class SpeechFailed(Exception):
    """The message is safe to show."""


class Synthesizer(Protocol):
    async def prepare(self, sentence: str) -> bytes:
        """The part of the work that can be done while an earlier sentence is playing."""

    async def play(self, prepared: bytes) -> None: ...


def voice_for(settings: Settings) -> Synthesizer:
    speech = settings.speech
    if not speech.base_url:
        return CommandVoice(_program(speech.command, _SPEAKERS, "LASTWORD_SPEECH__COMMAND"))
    keys = [speech.api_key, *(p.api_key for p in settings.providers if p.url == speech.base_url)]
    key = next((key.get_secret_value() for key in keys if key), "")
    return EndpointVoice(speech, key, _program(speech.player, _PLAYERS, "LASTWORD_SPEECH__PLAYER"))


@dataclass(frozen=True)
class CommandVoice:
    words: Sequence[str]

    async def prepare(self, sentence: str) -> bytes:
        # espeak and `say` both obey commands that stand between [[ and ]].
        return f"{sentence.replace('[[', '[ [')}\n".encode()

    async def play(self, prepared: bytes) -> None:
        await _run(self.words, prepared)


@dataclass(frozen=True)
class EndpointVoice:
    settings: SpeechSettings
    key: str = field(repr=False)
    player: Sequence[str]

    async def prepare(self, sentence: str) -> bytes:
        import aiohttp  # not before the prompt is up

        from lastword_shared.platform.http import proxy_for

        speech = self.settings
        url = f"{speech.base_url}".removesuffix("/audio/speech") + "/audio/speech"
        body = {"model": speech.model, "voice": speech.voice, "response_format": "wav"}
        request = aiohttp.request(
            "POST",
            url,
            json=body | {"input": sentence},
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            proxy=proxy_for(url),
            timeout=aiohttp.ClientTimeout(total=PREPARE_SECONDS),
        )
        audio = bytearray()
        try:
            async with request as response:
                if response.status != 200:
                    problem = f"the endpoint answered HTTP {response.status}"
                    raise SpeechFailed(". ".join(filter(None, (problem, speech.retirement))))
                async for chunk in response.content.iter_any():
                    audio += chunk
                    if len(audio) > AUDIO_BYTES:
                        raise SpeechFailed(f"the endpoint sent over {AUDIO_BYTES:,} bytes")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise SpeechFailed(f"no audio from the endpoint ({type(error).__name__})") from None
        return bytes(audio)

    async def play(self, prepared: bytes) -> None:
        # A file, since not every player reads a pipe.
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            file.write(prepared)
            file.flush()
            await _run([*self.player, file.name], b"")


def _program(command: str | None, usual: Sequence[str], setting: str) -> list[str]:
    for candidate in [command] if command else usual:
        name, *arguments = shlex.split(candidate)
        if path := shutil.which(Path(name).expanduser()):
            return [str(path), *arguments]
    if command:
        raise SettingsError(f"{setting}: there is no program {name!r}")
    names = ", ".join(candidate.split()[0] for candidate in usual)
    raise SettingsError(f"--speak needs one of {names} on PATH, or a program in {setting}")


async def _run(words: Sequence[str], stdin: bytes) -> None:
    name = Path(words[0]).name
    process = await asyncio.create_subprocess_exec(
        *words, stdin=PIPE, stdout=DEVNULL, start_new_session=True
    )
    try:
        async with asyncio.timeout(PLAY_SECONDS):
            await process.communicate(stdin)
    except TimeoutError:
        raise SpeechFailed(f"{name} took over {PLAY_SECONDS} s for one sentence") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):  # the group, since a script has children
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        raise SpeechFailed(f"{name} ended with status {process.returncode}")


LONGEST = 400
_END = re.compile(r"""[.!?…]["'”’)]*\s|[。！？][”」』]?|\n""")
_NO_END = re.compile(r"(?i)(\b(mr|mrs|ms|dr|prof|st|vs|e\.g|i\.e)|^\s*\d+)\. \Z")
_UNSPOKEN = re.compile(r"https?://\S+|[|•]")


class Sentences:
    def __init__(self) -> None:
        self._pieces = PieceStream()
        self._settled = Body("")
        self._said = 0
        """How much is said of the settled text and of what follows it."""

    def feed(self, text: str) -> list[str]:
        self._settled = join([self._settled, *map(_speakable, self._pieces.feed(text))])
        return self._take("")

    def pause(self) -> list[str]:
        """The text has stopped for a while, so a full stop at its end does end a sentence."""
        return self._take(" ")

    def close(self) -> list[str]:
        self._settled = join([self._settled, *map(_speakable, self._pieces.unsettled), Body("\n")])
        self._pieces = PieceStream()
        return self._take("")

    def _take(self, suffix: str) -> list[str]:
        # A line with a bar in it may yet turn out to be a table, which reads differently.
        ahead = [_speakable(p) for p in self._pieces.unsettled[:1] if "|" not in p.body.text]
        body, settled = join([self._settled, *ahead, Body(suffix)]), len(self._settled.text)
        sentences = []
        while end := next(_ends(body, self._said, settled), 0):
            sentences.append(" ".join(_UNSPOKEN.sub(" ", body.text[self._said : end]).split()))
            self._said = min(end, len(body.text) - len(suffix))
        done = min(self._said, settled)
        self._settled, self._said = clip(self._settled, done, settled), self._said - done
        return [sentence for sentence in sentences if any(map(str.isalnum, sentence))]


def _speakable(piece: Piece) -> Body:
    """Inline code is read, since it is usually a word of its sentence."""
    if piece.line.kind in ("code", "fence"):
        return Body("")
    return clip(piece.body, len(piece.lead), len(piece.body.text))


def _ends(body: Body, start: int, settled: int) -> Iterator[int]:
    """Where the sentence at `start` may end. Past `settled`, an open mark may yet be closed."""
    ahead = body.text[start : start + LONGEST]
    lengths = (end.end() for end in _END.finditer(ahead))
    whole = (length for length in lengths if not _NO_END.search(ahead, max(length - 16, 0), length))
    forced = [ahead.rfind(" ") + 1 or LONGEST] if len(ahead) == LONGEST else []
    for end in (start + length for length in chain(whole, forced)):
        if end <= settled or not has_open_mark(clip(body, start, end)):
            yield end


_PAUSE_SECONDS = 0.4


@dataclass
class _Reading:
    """One turn's sentences on their way to the voice."""

    turn: str
    progress: Appender = field(default_factory=Appender)
    sentences: Sentences = field(default_factory=Sentences)
    muted: bool = False


class Speaker:
    def __init__(self, voice: Synthesizer) -> None:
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
            async with in_background(self._prepare_next()) as (following,):
                await self._voice.play(prepared)
                prepared = await following or await self._prepare_next()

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
