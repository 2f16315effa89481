"""A command's process: its event loop, and standard streams that may be closed, full or a pipe."""

import asyncio
import os
import select
import stat
import sys
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any, TextIO, TypeVar

from lastword_shared.errors import InvalidInput, LastwordError, SettingsError

T = TypeVar("T")

_CHUNK_BYTES = 65_536
_DRAINED_BYTES = 1_000_000_000
"""More than any job's log, and what `yes` writes in seconds."""


class _ReaderLeft(LastwordError):
    """As `head` does, which is not worth a message."""


def fill_closed() -> None:
    """Opens /dev/null for each closed stream, or the next socket would take its number.

    `sys.__stdin__` and its like stay None, for a command that cannot do without one.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def input_chunks() -> Iterator[bytes]:
    """Whatever has come, and not a line or a block."""
    number = sys.stdin.fileno()
    while True:
        try:
            if not (chunk := os.read(number, _CHUNK_BYTES)):
                return
            yield chunk
        except BlockingIOError:  # as Node.js leaves a pipe
            select.select([number], [], [])
        except OSError as error:
            raise InvalidInput(f"cannot read standard input: {error.strerror}") from None


def drain_input() -> None:
    """Reads a pipe to its end, so that the command before it does not die of SIGPIPE."""
    mode, left = os.fstat(sys.stdin.fileno()).st_mode, _DRAINED_BYTES
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):  # some shells make pipes of sockets
        for chunk in input_chunks():
            if (left := left - len(chunk)) <= 0:
                return


def write_line(stream: TextIO, text: str) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        kind = _ReaderLeft if isinstance(error, BrokenPipeError) else LastwordError
        raise kind(f"cannot write to standard output: {error.strerror}") from None


def say(message: object) -> None:
    with suppress(LastwordError):
        write_line(sys.stderr, f"lastword: {message}")


def report(error: LastwordError) -> int:
    """Returns the exit status."""
    if not isinstance(error, _ReaderLeft):
        say(error)
    return 2 if isinstance(error, SettingsError) else 1


def run(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)
