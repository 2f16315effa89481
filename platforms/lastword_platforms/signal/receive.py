"""One number's way in, from a signal-cli-rest-api server in any of its modes.

The server forgets a message as it hands it over, so there is nothing to confirm once it is stored.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

import orjson
from aiohttp import ClientError, WSMsgType
from pydantic import BaseModel, ValidationError

from lastword_shared.platform.inbound import FetchFailed, Inbound
from lastword_shared.platform.source import Inlet, Source
from lastword_shared.tasks import Backoff, cancel, spawn
from . import SignalSettings
from .client import SignalServer
from .messages import Envelope, SignalReader

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1
"""The time between polls, each of which locks the number against sending."""
PING_SECONDS = 20
CLOSING_SECONDS = 2
_POLL = {"timeout": "1", "max_messages": "100", "ignore_stories": "true"}


class _Item(BaseModel):
    account: str | None = None
    envelope: Envelope


class SignalSource(Source):
    def __init__(self, name: str, account: SignalSettings) -> None:
        self._name, self._account = name, account
        self._server = SignalServer(account)
        self._reader = SignalReader(name, account, self._server)
        self._path = f"/v1/receive/{account.number}"
        self._backoff = Backoff(f"{name}: receiving")
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, inlet: Inlet) -> None:
        try:
            with inlet.parsing(self._parse):
                while True:
                    if await self._is_json_rpc():
                        await self._listen(inlet)
                    else:
                        await inlet.lead(partial(self._keep_polling, inlet))
        finally:
            if self._tasks:  # a poll may have taken messages
                await asyncio.wait(self._tasks, timeout=CLOSING_SECONDS)
            await cancel(*self._tasks)
            await self._server.http.close()

    async def _is_json_rpc(self) -> bool:
        while True:
            try:
                return await self._server.is_json_rpc()
            except FetchFailed as error:
                await self._backoff.failed(str(error))

    async def _listen(self, inlet: Inlet) -> None:
        """The server drops what comes while nobody listens, and tells each listener everything.

        So every replica listens, with no lease, and a message that two of them hear is one turn.
        """
        url, trouble = self._account.api_url + self._path, ""
        try:
            async with self._server.http.websocket(url, PING_SECONDS) as socket:
                async for frame in socket:
                    if frame.type is WSMsgType.TEXT:
                        self._backoff.succeeded()
                        with suppress(orjson.JSONDecodeError):
                            self._take(inlet, orjson.loads(frame.data))
        except (ClientError, OSError) as error:  # its text may quote a URL with a password in it
            trouble = f"{type(error).__name__}; check the account's number and api_url"
        await self._backoff.failed(trouble)

    async def _keep_polling(self, inlet: Inlet) -> None:
        while not await self._is_json_rpc():
            # A poll outlives the lease, because hanging up would lose what it has taken.
            await asyncio.shield(spawn(self._tasks, self._poll(inlet)))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _poll(self, inlet: Inlet) -> None:
        try:
            batch = await self._server.get(self._path, _POLL)
        except FetchFailed as error:
            return await self._backoff.failed(str(error))
        self._backoff.succeeded()
        for item in batch if isinstance(batch, list) else ():
            self._take(inlet, item)

    def _take(self, inlet: Inlet, received: object) -> None:
        try:
            item = _Item.model_validate(received)
        except ValidationError:
            return log.warning("%s: skipped something that is not an envelope", self._name)
        if item.account not in (None, self._account.number):
            return None
        if inbound := self._reader.read(item.envelope):
            inlet.hand_in(inbound)
        else:
            spawn(self._tasks, self._reader.discard_attachments(item.envelope))

    async def _parse(self, envelope: object) -> Inbound | None:
        return self._reader.read(Envelope.model_validate(envelope))
