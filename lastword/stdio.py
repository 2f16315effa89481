"""Standard input, output and error, which may be closed, full or a pipe."""

import os
import stat
import sys
from typing import TextIO

from lastword_shared.errors import LastwordError, SettingsError

CHUNK_BYTES = 65_536
DRAINED_BYTES = 1_000_000_000
"""More than any job's log, and what `yes` writes in seconds."""


def fill_closed() -> None:
    """Or the next socket would take a closed stream's number. `sys.__stdin__` and its like stay
    None, for a command that cannot do without one."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def write_line(stream: TextIO, text: str) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise LastwordError(f"cannot write to standard output: {error.strerror}") from None


def say(message: object) -> None:
    print(f"lastword: {message}", file=sys.stderr)


def report(error: LastwordError) -> int:
    """Returns the exit status."""
    say(error)
    return 2 if isinstance(error, SettingsError) else 1


def drain_input() -> None:
    """Reads a pipe to its end, so that the command before it does not die of SIGPIPE."""
    number = sys.stdin.fileno()
    mode, left = os.fstat(number).st_mode, DRAINED_BYTES
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):  # some shells make pipes of sockets
        while left > 0 and (chunk := os.read(number, CHUNK_BYTES)):
            left -= len(chunk)
