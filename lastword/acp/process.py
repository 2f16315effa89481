"""An agent's process, as a transport of JSON-RPC messages for the ACP package."""

import asyncio
import json
import logging
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from typing import Self

from lastword_shared.codec import DECODER, Json
from lastword_shared.settings.masking import Scrubber
from lastword_shared.tasks import detach
from . import keeper
from .options import Options

log = logging.getLogger(__name__)

LINE_BYTES = 64_000_000
_BACKLOG_BYTES = 16_000_000
_STDERR_BYTES = 2000
_EXIT_SECONDS = 1


class Process:
    """Unlike the package's own transport, it bounds a line and a backlog, and skips what is no
    message."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: int, scrub: Scrubber) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._lifeline, self._scrub = os.fdopen(lifeline, "wb"), scrub
        self._backlog, self._has_room = 0, asyncio.Event()
        self._stderr_tail = b""
        self._listening = detach(self._listen(process.stderr))
        self.has_ended = False

    @classmethod
    async def start(cls, options: Options) -> Self:
        watched, lifeline = os.pipe()
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", keeper.__file__, str(watched)),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=options.directory,
                env={**options.environment, keeper.COMMAND: json.dumps(options.command)},
                pass_fds=[watched],
                start_new_session=True,  # A signal to the bridge's group must spare the keeper.
                limit=LINE_BYTES,
            )
        except BaseException:
            os.close(lifeline)
            raise
        finally:
            os.close(watched)
        return cls(process, lifeline, Scrubber(options.secrets))

    async def send(self, message: Json) -> None:
        if self._stdin.is_closing():
            raise ConnectionError("the agent's input is closed")
        self._stdin.write(f"{json.dumps(message)}\n".encode())

    async def receive(self) -> Json | None:
        while self._backlog > _BACKLOG_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        try:
            while line := await self._stdout.readline():
                await asyncio.sleep(0)  # A flood leaves time for the other sessions.
                if message := _message_in(self._scrub(line.decode(errors="replace"))):
                    self._backlog += len(line)
                    return message
        except ValueError:
            log.error("the agent wrote a line of over %s bytes", f"{LINE_BYTES:,}")
        self.kill()
        return None

    def note_caught_up(self) -> None:
        """All that was received has been dealt with, so more may be read."""
        self._backlog = 0
        self._has_room.set()

    def kill(self) -> None:
        """Has the keeper end it, with all that it started."""
        self.has_ended = True
        self._lifeline.close()

    async def close(self) -> None:
        """Ends it, after a moment in which it may save its session."""
        try:
            self._stdin.close()
            await self._wait(_EXIT_SECONDS)
        finally:
            self.kill()
        await self._wait(keeper.GRACE_SECONDS + 2)

    def describe_exit(self) -> str:
        """How it ended, for the log."""
        tail = self._scrub(self._stderr_tail.decode(errors="replace")).strip()
        status = f"its exit status is {self._process.returncode}"
        return f"{status}, and its standard error ends with: {tail}" if tail else status

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._process.wait()
                await asyncio.wait([self._listening])

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(65_536):
            self._stderr_tail = (self._stderr_tail + chunk)[-_STDERR_BYTES:]


def _message_in(line: str) -> Json | None:
    """A banner or a progress bar may have left its remains at the start of the line."""
    with suppress(ValueError, RecursionError):
        message: Json = DECODER.decode(line[line.index("{") :])
        if "method" in message or "result" in message or "error" in message:
            return message
    return None
