"""A program that runs an agent, and ends all that the agent started once it or the bridge is gone.

Its argument is the number of a pipe whose other end only the bridge holds. The agent's command is
in a variable, so that whoever kills the agent by its name does not kill this too. It runs without
site-packages, so that it starts at once.

Agents run commands in sessions of their own, which a signal to a process group misses. So on Linux
this is a child subreaper: every orphan below it becomes its child, and none can get away.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

COMMAND = "LASTWORD_KEPT_COMMAND"
GRACE_SECONDS = 1
_PR_SET_PDEATHSIG, PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 1, 4, 36


def main(lifeline: int) -> int:
    command = json.loads(os.environ.pop(COMMAND))
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signalled, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    signal.set_wakeup_fd(on_signal)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    agent = subprocess.Popen(
        command, start_new_session=True, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    )
    for stream in (0, 1):  # The bridge must notice when the agent closes its ends.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    ended: dict[int, int] = {}
    while agent.pid not in ended:
        ready, _, _ = select.select([lifeline, signalled], [], [])
        if lifeline in ready or set(os.read(signalled, 4096)) != {signal.SIGCHLD}:
            break
        ended = _reap() or {}
    _end_all(agent.pid)
    return ended.get(agent.pid, 0)


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _end_all(agent: int) -> None:
    _signal_all(agent, signal.SIGTERM)
    began = time.monotonic()
    while _reap() is not None:
        if (waited := time.monotonic() - began) > GRACE_SECONDS:
            _signal_all(agent, signal.SIGKILL)
        time.sleep(0.01 + min(waited / 20, 1))  # What sudo has started cannot be killed.
    _signal_all(agent, signal.SIGKILL)  # Without a subreaper, its group may have outlived it.


def _reap() -> dict[int, int] | None:
    """The exit status of each child that has ended, as a shell gives it. None if there is no child
    at all."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1])
            ended[child[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return ended or None
    return ended


def _signal_all(agent: int, number: int) -> None:
    for process in _descendants() if sys.platform == "linux" else [-agent]:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    found = [os.getpid()]
    for process in found:
        found += children.pop(process, [])
    return found[1:]


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
