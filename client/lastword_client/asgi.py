"""Serves a function as an agent: an ASGI app that speaks AG-UI 1.0."""

import asyncio
import base64
import hmac
import inspect
import ipaddress
import json
import logging
import secrets
from collections.abc import AsyncIterable, Awaitable, Callable, MutableMapping, Sequence
from typing import Any, assert_never

from .question import MALFORMED, Question, tools_done
from .streams import Stream
from .streams.pieces import Piece, Reasoning, Text, ToolStatus, Unfinished
from .values import Approval, File, Json
from .writing import Writing

log = logging.getLogger(__name__)


class AgentTurn(Writing):
    """The answer to one question."""

    def __init__(self, emit: Callable[[Json], Awaitable[None]], tools_done: Sequence[str]) -> None:
        self._emit = emit
        self._to_repeat = list(tools_done)
        self._held: list[Piece] = []
        self._endings: list[Json] = []
        self._open: tuple[type, str] | None = None
        self._running: dict[str, str] = {}
        self._approvals: list[Approval] = []
        self._unfinished: Unfinished | None = None
        self._state: str | None = None

    async def ask(self, message: str, *, id: str = "approval") -> None:  # noqa: A002
        """Asks a person for an approval. Return after this: the function is called again, with
        the answer in `question.decisions[id]`."""
        await self._write(Approval(id, message))

    async def keep(self, state: object) -> None:
        """Keeps a JSON value with the conversation, as the next question's `state`.

        It is sent when the function returns, so one that starts over finds its state as it was.
        """
        self._state = json.dumps(state, allow_nan=False)

    async def _finish(self, run: Json) -> None:
        """The app calls this when the function has returned. `run` holds the run's ids."""
        await self._release()
        await self._close()
        if self._state is not None:
            await self._emit({"type": "STATE_SNAPSHOT", "snapshot": json.loads(self._state)})
        if self._unfinished and self._unfinished.status == "failed":
            return await self._emit({"type": "RUN_ERROR", "message": "the model's reply broke off"})
        if self._unfinished:
            await self._emit({"type": "CUSTOM", "name": "lastword.truncated", "value": True})
        interrupts = [self._interrupt(approval) for approval in self._approvals]
        outcome = {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}
        await self._emit({"type": "RUN_FINISHED"} | run | outcome)

    async def _write(self, piece: Piece | File) -> None:
        """After a crash the function starts over, but the chat keeps all up to the last tool
        result. So what leads up to the same tools again is left out."""
        if isinstance(piece, File) or not self._to_repeat:
            return await self._send(piece)
        self._held.append(piece)
        if isinstance(piece, ToolStatus) and piece.name not in self._to_repeat:
            await self._release()
        elif isinstance(piece, ToolStatus) and piece.state != "running":
            self._to_repeat.remove(piece.name)
            self._held = [
                p for p in self._held if isinstance(p, ToolStatus) and p.call != piece.call
            ]
            if not self._to_repeat:
                await self._release()

    async def _release(self) -> None:
        held, self._held, self._to_repeat = self._held, [], []
        for piece in held:
            await self._send(piece)

    async def _send(self, piece: Piece | File) -> None:
        match piece:
            case Text() | Reasoning():
                await self._say(piece)
            case ToolStatus():
                await self._tool(piece)
            case File(name, data, mime):
                file = {"name": name, "mime": mime, "data": base64.b64encode(data).decode()}
                await self._emit({"type": "CUSTOM", "name": "lastword.file", "value": file})
            case Approval():
                self._approvals.append(piece)
            case Unfinished():
                self._unfinished = piece
            case _:
                assert_never(piece)

    async def _say(self, piece: Text | Reasoning) -> None:
        if not piece.delta:
            return
        is_text = isinstance(piece, Text)
        kind, role = ("TEXT", "assistant") if is_text else ("REASONING", "reasoning")
        if not (self._open and self._open[0] is type(piece)):
            await self._close()
            self._open = type(piece), _new_id()
            message = {"messageId": self._open[1]}
            self._endings = [{"type": f"{kind}_MESSAGE_END"} | message]
            if isinstance(piece, Reasoning):
                await self._emit({"type": "REASONING_START"} | message)
                self._endings.append({"type": "REASONING_END"} | message)
            await self._emit({"type": f"{kind}_MESSAGE_START", "role": role} | message)
        content = {"messageId": self._open[1], "delta": piece.delta}
        await self._emit({"type": f"{kind}_MESSAGE_CONTENT"} | content)

    async def _close(self) -> None:
        endings, self._endings, self._open = self._endings, [], None
        for event in endings:
            await self._emit(event)

    async def _tool(self, tool: ToolStatus) -> None:
        await self._close()
        is_new = tool.call not in self._running
        # A call that has no id of its own goes by its tool's name, which may come again.
        call_id = _new_id() if tool.call == tool.name else tool.call
        call = {"toolCallId": self._running.setdefault(tool.call, call_id)}
        if is_new and (tool.state == "running" or tool.call == tool.name):
            await self._emit({"type": "TOOL_CALL_START", "toolCallName": tool.name} | call)
            await self._emit({"type": "TOOL_CALL_ARGS", "delta": tool.detail or "{}"} | call)
            await self._emit({"type": "TOOL_CALL_END"} | call)
        if tool.state != "running":
            del self._running[tool.call]
            result = {"messageId": _new_id(), "content": tool.detail or tool.state}
            failed = {"metadata": {"lastword.failed": True}} if tool.state == "failed" else {}
            await self._emit({"type": "TOOL_CALL_RESULT"} | call | result | failed)

    def _interrupt(self, approval: Approval) -> Json:
        about = {"toolCallId": approval.call} if approval.call else {}
        reason = "tool_call" if approval.call else "confirmation"
        schema = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
        asked = {"id": approval.id, "reason": reason, "message": approval.message}
        return asked | about | {"responseSchema": schema}


def _new_id() -> str:
    return secrets.token_hex(8)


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
        given, wanted = headers.get(b"authorization", b""), f"Bearer {self._token}".encode()
        if self._token is not None and not hmac.compare_digest(given, wanted):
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
