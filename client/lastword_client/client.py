"""The asynchronous client."""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import httpx2

from lastword_client.errors import Refused, Unavailable
from lastword_client.prompts import AsyncPrompting
from lastword_client.server import DEFAULT_URL, Server, chat_path, error_in, key_header
from lastword_client.streams import Source, Stream
from lastword_client.turn import AsyncTurn, AsyncTurnWriter
from lastword_client.upload import Upload
from lastword_client.values import Event, Final

_RECONNECT_SECONDS = 0.5
_EVENT_BYTES = 16_000_000


class AsyncClient(AsyncPrompting):
    """One serves any number of tasks and chats on its event loop."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        retry_seconds: float = 30,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        """A call that is safe to repeat is tried for `retry_seconds` while the server is away."""
        self._server = Server(url, token, retry_seconds, transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._server.http.aclose()

    async def deliver(
        self, chat: str, stream: Stream, *, key: str | None = None, resume: bool = False
    ) -> AsyncTurnWriter:
        """Streams an answer into a chat, and returns once the server has stored all of it.

        A stream that is not read to its end is closed: after a stop, an error or a repeated key.
        """
        async with Source(stream) as source, self.turn(chat, key=key, resume=resume) as turn:
            await turn._copy(source)
        return turn

    @asynccontextmanager
    async def turn(
        self, chat: str, *, key: str | None = None, resume: bool = False
    ) -> AsyncIterator[AsyncTurnWriter]:
        """A turn to write piece by piece. It ends with the block, as interrupted if that raises.

        With `resume`, an interrupted turn waits to be written again under the same key.
        """
        if resume and key is None:
            raise ValueError("resume needs a key, by which the next try finds the turn")
        key = secrets.token_hex(16) if key is None else key
        turn_id, is_ours = await self._look_up(chat, key, resume)
        upload = Upload(self._server, chat, key, turn_id, resume) if is_ours else None
        turn = AsyncTurnWriter(self._server, turn_id, chat, upload)
        try:
            yield turn
        except BaseException:
            await turn._break_off()
            raise
        await turn._finish()

    async def ask(self, chat: str, text: str, *, key: str | None = None) -> AsyncTurn:
        """Puts a question to the chat's agent, and returns the turn that will answer it."""
        headers = key_header(secrets.token_hex(16) if key is None else key)
        reply = await self._server.call(
            "POST", chat_path(chat, "messages"), json={"text": text}, headers=headers
        )
        return AsyncTurn(self._server, reply["turn"], chat)

    async def follow(self, chat: str, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        """Yields a chat's events without end, through any outage, from the one after `after`.

        By default it begins with the chat's latest turn, or an earlier one that is unfinished.
        """
        while True:
            with suppress(httpx2.TransportError, Unavailable):
                async with self._server.http.sse(
                    chat_path(chat, "events"),
                    headers={"Last-Event-ID": after} if after else None,
                    max_event_size=_EVENT_BYTES,
                ) as events:
                    if not events.response.is_success:
                        await events.response.aread()
                        raise error_in(events.response)
                    async for event in events:
                        if event.data:
                            after = event.id
                            yield _event(event.id, event.data)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _look_up(self, chat: str, key: str, resume: bool) -> tuple[str, bool]:
        """The id of the turn that a key names, and whether there is anything to write to it."""
        try:
            turn = await self._server.call("GET", chat_path(chat, "turn"), headers=key_header(key))
        except Refused as refusal:
            if refusal.turn is None:
                raise
            return refusal.turn, True
        return turn["turn"], resume and turn["status"] is None


def _event(event_id: str, data: str) -> Event:
    fields, final = json.loads(data), None
    if ending := fields.get("final"):
        texts = (segment["text"] for segment in ending["segments"] if segment["text"].strip())
        final = Final(ending["status"], "\n\n".join(texts))
    return Event(event_id, fields["turn"], fields["type"], fields.get("text", ""), final, fields)
