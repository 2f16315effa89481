"""A Redis for `lastword up` and `lastword chat` when none is set."""

import fcntl
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from pydantic import SecretStr
from redis import Redis, RedisError

from lastword_shared.errors import SettingsError
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.redis.keys import Keys
from lastword_shared.settings import Settings
from .data_folders import (
    Instance,
    assign_folder,
    data_folder,
    folder_of,
    known_folders,
    make_private,
)

log = logging.getLogger(__name__)

START_SECONDS = 60
_KEEPER = Path(__file__).with_name("redis_keeper.py")


@contextmanager
def with_redis(
    settings: Settings, warn: Callable[[str], object], *, own_home: bool = False
) -> Iterator[Settings]:
    """The settings, with the URL of a Redis that lasts for the block if they had none.

    With `own_home`, no other bot on this machine has that Redis under the same prefix.
    """
    if settings.redis_url:
        yield settings
        return
    with ExitStack() as stack:
        if program := shutil.which("redis-server") or shutil.which("valkey-server"):
            try:
                folder = _own_folder(settings) if own_home else data_folder()
                url = stack.enter_context(_real_redis(program, folder))
            except OSError as error:
                raise SettingsError(
                    f"cannot keep Redis's data in {data_folder()} ({error.strerror}): "
                    "set XDG_DATA_HOME or LASTWORD_REDIS_URL"
                ) from None
        else:
            url = stack.enter_context(fake_redis())
            warn(
                "No redis-server is on PATH, so a stand-in runs in memory and nothing is kept. "
                f"It listens at {url}"
            )
        yield settings.model_copy(update={"redis_url": SecretStr(url)})


def joining_redis(settings: Settings, chat: Address | None = None) -> Settings:
    """For commands that inspect: with no URL set, the Redis of a running `up` or `chat`."""
    if settings.redis_url:
        return settings
    folder = data_folder() if chat and chat.account == TERMINAL else _folder_to_join(settings)
    if not _answers(folder):
        return settings
    return settings.model_copy(update={"redis_url": SecretStr(_url(folder))})


def with_prefix_of(settings: Settings, chat: Address) -> Settings:
    """The settings under whose prefix a chat is stored.

    An agent takes any job under its prefix, so each terminal chat has one of its own: a terminal's
    model and tools never answer a bot's users or another terminal, nor theirs this one.
    """
    if chat.account != TERMINAL:
        return settings
    return settings.with_private_prefix(f"{settings.prefix}.chat.{chat.chat}")


@contextmanager
def fake_redis() -> Iterator[str]:
    """The stand-in, on a socket in a folder that only its user can open."""
    from .fake_server import FakeServer

    parent = None if len(os.fsencode(tempfile.gettempdir())) < 70 else "/tmp"  # for a short path
    with (
        tempfile.TemporaryDirectory(prefix="lastword-", dir=parent) as folder,
        FakeServer(Path(folder, "redis.sock")) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield _url(Path(folder))
        finally:
            server.shutdown()


def _own_folder(settings: Settings) -> Path:
    folder = assign_folder(
        Instance.of(settings), lambda path: _has_workers(path, settings.prefix)
    ).folder
    log.info("keeping the data in %s", folder)
    return folder


def _folder_to_join(settings: Settings) -> Path:
    """Chooses the `up` that these settings would start, or else the only one that runs."""
    if not (homes := known_folders()):
        return data_folder()
    running = [home for home in homes if _has_workers(home.folder, home.resident.prefix)]
    instance = Instance.of(settings)
    if home := folder_of(instance, running) or folder_of(instance, homes):
        return home.folder
    if len({home.folder for home in running}) > 1:
        places = ", ".join(unquote(urlsplit(home.resident.started_in).path) for home in running)
        raise SettingsError(f"several `lastword up` are running: run this in one of {places}")
    return running[0].folder if running else data_folder()


@contextmanager
def _real_redis(program: str, folder: Path) -> Iterator[str]:
    """One server for each folder, on a socket that only its user can open. Processes share it."""
    make_private(folder)
    with (folder / "users.lock").open("a") as users:
        fcntl.flock(users, fcntl.LOCK_SH)  # This waits for a server that is shutting down.
        with (folder / "start.lock").open("a") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if not _answers(folder):
                _start(program, folder, _socket_path(folder))
        yield _url(folder)


def _start(program: str, folder: Path, path: Path) -> None:
    log_file = folder / "redis.log"
    options = {"port": 0, "unixsocket": path, "unixsocketperm": 600, "dir": folder}
    options |= {"appendonly": "yes", "appendfsync": "always", "save": ""}
    # Rewriting its file can take as much memory again.
    options["maxmemory"] = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    command = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    for unfinished in folder.glob("temp-*"):  # A crash leaves these, and no erasure reaches them.
        unfinished.unlink()
    erasures = Keys("*")("erasures")
    with log_file.open("w") as output:
        keeper = subprocess.Popen(
            [sys.executable, "-IS", _KEEPER, folder, path, erasures, program, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            umask=0o077,
            start_new_session=True,  # Ctrl-C is for us, and we need Redis while we wind down
        )
    deadline = time.monotonic() + START_SECONDS
    # The socket opens before the data is loaded, which can take long, or fail.
    while b"ready to accept connections" not in log_file.read_bytes().lower():
        if keeper.poll() is not None or time.monotonic() > deadline:
            raise SettingsError(
                f"{program} did not start: see {log_file}, or set LASTWORD_REDIS_URL"
            )
        time.sleep(0.01)


def _url(folder: Path) -> str:
    return f"unix://{quote(str(_socket_path(folder)))}"


def _socket_path(folder: Path) -> Path:
    path = folder / "redis.sock"
    if len(bytes(path)) < 100:  # the limit of a socket's path
        return path
    return Path(tempfile.gettempdir(), f"lastword-{sha256(bytes(path)).hexdigest()[:16]}.sock")


def _has_workers(folder: Path, prefix: str) -> bool:
    with suppress(RedisError), Redis.from_url(_url(folder), socket_timeout=5) as redis:
        return _answers(folder) and bool(
            redis.zcount(Keys(prefix)("workers"), time.time() * 1000, "+inf")
        )
    return False


def _answers(folder: Path) -> bool:
    path = _socket_path(folder)
    # A server that is shutting down may remove its socket between the two checks.
    with socket.socket(socket.AF_UNIX) as probe, suppress(FileNotFoundError):
        return probe.connect_ex(str(path)) == 0 and path.stat().st_uid == os.getuid()
    return False
