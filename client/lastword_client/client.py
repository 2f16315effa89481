"""The asynchronous client."""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Self
from urllib.parse import quote

import httpx2

from lastword_client.prompts import AsyncPrompting
from lastword_client.server import DEFAULT_URL, Server, chat_path, error_in, key_header
from lastword_client.streams import Source, Stream
from lastword_client.turn import AsyncTurn, AsyncTurnWriter
from lastword_client.upload import Sending, Upload
from lastword_client.values import Event, Final, Refused, Scheduled, Unavailable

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
        self,
        chat: str,
        stream: Stream,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> AsyncTurnWriter:
        """Streams an answer into a chat, and returns once the server has stored all of it.

        A stream that is not read to its end is closed: after a stop, an error or a repeated key.
        """
        async with (
            Source(stream) as source,
            self.turn(chat, key=key, at=at, resume=resume, remember=remember) as turn,
        ):
            await turn._copy(source)
        return turn

    @asynccontextmanager
    async def turn(
        self,
        chat: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> AsyncIterator[AsyncTurnWriter]:
        """A turn to write piece by piece. It ends with the block, as interrupted if that raises.

        With `at` it is scheduled. With `resume`, an interrupted turn waits to be written again
        under the same key. Without `remember`, the chat's agent does not learn of it.
        """
        if resume and key is None:
            raise ValueError("resume needs a key, by which the next try finds the turn")
        key = secrets.token_hex(16) if key is None else key
        sending = Sending(chat, key, _as_text(at), resume, remember)
        turn_id, is_ours = await self._look_up(sending)
        upload = Upload(self._server, sending, turn_id) if is_ours else None
        turn = AsyncTurnWriter(self._server, turn_id, chat, upload)
        try:
            yield turn
        except BaseException:
            await turn._break_off()
            raise
        await turn._finish()

    async def ask(
        self, chat: str, text: str, *, key: str | None = None, at: datetime | str | None = None
    ) -> AsyncTurn:
        """Puts a question to the chat's agent, and returns the turn that will answer it."""
        headers = key_header(secrets.token_hex(16) if key is None else key)
        body = {"text": text, "at": _as_text(at)}
        reply = await self._server.call(
            "POST", chat_path(chat, "messages"), json=body, headers=headers
        )
        return AsyncTurn(self._server, reply["turn"], chat)

    async def scheduled(self, chat: str | None = None, *, limit: int = 100) -> list[Scheduled]:
        """The turns that wait for their time, in one chat or in all, soonest first."""
        query = {"limit": limit} | ({} if chat is None else {"chat": chat})
        reply = await self._server.call("GET", "/scheduled", params=query)
        return [
            Scheduled(
                t["turn"], t["chat"], datetime.fromisoformat(t["at"]), t["kind"], t["preview"]
            )
            for t in reply["scheduled"]
        ]

    async def cancel(self, turn: str) -> bool:
        """Erases a scheduled turn, by its id. False if no such turn waits for its time."""
        reply = await self._server.call("DELETE", f"/scheduled/{quote(turn, safe='')}")
        return bool(reply["cancelled"])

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

    async def _look_up(self, sending: Sending) -> tuple[str, bool]:
        """The id of the turn that a key names, and whether there is anything to write to it.

        It also asks for any refusal, which an upload would not hear of before its end.
        """
        path, query = chat_path(sending.chat, "turn"), sending.query | {"check": True}
        try:
            turn = await self._server.call(
                "GET", path, params=query, headers=key_header(sending.key)
            )
        except Refused as refusal:
            if refusal.turn is None:
                raise
            return refusal.turn, True
        return turn["turn"], sending.resume and turn["state"] == "running"


def _as_text(at: datetime | str | None) -> str | None:
    """The server checks a time, and so refuses one that has no zone."""
    return at.isoformat() if isinstance(at, datetime) else at


def _event(event_id: str, data: str) -> Event:
    fields, final = json.loads(data), None
    if ending := fields.get("final"):
        texts = (segment["text"] for segment in ending["segments"] if segment["text"].strip())
        final = Final(ending["status"], "\n\n".join(texts), ending.get("answered_in", ""))
    return Event(event_id, fields["turn"], fields["type"], fields.get("text", ""), final, fields)
