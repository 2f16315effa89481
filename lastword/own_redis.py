"""A Redis for `lastword up` and `lastword chat` when none is set."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from pydantic import SecretStr

from lastword_shared.errors import SettingsError
from lastword_shared.protocol.address import TERMINAL, Address
from lastword_shared.settings import Settings

START_SECONDS = 60

# Runs the server until the last process that shares it is gone, however that ends.
_KEEPER = """
import fcntl, subprocess, sys, threading
users = open(sys.argv[1], "a")
server = subprocess.Popen(sys.argv[2:])
def end_when_unused():
    fcntl.flock(users, fcntl.LOCK_EX)
    server.terminate()
threading.Thread(target=end_when_unused, daemon=True).start()
sys.exit(server.wait())
"""


@contextmanager
def with_redis(settings: Settings, warn: Callable[[str], object]) -> Iterator[Settings]:
    """The settings, with the URL of a Redis that lasts for the block if they had none."""
    if settings.redis_url:
        yield settings
        return
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        warn("No redis-server is on PATH, so a stand-in runs in memory and nothing is kept.")
    with _real_redis(program) if program else fake_redis() as url:
        yield settings.model_copy(update={"redis_url": SecretStr(url)})


def joining_redis(settings: Settings) -> Settings:
    """For commands that inspect: with no URL set, the Redis of a running `up` or `chat`."""
    if settings.redis_url or not _answers(path := _socket_path()):
        return settings
    return settings.model_copy(update={"redis_url": SecretStr(f"unix://{quote(str(path))}")})


def with_prefix_of(settings: Settings, chat: Address) -> Settings:
    """The settings under whose prefix a chat is stored.

    An agent takes any job under its prefix, so each terminal chat has one of its own: a terminal's
    model and tools never answer a bot's users or another terminal, nor theirs this one.
    """
    if chat.account != TERMINAL:
        return settings
    return settings.model_copy(update={"prefix": f"{settings.prefix}.chat.{chat.chat}"})


def data_folder() -> Path:
    # Redis changes its directory, so a relative path would name two places.
    base = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return base.expanduser().absolute() / "lastword"


@contextmanager
def fake_redis() -> Iterator[str]:
    from fakeredis import TcpFakeServer

    server = TcpFakeServer(("127.0.0.1", 0))
    server.daemon_threads = True
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"redis://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def _real_redis(program: str) -> Iterator[str]:
    """One server for each user, on a socket that only they can open. Processes share it."""
    folder = data_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        users = (folder / "users.lock").open("a")
    except OSError as error:
        raise SettingsError(
            f"cannot keep Redis's data in {folder} ({error.strerror}): "
            "set XDG_DATA_HOME or LASTWORD_REDIS_URL"
        ) from None
    with users:
        fcntl.flock(users, fcntl.LOCK_SH)  # waits for a server that is shutting down
        path = _socket_path()
        with (folder / "start.lock").open("a") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if not _answers(path):
                _start(program, folder, path)
        yield f"unix://{quote(str(path))}"


def _start(program: str, folder: Path, path: Path) -> None:
    log = folder / "redis.log"
    options = {"port": 0, "unixsocket": path, "unixsocketperm": 600, "dir": folder}
    options |= {"appendonly": "yes", "appendfsync": "always", "save": ""}
    command = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    with log.open("w") as output:
        keeper = subprocess.Popen(
            [sys.executable, "-ISc", _KEEPER, folder / "users.lock", program, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C is for us, and we need Redis while we wind down
        )
    deadline = time.monotonic() + START_SECONDS
    # The socket opens before the data is loaded, which can take long, or fail.
    while b"ready to accept connections" not in log.read_bytes().lower():
        if keeper.poll() is not None or time.monotonic() > deadline:
            raise SettingsError(f"{program} did not start: see {log}, or set LASTWORD_REDIS_URL")
        time.sleep(0.01)


def _socket_path() -> Path:
    path = data_folder() / "redis.sock"
    if len(bytes(path)) < 100:  # the limit of a socket's path
        return path
    return Path(tempfile.gettempdir(), f"lastword-{sha256(bytes(path)).hexdigest()[:16]}.sock")


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0 and path.stat().st_uid == os.getuid()
