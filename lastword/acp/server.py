"""The bridge's process: its socket, who may call it, and its shutdown."""

import ipaddress
import logging
import re
import socket
from collections.abc import Awaitable, Callable, MutableMapping
from pathlib import Path
from typing import Any

import uvicorn

from lastword.local.data_folders import data_folder
from lastword_client import agent_app
from lastword_shared.errors import SettingsError
from lastword_shared.tasks import in_background
from . import keeper
from .bridge import Bridge
from .options import TOKEN, Options
from .records import open_records

log = logging.getLogger(__name__)

_LOCAL_HOST = re.compile(rb"(localhost\.?|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_NO_PAGES = f"Without {TOKEN}, this agent serves only programs that call it as localhost.\n"
_SHUTDOWN_SECONDS = 2

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_App = Callable[[_Message, _Receive, _Send], Awaitable[None]]


class _Server(uvicorn.Server):
    def __init__(self, app: _App, bridge: Bridge) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                ws="none",
                log_config=None,
                log_level="warning",
                proxy_headers=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )
        self._bridge = bridge

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Ends the jobs while their chats can still be told."""
        await self._bridge.close()
        await super().shutdown(sockets)


async def serve(
    options: Options, host: str, port: int, token: str | None, state: Path | None
) -> None:
    # The agent runs as the same user, and could read the token in this process's environment.
    keeper.prctl(keeper.PR_SET_DUMPABLE, 0)
    with _listen(host, port, token) as listener:
        port = listener.getsockname()[1]
        with open_records(state or data_folder() / "acp" / str(port)) as records:
            bridge = Bridge(options, records)
            app = agent_app(
                bridge.answer, token=token, rejoin=True, start_again=False, has_room=bridge.has_room
            )
            url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
            log.info("serving %s at %s, in %s", options.command[0], url, options.directory)
            async with in_background(bridge.tidy()):
                await _Server(app if token else _without_pages(app), bridge).serve([listener])


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0])
        if not (token or ipaddress.ip_address(address[0]).is_loopback):
            problem = "whoever reaches the agent can run commands"
            raise SettingsError(f"--host {host} needs a token in {TOKEN}, since {problem}")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot listen on {host}, port {port}: {error}") from None


def _without_pages(app: _App) -> _App:
    """Refuses web pages, which name an origin or, after DNS rebinding, another `Host`."""

    async def guarded(scope: _Message, receive: _Receive, send: _Send) -> None:
        headers = dict(scope.get("headers", ()))
        if b"origin" not in headers and _LOCAL_HOST.fullmatch(headers.get(b"host", b"localhost")):
            return await app(scope, receive, send)
        plain = [(b"content-type", b"text/plain")]
        await send({"type": "http.response.start", "status": 403, "headers": plain})
        await send({"type": "http.response.body", "body": _NO_PAGES.encode()})

    return guarded
