"""Serves a function as an agent: an ASGI app that speaks AG-UI 1.0."""

import asyncio
import hmac
import inspect
import ipaddress
import json
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, MutableMapping
from typing import Any

from lastword_client.agent_turn import AgentTurn
from lastword_client.question import MALFORMED, Question, tools_done
from lastword_client.streams import Stream
from lastword_client.values import Json

log = logging.getLogger(__name__)

REQUEST_BYTES = 160_000_000
"""It leaves room for ten files of 10 MB in base64."""
KEEP_ALIVE_SECONDS = 5
_JSON = b"application/json"

Answer = Callable[[Question, AgentTurn], Awaitable[Stream | None] | AsyncIterable[object]]
_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]


class _Refusal(Exception):
    """Its arguments are a status and a sentence."""


def agent_app(answer: Answer, *, token: str | None = None) -> "AgentApp":
    """`answer` writes to the turn, yields text, or returns a text or a stream. `/stop` cancels it.

    With a `token`, a request must bring it as `Authorization: Bearer`. Without one, only programs
    on this machine are served, since a caller can pose as any sender and approve anything.
    """
    return AgentApp(answer, token)


class AgentApp:
    def __init__(self, answer: Answer, token: str | None) -> None:
        self._answer, self._token = answer, token

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] != "http":
            return None
        try:
            self._admit(scope)
            run, question, done = _parse(await _body(receive))
        except _Refusal as refusal:
            status, sentence = refusal.args
            await send(_head(status, b"text/plain"))
            return await send({"type": "http.response.body", "body": f"{sentence}\n".encode()})

        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
            await asyncio.sleep(0)

        async def emit(event: Json) -> None:
            await write(f"data: {json.dumps(event)}\n\n")

        await send(_head(200, b"text/event-stream"))
        answering = asyncio.create_task(self._run(run, question, AgentTurn(emit, done), emit))
        hang_up = asyncio.ensure_future(receive())
        try:
            tasks: list[asyncio.Future[Any]] = [answering, hang_up]
            first = asyncio.FIRST_COMPLETED
            while not (await asyncio.wait(tasks, timeout=KEEP_ALIVE_SECONDS, return_when=first))[0]:
                await emit({"type": "CUSTOM", "name": "lastword.working", "value": True})
        finally:
            answering.cancel()
            hang_up.cancel()
            await asyncio.gather(answering, hang_up, return_exceptions=True)
        await send({"type": "http.response.body", "body": b""})

    def _admit(self, scope: _Message) -> None:
        headers = dict(scope["headers"])
        given = headers.get(b"authorization", b"")
        if self._token is not None and not hmac.compare_digest(
            given, f"Bearer {self._token}".encode()
        ):
            raise _Refusal(401, "Send this agent's token as Authorization: Bearer TOKEN.")
        if self._token is None and not _is_local(scope):
            raise _Refusal(401, "To serve other machines, give agent_app a token.")
        if scope["method"] != "POST":
            raise _Refusal(405, "This is an AG-UI agent. POST a RunAgentInput.")
        # Any web page may post a form to a private port, but no JSON.
        if b"origin" in headers and not headers.get(b"content-type", b"").startswith(_JSON):
            raise _Refusal(415, "Send the RunAgentInput as application/json.")

    async def _run(
        self,
        run: Json,
        question: Question,
        turn: AgentTurn,
        emit: Callable[[Json], Awaitable[None]],
    ) -> None:
        await emit({"type": "RUN_STARTED"} | run)
        try:
            answer = self._answer(question, turn)
            if (stream := await answer if inspect.isawaitable(answer) else answer) is not None:
                await turn.stream(stream)
            await turn._finish(run)
        except Exception as error:
            log.exception("the agent raised")
            # The error's own text may hold a secret, so it stays in this process's log.
            await emit({"type": "RUN_ERROR", "message": f"the agent raised {type(error).__name__}"})


def _is_local(scope: _Message) -> bool:
    """Whether the caller is on this machine, and is no proxy that says it speaks for another."""
    if any(name in (b"forwarded", b"x-forwarded-for") for name, _ in scope["headers"]):
        return False
    try:
        address = ipaddress.ip_address((scope.get("client") or [""])[0])
    except ValueError:  # It came over a Unix socket, or from a test's client.
        return True
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


async def _body(receive: _Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > REQUEST_BYTES:
            raise _Refusal(413, f"A request may have {REQUEST_BYTES:,} bytes.")
        if not message.get("more_body"):
            return bytes(body)


def _parse(body: bytes) -> tuple[Json, Question, list[str]]:
    try:
        run = json.loads(body)
        ids = {"threadId": run["threadId"], "runId": run["runId"]}
        return ids, Question.of(run), tools_done(run)
    except MALFORMED:
        raise _Refusal(400, "The body must be a RunAgentInput with a user's message.") from None


def _head(status: int, content_type: bytes) -> _Message:
    headers = [(b"content-type", content_type), (b"cache-control", b"no-store")]
    return {"type": "http.response.start", "status": status, "headers": headers}
