"""The transport over HTTP: the server's routes, its errors, and patience while it is away."""

import asyncio
import base64
import json
import os
import re
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import quote

import httpx2

from .offers import offers_in
from .streams.pieces import Reasoning, Text, ToolStatus
from .transport import RECURS, Channel, Sending, Transport, Written
from .values import (
    DeadLetter,
    Decision,
    Event,
    File,
    Final,
    Json,
    LastwordError,
    Offers,
    Prompt,
    Refused,
    Unavailable,
)

DEFAULT_URL = "http://127.0.0.1:8080"
ROUTES = {
    "ask": "POST /chats/{chat}/messages",
    "offer": "POST /chats/{chat}/prompts",
    "get_turn": "GET /turns/{turn}",
    "stop_turn": "POST /turns/{turn}/stop",
    "list_scheduled": "GET /scheduled",
    "cancel_scheduled": "DELETE /scheduled/{turn}",
    "list_prompts": "GET /prompts",
    "get_prompt": "GET /prompts/{prompt}",
    "decide": "POST /prompts/{prompt}/decision",
    "pause_chat": "POST /chats/{chat}/pause",
    "resume_chat": "POST /chats/{chat}/resume",
}
# The server may hold an answer for a minute while it waits for its Redis.
_TIMEOUT = httpx2.Timeout(70, connect=5)

_SETTLED = ("delivered", "dead")
_RECONNECT_SECONDS = 0.5
_GOODBYE_SECONDS = 4
_EVENT_BYTES = 16_000_000
KEEP_ALIVE_SECONDS = 5
"""The server gives up on a body that stays silent, so a blank line is sent this often."""

WATCH_SECONDS = 1

MOST_REPEATS = 4
"""So often is a turn sent again after the server has broken its request off."""


class _Abandoned(Exception):
    """It breaks the request off, which the server takes as it takes a writer's death."""


class JsonTransport(Transport[Final, Event, Prompt, Decision]):
    """Reads the server's JSON as this package's values."""

    async def delivered(self, turn: str) -> Final:
        pause = 0.02
        while (found := await self.call("get_turn", turn=turn))["state"] not in _SETTLED:
            if found.get("cron"):
                raise Refused("invalid", RECURS.format(turn), turn)
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 1)
        if found["state"] == "dead":
            raise DeadLetter(turn, found["reason"])
        return _final(found, found["text"])

    def read_prompt(self, fields: Json) -> Prompt:
        choices = {choice["id"]: choice["label"] for choice in fields["choices"]}
        prompt, chat, text, detail = (fields[name] for name in ("id", "chat", "text", "detail"))
        decision = fields["decision"] and self.read_decision(fields["decision"])
        return Prompt(prompt, chat, text, detail, choices, fields["expires_at"], decision)

    def read_decision(self, fields: Json) -> Decision:
        outcome, choice, text, by = (fields[name] for name in ("outcome", "choice", "text", "by"))
        return Decision(outcome, choice, text, by["id"], by["name"], fields["at"])


class HttpTransport(JsonTransport):
    def __init__(
        self,
        url: str,
        token: str | None,
        retry_seconds: float,
    ) -> None:
        token = (os.environ.get("LASTWORD_HTTP__API_TOKEN", "") if token is None else token).strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise ValueError(
                "give the server's API token, one line of ASCII, as `token` or in "
                "LASTWORD_HTTP__API_TOKEN"
            )
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"the server's URL starts with http:// or https://, as {DEFAULT_URL}")
        self.retry_seconds = retry_seconds
        self.http = httpx2.AsyncClient(
            base_url=url.rstrip("/").removesuffix("/v1") + "/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None),  # each turn that is written holds one
        )

    async def close(self) -> None:
        await self.http.aclose()

    async def call(self, operation: str, /, **arguments: Any) -> Json:
        method, route = ROUTES[operation].split()
        path = re.sub(r"\{(\w+)\}", lambda name: quote(arguments.pop(name[1]), safe=":"), route)
        headers = key_header(_or_random(arguments.pop("key"))) if "key" in arguments else None
        body = arguments.pop("body", None)
        query = {name: value for name, value in arguments.items() if value is not None}
        if method == "POST" and body is None and query:  # Its arguments are the fields of its body.
            body, query = query, {}
        return await self.request(method, path, json=body, params=query, headers=headers)

    @asynccontextmanager
    async def open(self, sending: Sending) -> AsyncIterator[Channel]:
        sending = replace(sending, key=_or_random(sending.key))
        upload = Upload(self, sending, *await self._look_up(sending))
        try:
            yield upload
        except BaseException:
            await upload.break_off()
            raise
        await upload.finish()

    async def follow(self, chat: str, after: str | None) -> AsyncGenerator[Event, None]:
        while True:
            with suppress(httpx2.TransportError, Unavailable):
                headers = {"Last-Event-ID": after} if after else None
                async with self.http.sse(
                    chat_path(chat, "events"), headers=headers, max_event_size=_EVENT_BYTES
                ) as events:
                    if not events.response.is_success:
                        await events.response.aread()
                        raise error_in(events.response)
                    async for event in events:
                        if event.data:
                            after = event.id
                            yield _event(event.id, event.data)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def request(self, method: str, path: str, **options: Any) -> Json:
        """Makes a request that is safe to repeat."""
        give_up_at, pause = None, 0.1
        while True:
            try:
                return await self.request_once(method, path, **options)
            except Unavailable:
                give_up_at = give_up_at or time.monotonic() + self.retry_seconds
                if time.monotonic() + pause > give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2)

    async def request_once(self, method: str, path: str, **options: Any) -> Json:
        try:
            response = await self.http.request(method, path, **options)
        except httpx2.TransportError as error:
            raise unreachable(error) from error
        if not response.is_success:
            raise error_in(response)
        try:
            fields: Json = response.json()
        except ValueError:
            raise error_in(response) from None
        return fields

    async def _look_up(self, sending: Sending) -> tuple[str, bool]:
        """The id of the turn that a key names, and whether there is anything to write to it.

        It also asks for any refusal, which an upload would not hear of before its end.
        """
        path, query = chat_path(sending.chat, "turn"), _query(sending) | {"check": True}
        try:
            turn = await self.request("GET", path, params=query, headers=key_header(sending.key))
        except Refused as refusal:
            if refusal.turn is None:
                raise
            return refusal.turn, True
        return turn["turn"], sending.resume and turn["state"] == "running"


class Upload(Channel):
    """Streams one turn as the body of one request. It keeps every line, so that a turn which can
    be resumed also outlives a server's restart."""

    def __init__(self, server: HttpTransport, sending: Sending, turn: str, is_ours: bool) -> None:
        self.id, self.repeated = turn, not is_ours
        self._server, self._sending = server, sending
        # A scheduled turn is stored whole or not at all.
        self._can_be_repeated = sending.resume or bool(sending.timing)
        self._lines: list[bytes] = []
        self._news, self._ended = asyncio.Event(), asyncio.Event()
        self._is_open, self._closed, self._abandoned = True, False, False
        self._reply = asyncio.create_task(self._send(turn)) if is_ours else None
        """It is done as soon as the turn has ended on the server, as after a stop."""
        if self._reply:
            self._reply.add_done_callback(self._take_reply)

    async def write(self, piece: Written) -> None:
        self.check_open()
        if self._reply and self._reply.done():
            self._reply.result()
        elif self._reply:
            self._add(_line(piece))

    async def wait_for_end(self) -> None:
        await self._ended.wait()

    def check_open(self) -> None:
        if not self._is_open:
            raise Refused("fenced", f"turn {self.id} has ended", self.id)

    def is_held_by_caller(self) -> bool:
        return self._is_open

    async def finish(self) -> None:
        self._is_open = False
        if self._reply:
            paused = {"needs_approval": True} if self.needs_approval else {}
            self._add({"type": "final", "final": {"status": self.status, **paused}})
            self._close()
            await self._reply
        self._take_reply(self._reply)

    async def break_off(self) -> None:
        """Sends what was written, and then ends the request as a writer's death would."""
        self._is_open, self._abandoned = False, True
        self._close()
        if self._reply:
            try:
                await asyncio.wait([self._reply], timeout=_GOODBYE_SECONDS)
            finally:
                self._reply.cancel()
                await asyncio.gather(self._reply, return_exceptions=True)

    def _take_reply(self, reply: "asyncio.Task[Json] | None") -> None:
        if reply and not (reply.cancelled() or reply.exception()):
            self.repeated = bool(reply.result().get("repeated"))
            self.stopped = reply.result().get("status") == "stopped"
        self._ended.set()

    def _add(self, line: Json) -> None:
        self._lines.append(json.dumps(line, separators=(",", ":")).encode() + b"\n")
        self._news.set()

    def _close(self) -> None:
        self._closed = True
        self._news.set()

    async def _send(self, turn: str) -> Json:
        watching = asyncio.create_task(self._watch(turn))
        try:
            for _ in range(MOST_REPEATS if self._can_be_repeated else 0):
                with suppress(Unavailable):
                    return await self._post()
                await self._wait_for_the_server(turn)
            return await self._post()
        except _Abandoned:
            return {}
        finally:
            watching.cancel()

    async def _wait_for_the_server(self, turn: str) -> None:
        await asyncio.sleep(min(WATCH_SECONDS, self._server.retry_seconds))
        with suppress(Refused):  # The turn may not exist yet.
            await self._server.request("GET", f"/turns/{turn}")

    async def _post(self) -> Json:
        return await self._server.request_once(
            "POST",
            chat_path(self._sending.chat, "turns"),
            params=_query(self._sending),
            headers=key_header(self._sending.key) | {b"Content-Type": b"application/x-ndjson"},
            content=self._body(),
        )

    async def _body(self) -> AsyncIterator[bytes]:
        sent = 0
        while True:
            self._news.clear()
            fresh, sent, is_last = self._lines[sent:], len(self._lines), self._closed
            yield b"".join(fresh) or b"\n"
            if is_last and self._abandoned:
                raise _Abandoned
            if is_last:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._news.wait()

    async def _watch(self, turn: str) -> None:
        """httpx reads no reply before the body has ended, so this looks for an early end."""
        while not self._closed:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(LastwordError):
                if (await self._server.request_once("GET", f"/turns/{turn}"))["status"]:
                    self._close()


def _line(piece: Written) -> Json:
    match piece:
        case Text(delta, from_model):
            return {"type": "delta", "text": delta, "raw": from_model}
        case Reasoning(delta):
            return {"type": "reasoning", "text": delta}
        case ToolStatus(name, state, call):
            return {"type": "tool", "name": name, "state": state, "call": call}
        case File(name, data, mime):
            return {
                "type": "media",
                "name": name,
                "mime": mime,
                "data": base64.b64encode(data).decode(),
            }
        case Offers():
            return {"type": "offers", **asdict(piece)}
    return {"type": piece}


def _query(sending: Sending) -> dict[str, str | bool]:
    query: dict[str, str | bool] = {"resume": sending.resume, "remember": sending.remember}
    if sending.author is not None:
        query["author"] = sending.author
    if sending.mentions:
        query["mentions"] = json.dumps(list(map(asdict, sending.mentions)), ensure_ascii=False)
    return {**query, **sending.timing}


def _or_random(key: str | None) -> str:
    """Any key makes a request safe to repeat."""
    return secrets.token_hex(16) if key is None else key


def chat_path(chat: str, rest: str) -> str:
    return f"/chats/{quote(chat, safe=':')}/{rest}"


def key_header(key: str | None) -> dict[bytes, bytes]:
    if not isinstance(key, str) or not key or key != key.strip() or not key.isprintable():
        raise ValueError("a key is one line of text, with no space at either end")
    return {b"Idempotency-Key": key.encode()}


def unreachable(error: httpx2.TransportError) -> Unavailable:
    return Unavailable(f"the lastword server did not answer ({type(error).__name__})")


def error_in(response: httpx2.Response) -> LastwordError:
    try:
        body = response.json()
        refusal = Refused(body["error"]["code"], body["error"]["message"], body.get("turn"))
    except (ValueError, LookupError, TypeError):  # a proxy answered, or some other server
        refusal = Refused("unexpected", f"HTTP {response.status_code}: check the server's URL")
    return Unavailable(refusal.message) if response.status_code in (502, 503, 504) else refusal


def _final(fields: Json, text: str) -> Final:
    """Reads the fields that a turn's state and its last event have in common."""
    answered_in, notice = fields.get("answered_in") or "", fields.get("notice") or ""
    return Final(fields["status"], text, answered_in, offers_in(fields.get("offers")), notice)


def _event(event_id: str, data: str) -> Event:
    fields, final = json.loads(data), None
    if ending := fields.get("final"):
        texts = (segment["text"] for segment in ending["segments"] if segment["text"].strip())
        final = _final(ending, "\n\n".join(texts))
    return Event(event_id, fields["turn"], fields["type"], fields.get("text", ""), final, fields)
