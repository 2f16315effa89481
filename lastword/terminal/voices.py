"""The two ways to say a sentence: a local command, and an OpenAI-compatible endpoint."""

import asyncio
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Protocol

from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings
from lastword_shared.settings.schema import SpeechSettings

PREPARE_SECONDS = 30
PLAY_SECONDS = 120
AUDIO_BYTES = 20_000_000
_SPEAKERS = ("espeak-ng", "espeak", "say")
_PLAYERS = ("afplay", "paplay", "pw-play", "aplay -q", "ffplay -nodisp -autoexit")


class SpeechFailed(Exception):
    """The message is safe to show."""


class Voice(Protocol):
    async def prepare(self, sentence: str) -> bytes:
        """The part of the work that can be done while an earlier sentence is playing."""

    async def play(self, prepared: bytes) -> None: ...


def voice_for(settings: Settings) -> Voice:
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
                    raise SpeechFailed(f"the endpoint answered HTTP {response.status}")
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
