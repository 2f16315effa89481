"""fakeredis's server on a Unix socket. It asks for no password, so it must not listen on a port."""

import itertools
import select
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from fakeredis import TcpFakeServer


class FakeServer(TcpFakeServer):
    address_family = socket.AF_UNIX

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))  # type: ignore[arg-type]
        self.daemon_threads = True
        self._numbers = itertools.count()

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """The server tells its clients apart by their addresses, which these do not have."""
        accepted, _ = self.socket.accept()
        return _Connection(fileno=accepted.detach()), ("local", next(self._numbers))


class _Connection(socket.socket):
    def sendall(self, data: Any, flags: int = 0, /) -> None:
        """The server makes its sockets non-blocking, so a large reply must wait for room here."""
        rest = memoryview(data)
        while rest:
            select.select([], [self], [])
            with suppress(BlockingIOError):
                rest = rest[self.send(rest, flags) :]
