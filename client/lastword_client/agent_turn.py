"""What a function that is served as an agent writes to, and the AG-UI events that this makes."""

import asyncio
import base64
import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Literal, assert_never, get_args

from .event_log import EventLog
from .question import calls_waiting, results_so_far
from .repeats import Repeats
from .streams.pieces import Piece, Reasoning, Text, ToolStatus, Unfinished
from .values import Approval, File, Json, Offers, ToolState
from .writing import Writing

PlanState = Literal["pending", "running", "done"]
Ending = Literal["truncated", "failed", "stopped"]

STOPPED = {"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}}


class Remarks:
    """What people have said to a run while it works, until the function takes it up."""

    MOST = 1000
    WAITING_CHARACTERS = 1_000_000

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._waiting: dict[str, str] = {}
        self.has_one = asyncio.Event()

    def add(self, remark_id: str, text: str) -> bool:
        """Returns false if there is no room. A remark that comes again is not added again."""
        if remark_id in self._ids:
            return True
        characters = len(text) + sum(map(len, self._waiting.values()))
        if len(self._ids) >= self.MOST or characters > self.WAITING_CHARACTERS:
            return False
        self._ids.add(remark_id)
        self._waiting[remark_id] = text
        self.has_one.set()
        return True

    def take(self) -> tuple[str, str]:
        """Removes the oldest, and returns its id and its text."""
        remark_id = next(iter(self._waiting))
        if len(self._waiting) == 1:
            self.has_one.clear()
        return remark_id, self._waiting.pop(remark_id)


class AgentTurn(Writing):
    """The answer to one question.

    A write makes all its events before it waits, so tasks that share a turn, or are cancelled,
    leave no half of a call behind.
    """

    def __init__(self, request: Json, events: EventLog) -> None:
        """A RunAgentInput that is malformed raises one of `MALFORMED`."""
        self._events, self._emit = events, events.add
        self._remarks = Remarks()
        self._repeats = Repeats(results_so_far(request))
        self._undecided = calls_waiting(request)
        """It has the tool's name by the id of each call that the last run paused at."""
        self._endings: list[Json] = []
        self._open: tuple[type, str] | None = None
        self._running: dict[str, str] = {}
        """It has the id on the wire of each call that runs."""
        self._announced: dict[str, ToolStatus] = {}
        self._approvals: list[Approval] = []
        self._unfinished: Unfinished | None = None
        self._reason = ""
        self._state: str | None = None

    async def tool(
        self,
        name: str,
        state: ToolState = "running",
        *,
        call: str = "",
        title: str = "",
        detail: str = "",
    ) -> None:
        """Shows a tool's status, with `title` after its name. `call` tells apart several calls of
        one tool. `detail` is the arguments as JSON, or the result."""
        await self._add(self._tool_status(name, state, call, detail, title))

    async def plan(self, steps: Iterable[tuple[str, PlanState]]) -> None:
        """Shows the whole plan, in place of the last one."""
        plan = [{"text": self._checked(text), "state": state} for text, state in steps]
        for step in plan:
            if (state := step["state"]) not in get_args(PlanState):
                raise ValueError(f"a step's state is pending, running or done, not {state!r:.40}")
        self._emit(custom("plan", plan))
        await self._events.drain()

    async def ask(self, message: str, *, id: str = "approval", call: str = "") -> None:  # noqa: A002
        """Asks a person for an approval. Return after this: the function is called again, with
        the answer in `question.decisions[id]`. The prompt shows the arguments of a running `call`.
        """
        await self._write(Approval(id, message, call))

    async def keep(self, state: object) -> None:
        """Keeps a JSON value with the conversation, as the next call's `question.state`.

        It is stored with the next result of a tool, or else when the function returns. So a
        function that is called again after a crash finds how far it came.
        """
        self._state = json.dumps(state, allow_nan=False)
        self._repeats.note_keep()

    async def pause(self, reason: str = "") -> None:
        """Leaves the chat to staff, who are shown the reason. This answer is still finished."""
        self._emit(custom("pause", {"reason": self._checked(reason)}))
        await self._events.drain()

    async def resume(self) -> None:
        """Takes back the pause that this answer has made, unless staff have written since."""
        self._emit(custom("resume", True))
        await self._events.drain()

    async def end_as(self, status: Ending, reason: str = "") -> None:
        """Sets how the turn ends once the function returns. The `reason` of a failure is for
        lastword's operator, and not for the chat."""
        if status not in get_args(Ending):
            raise ValueError(f"a turn ends as truncated, failed or stopped, not {status!r:.40}")
        self._unfinished, self._reason = Unfinished(status), self._checked(reason) or status

    @property
    def has_remark(self) -> bool:
        """Whether someone has said something to this run that `remark` has not returned yet."""
        return self._remarks.has_one.is_set()

    async def wait_for_remark(self) -> None:
        """Waits until `has_remark`, and takes nothing."""
        while not self.has_remark:
            await self._remarks.has_one.wait()

    async def remark(self) -> str:
        """Waits for the next remark. One that is never taken gets a turn of its own."""
        await self.wait_for_remark()
        remark_id, text = self._remarks.take()
        self._emit(custom("heard", remark_id))
        return text

    def _finish(self) -> Json:
        """Writes what is left once the function has returned, and gives the run's last event."""
        for piece, mark in self._repeats.release():
            self._send(piece, mark)
        self._close()
        self._send_state()
        match self._unfinished:
            case Unfinished("failed"):
                return {
                    "type": "RUN_ERROR",
                    "message": self._reason or "the model's reply broke off",
                }
            case Unfinished("stopped"):
                return STOPPED
            case Unfinished():
                self._emit(custom("truncated", True))
        interrupts = [self._interrupt(approval) for approval in self._approvals]
        outcome = {"outcome": {"type": "interrupt", "interrupts": interrupts}} if interrupts else {}
        return {"type": "RUN_FINISHED"} | outcome

    async def _write(self, piece: Piece | File | Offers) -> None:
        if isinstance(piece, File):
            data = base64.b64encode(piece.data).decode()
            self._emit(custom("file", {"name": piece.name, "mime": piece.mime, "data": data}))
        elif isinstance(piece, Offers):
            self._emit(custom("offers", asdict(piece)))
        else:
            for news, mark in self._repeats.sift(piece):
                self._send(news, mark)
        await self._events.drain()

    def _send(self, piece: Piece, mark: Json) -> None:
        match piece:
            case Text() | Reasoning():
                self._say(piece)
            case ToolStatus(state="running"):
                self._begin_call(piece)
            case ToolStatus():
                self._end_call(piece, mark)
            case Approval():
                self._approvals.append(piece)
            case Unfinished():
                self._unfinished = self._unfinished if self._reason else piece
            case _:
                assert_never(piece)

    def _say(self, piece: Text | Reasoning) -> None:
        if not piece.delta:
            return
        is_text = isinstance(piece, Text)
        kind, role = ("TEXT", "assistant") if is_text else ("REASONING", "reasoning")
        if not (self._open and self._open[0] is type(piece)):
            self._close()
            self._open = type(piece), _new_id()
            message = {"messageId": self._open[1]}
            self._endings = [{"type": f"{kind}_MESSAGE_END"} | message]
            if isinstance(piece, Reasoning):
                self._emit({"type": "REASONING_START"} | message)
                self._endings.append({"type": "REASONING_END"} | message)
            self._emit({"type": f"{kind}_MESSAGE_START", "role": role} | message)
        content = {"messageId": self._open[1], "delta": piece.delta}
        self._emit({"type": f"{kind}_MESSAGE_CONTENT"} | content)

    def _close(self) -> None:
        endings, self._endings, self._open = self._endings, [], None
        for event in endings:
            self._emit(event)

    def _begin_call(self, tool: ToolStatus) -> None:
        """A running call is announced again if it has changed, or a prompt would show old
        arguments."""
        if old := self._announced.get(tool.call):
            tool = replace(tool, detail=tool.detail or old.detail, title=tool.title or old.title)
        if tool != old:
            self._close()
            known = self._running.get(tool.call) or self._take_undecided(tool)
            self._running[tool.call], self._announced[tool.call] = self._announce(tool, known), tool

    def _end_call(self, tool: ToolStatus, mark: Json) -> None:
        self._close()
        self._announced.pop(tool.call, None)
        known = self._running.pop(tool.call, "") or self._take_undecided(tool)
        call_id = known or self._announce(replace(tool, detail=""))
        failed = {"lastword.failed": True} if tool.state == "failed" else {}
        metadata = mark | failed | _titled(tool.title)
        result = {"messageId": _new_id(), "content": tool.detail or tool.state}
        self._send_state()  # lastword's checkpoint holds what came before the result.
        self._emit(
            {"type": "TOOL_CALL_RESULT", "toolCallId": call_id, "metadata": metadata} | result
        )

    def _announce(self, tool: ToolStatus, call_id: str = "") -> str:
        # A call that has no id of its own goes by its tool's name, which may come again.
        call_id = call_id or (_new_id() if tool.call == tool.name else tool.call)
        call = {"toolCallId": call_id}
        metadata = {"metadata": _titled(tool.title)} if tool.title else {}
        self._emit({"type": "TOOL_CALL_START", "toolCallName": tool.name} | call | metadata)
        self._emit({"type": "TOOL_CALL_ARGS", "delta": tool.detail or "{}"} | call)
        self._emit({"type": "TOOL_CALL_END"} | call)
        return call_id

    def _take_undecided(self, tool: ToolStatus) -> str:
        """Returns the id under which the last run announced this call, if it did."""
        for call_id, name in self._undecided.items():
            if tool.call in (call_id, name):
                del self._undecided[call_id]
                return call_id
        return ""

    def _send_state(self) -> None:
        if self._state is not None:
            self._emit({"type": "STATE_SNAPSHOT", "snapshot": json.loads(self._state)})
            self._state = None

    def _interrupt(self, approval: Approval) -> Json:
        call_id = self._running.get(approval.call, approval.call)
        about = {"toolCallId": call_id} if call_id else {}
        reason = "tool_call" if call_id else "confirmation"
        schema = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
        asked = {"id": approval.id, "reason": reason, "message": approval.message}
        return asked | about | {"responseSchema": schema}


def custom(name: str, value: object) -> Json:
    """One of the events that lastword adds to AG-UI."""
    return {"type": "CUSTOM", "name": f"lastword.{name}", "value": value}


def _titled(title: str) -> Json:
    return {"lastword.title": title} if title else {}


def _new_id() -> str:
    return secrets.token_hex(8)
