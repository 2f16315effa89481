"""Socket Mode: events come through a WebSocket, and each is acknowledged once it is stored.

The SDK's own socket client is not used. When a connection fails it tries the same address for
ever, though an address expires, and it logs that address with the ticket in it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import orjson
from aiohttp import ClientWebSocketResponse, WSMsgType
from slack_sdk.socket_mode.response import SocketModeResponse

from lastword_platforms.slack.api import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, insist
from lastword_platforms.slack.client import NETWORK_ERRORS, Json, WebApi
from lastword_shared.runtime.role import cancel

log = logging.getLogger(__name__)

PING_SECONDS = 10
MAX_WAITING = 1000
"""Events that may wait for Redis. Further ones are left for Slack to send again."""


class SocketMode:
    def __init__(
        self, name: str, api: WebApi, app_token: str, store: Callable[[Json], Awaitable[None]]
    ) -> None:
        self._name, self._api, self._store = name, api, store
        self._open = partial(api.client.apps_connections_open, app_token=app_token)
        self._waiting: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        pause = 0.0
        try:
            while True:
                url = await insist(self._name, self._open, "url", "app_token")
                opened_at = time.monotonic()
                try:
                    await self._listen(url)
                except NETWORK_ERRORS as error:
                    log.warning("%s: the socket failed (%s)", self._name, type(error).__name__)
                if time.monotonic() - opened_at > LONGEST_PAUSE_SECONDS:
                    pause = 0
                await asyncio.sleep(pause)
                pause = min(pause * 2 or FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        finally:
            await cancel(*self._waiting)

    async def _listen(self, url: str) -> None:
        """Returns when the connection ends, or Slack asks for a new one."""
        async with self._api.session.ws_connect(
            url, heartbeat=PING_SECONDS, proxy=self._api.client.proxy
        ) as socket:
            async for frame in socket:
                match _parsed(frame.data) if frame.type is WSMsgType.TEXT else None:
                    case {"type": "hello"}:
                        log.info("%s: connected by Socket Mode", self._name)
                    case {"type": "disconnect", "reason": "link_disabled"}:
                        log.error("%s: Socket Mode was turned off for the app", self._name)
                        return
                    case {"type": "disconnect"}:
                        return
                    case {"envelope_id": str(envelope), "payload": dict(payload)}:
                        if len(self._waiting) < MAX_WAITING:
                            task = asyncio.create_task(self._take(socket, envelope, payload))
                            self._waiting.add(task)
                            task.add_done_callback(self._waiting.discard)

    async def _take(self, socket: ClientWebSocketResponse, envelope: str, payload: Json) -> None:
        await self._store(payload)
        with suppress(*NETWORK_ERRORS):  # Slack then sends it again, and it is known by its key
            await socket.send_json(SocketModeResponse(envelope).to_dict())


def _parsed(text: str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
