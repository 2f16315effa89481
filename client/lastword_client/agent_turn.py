"""Turns what an agent writes into the events of one AG-UI run."""

import base64
import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import assert_never

from lastword_client.streams.pieces import Piece, Reasoning, Text, ToolStatus, Unfinished
from lastword_client.values import Approval, File, Json
from lastword_client.writing import Writing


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
        kind, role = (
            ("TEXT", "assistant") if isinstance(piece, Text) else ("REASONING", "reasoning")
        )
        if not (self._open and self._open[0] is type(piece)):
            await self._close()
            self._open = type(piece), _new_id()
            message = {"messageId": self._open[1]}
            self._endings = [{"type": f"{kind}_MESSAGE_END"} | message]
            if isinstance(piece, Reasoning):
                await self._emit({"type": "REASONING_START"} | message)
                self._endings.append({"type": "REASONING_END"} | message)
            await self._emit({"type": f"{kind}_MESSAGE_START", "role": role} | message)
        await self._emit(
            {"type": f"{kind}_MESSAGE_CONTENT", "messageId": self._open[1], "delta": piece.delta}
        )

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
