"""A program that runs a Redis until the last process that shares it is gone, however that ends.

Its arguments are the folder, the socket, the pattern of the keys that mark an erasure, and the
server's command. It runs without site-packages, so that it starts at once.
"""

import fcntl
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_BUSY = (b"aof_rewrite_in_progress:1", b"aof_rewrite_scheduled:1", b"rdb_bgsave_in_progress:1")


def main(folder: str, address: str, erasures: str, *command: str) -> int:
    users = Path(folder, "users.lock").open("a")  # noqa: SIM115  It stays locked until the exit.
    server = subprocess.Popen(command)

    def end_when_unused() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        with suppress(OSError):
            if not _ask(address, f"KEYS {erasures}").startswith(b"*0"):
                _rewrite_files(address, Path(folder))
        server.terminate()

    threading.Thread(target=end_when_unused, daemon=True).start()
    return server.wait()


def _rewrite_files(address: str, folder: Path) -> None:
    """An erasure does this too, but the stop may have cut it short."""
    _wait_until_idle(address)
    _ask(address, "BGREWRITEAOF")
    _wait_until_idle(address)
    if (folder / "dump.rdb").exists():
        _ask(address, "SAVE")


def _wait_until_idle(address: str) -> None:
    while any(line in _BUSY for line in _ask(address, "INFO persistence").splitlines()):
        time.sleep(0.02)


def _ask(address: str, command: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(f"{command}\r\nQUIT\r\n".encode())
        with connection.makefile("rb") as replies:
            return replies.read()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
