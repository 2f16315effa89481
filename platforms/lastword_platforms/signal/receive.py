"""One number's way in, from a signal-cli-rest-api server in any of its modes.

The server forgets a message as it hands it over, so there is nothing to confirm once it is stored.
What has been received waits in memory until Redis takes it, and is lost if this process dies.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import orjson

from lastword_platforms.signal.envelopes import read
from lastword_platforms.signal.settings import SignalSettings
from lastword_producer.ingress.reception import Incoming, Reception
from lastword_producer.ingress.source import Source, one_replica
from lastword_shared.errors import InvalidInput
from lastword_shared.runtime.role import cancel
from lastword_shared.seam.proxy import proxy_for
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

log = logging.getLogger(__name__)

HELD_MESSAGES = 1000
PAUSE_SECONDS = 1
"""Between polls, which lock the number against sending, and before connecting again."""
DRAIN_SECONDS = 3
# Giving up on a poll loses what it has taken, so a slow server gets a long time.
_TIMEOUT = aiohttp.ClientTimeout(total=180, connect=10)
_POLL = {"timeout": "1", "max_messages": "100", "ignore_attachments": "true"}


class SignalSource(Source):
    def __init__(
        self, name: str, account: SignalSettings, store: Store, settings: Settings
    ) -> None:
        self._name, self._account, self._store = name, account, store
        self._url = f"{account.api_url}/v1/receive/{account.number}"
        self._reception = Reception(store, settings, account.allowed_users)
        self._held: asyncio.Queue[Incoming] = asyncio.Queue(HELD_MESSAGES)

    async def run(self) -> None:
        # Storing needs no lease: a replica that has lost it may still hold messages.
        storing = asyncio.create_task(self._store_held())
        receiving = asyncio.create_task(one_replica(self._store, self._name, self._receive))
        try:
            await next(asyncio.as_completed([storing, receiving]))
        finally:
            await cancel(receiving)
            try:
                await asyncio.wait_for(self._held.join(), DRAIN_SECONDS)
            except TimeoutError:
                log.error("%s: messages that Redis could not take are lost", self._name)
            await cancel(storing)

    async def _store_held(self) -> None:
        while True:
            message = await self._held.get()
            try:
                await patiently(partial(self._reception.receive, message))
            except InvalidInput as error:
                log.warning("%s: skipped a message: %s", self._name, error)
            self._held.task_done()

    async def _receive(self) -> None:
        proxy, complaint = proxy_for(self._url), ""
        async with aiohttp.ClientSession(timeout=_TIMEOUT, proxy=proxy) as session:
            while True:
                try:
                    match await _get(session, f"{self._account.api_url}/v1/about"):
                        case {"mode": str(mode)} if mode.startswith("json-rpc"):
                            await self._listen(session)
                        case _:
                            await self._poll(session)
                    complaint = ""
                except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
                    if _explain(error) != complaint:
                        complaint = _explain(error)
                        log.warning("%s: cannot receive: %s", self._name, complaint)
                await asyncio.sleep(PAUSE_SECONDS)

    async def _poll(self, session: aiohttp.ClientSession) -> None:
        batch = await _get(session, self._url, _POLL)
        for item in batch if isinstance(batch, list) else ():
            await self._hold(item)

    async def _listen(self, session: aiohttp.ClientSession) -> None:
        async with session.ws_connect(self._url, heartbeat=20) as socket:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    with suppress(orjson.JSONDecodeError):
                        await self._hold(orjson.loads(frame.data))

    async def _hold(self, item: object) -> None:
        if message := read(self._name, self._account, item):
            if self._held.full():
                log.error(
                    "%s: %d messages wait for Redis; not receiving", self._name, HELD_MESSAGES
                )
            await self._held.put(message)


async def _get(
    session: aiohttp.ClientSession, url: str, params: dict[str, str] | None = None
) -> Any:
    async with session.get(url, params=params, allow_redirects=False) as response:
        response.raise_for_status()
        return orjson.loads(await response.read())


def _explain(error: Exception) -> str:
    """Without the error's own text, which may quote a URL with a password in it."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"HTTP {error.status}; check the account's number and api_url"
    return f"{type(error).__name__}; check that the server at api_url is running"


SOURCE = SignalSource
