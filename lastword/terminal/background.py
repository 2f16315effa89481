"""What runs behind the terminal: the agent and the watchdog, and where their output goes."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lastword.cli.stdio import run
from lastword.local.data_folders import data_folder
from lastword.local.stack import running
from lastword_shared.settings import Settings
from lastword_shared.tasks import first_of

_ROLES = ("agent", "watchdog")
_WIND_DOWN_SECONDS = 5
_LOG_BYTES = 1_000_000


async def run_roles(settings: Settings) -> None:
    """Runs the roles until it is cancelled, and raises if one fails.

    They have a thread to themselves, so that neither an SDK's import nor a tool freezes typing.
    A turn that is cut off goes back in the queue, for whoever resumes the chat.
    """
    leave: Future[None] = Future()
    ended: Future[None] = Future()

    async def roles() -> None:
        async with running(settings, _ROLES, http=False):
            await asyncio.Future()

    async def told_to_leave() -> None:
        await asyncio.shield(asyncio.wrap_future(leave))

    def work() -> None:
        try:
            run(first_of(roles(), told_to_leave()))
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=work, name="roles", daemon=True).start()
    outcome = asyncio.wrap_future(ended)
    try:
        await asyncio.shield(outcome)
    finally:
        leave.set_result(None)
        await asyncio.wait([outcome], timeout=_WIND_DOWN_SECONDS)


@contextmanager
def output_to_log() -> Iterator[tuple[TextIO, TextIO]]:
    """Yields the real stdout and stderr. All else that this process or a child of it prints,
    such as log records and a tool's `print`, goes to the log file meanwhile."""
    with _own_copy(sys.stdout) as out, _own_copy(sys.stderr) as err, _open_log() as log:
        _point(log, log)
        try:
            yield out, err
        finally:
            _point(out, err)


def _own_copy(stream: TextIO) -> TextIO:
    return os.fdopen(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="replace")


def _point(out: TextIO, err: TextIO) -> None:
    for stream, target in ((sys.stdout, out), (sys.stderr, err)):
        stream.flush()
        os.dup2(target.fileno(), stream.fileno())


def _open_log() -> TextIO:
    path = data_folder() / "chat.log"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > _LOG_BYTES:
            path.replace(path.with_suffix(".log.1"))
        return path.open("a")
    except OSError:  # A container may have no home to write in.
        return Path(os.devnull).open("w")
