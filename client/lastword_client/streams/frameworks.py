"""Reads an agent's whole run, as pydantic-ai, LangGraph and the OpenAI Agents SDK stream it.

In each of them a run that needs an approval ends as a finished one does, so the reader looks.
"""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from lastword_client.values import Approval
from .pieces import Piece, Reader, Reasoning, Text, ToolStatus, text_in, unreadable


class PydanticAi(Reader):
    """Reads `agent.run_stream_events(...)`."""

    def read(self, item: Any) -> Iterator[Piece]:
        match getattr(item, "event_kind", None):
            case "part_start":  # it holds the part's first words
                yield from _written(item.part.part_kind, getattr(item.part, "content", None))
            case "part_delta":
                delta = item.delta
                yield from _written(delta.part_delta_kind, getattr(delta, "content_delta", None))
            case "function_tool_call":
                call = item.part
                yield ToolStatus(call.tool_name, "running", call.tool_call_id, _json(call.args))
            case "function_tool_result":
                result = item.part
                worked = getattr(result, "outcome", "failed") == "success"
                yield _ended(
                    result.tool_name or "tool", result.tool_call_id, worked, result.content
                )
            case "deferred_tool_requests":
                for call in item.requests.approvals:
                    yield _approval(call.tool_name, call.tool_call_id, call.args)
            case None:
                raise unreadable(item)


class LangGraph(Reader):
    """Reads the stream modes `messages` and `updates`, and a LangChain model's own chunks."""

    def __init__(self) -> None:
        self._calls: dict[str, str] = {}
        self._interrupts: set[str] = set()
        self._message_id: str | None = None

    def read(self, item: Any) -> Iterator[Piece]:
        match item:
            case (*_, "messages", (message, _)) | {"type": "messages", "data": (message, _)}:
                yield from self._message(message)
            case (*_, "updates", update) | {"type": "updates", "data": update}:
                yield from self._update(update)
            case (*_, str(), _) | {"type": str(), "data": _}:
                pass  # other modes hold the graph's own state
            case (message, dict()) | message if is_message(message):
                yield from self._message(message)
            case (tuple(), (message, dict())) if is_message(message):
                yield from self._message(message)
            case _:
                raise unreadable(item)

    def _message(self, message: Any) -> Iterator[Piece]:
        if message.type == "tool":  # its text is for the model
            name = message.name or self._calls.get(message.tool_call_id, "tool")
            yield _ended(name, message.tool_call_id, message.status != "error", message.content)
            self._message_id = None
        elif message.type in ("ai", "AIMessageChunk"):
            for block in message.content_blocks:
                if block["type"] == "text" and block["text"]:
                    if self._message_id not in (None, message.id):
                        yield Text("\n\n")
                    self._message_id = message.id
                    yield Text(block["text"])
                elif block["type"] == "reasoning":
                    yield Reasoning(text_in(block.get("reasoning")))

    def _update(self, update: Any) -> Iterator[Piece]:
        """A call is taken from here, where its arguments are whole."""
        for node, change in update.items():
            if node == "__interrupt__":
                for pause in change:
                    if pause.id not in self._interrupts:  # a subgraph's comes again from its parent
                        self._interrupts.add(pause.id)
                        yield Approval(pause.id, _json(pause.value))
            elif isinstance(change, dict) and (messages := change.get("messages")):
                last = messages[-1] if isinstance(messages, list) else messages
                for call in getattr(last, "tool_calls", ()):
                    if call["id"] not in self._calls:
                        self._calls[call["id"]] = call["name"]
                        yield ToolStatus(call["name"], "running", call["id"], _json(call["args"]))


class OpenAiAgents(Reader):
    """Reads what `agent_run_events` yields."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def read(self, item: Any) -> Iterator[Piece]:
        match getattr(item, "type", None), getattr(item, "name", None):
            case "raw_response_event", _:
                if item.data.type in ("response.output_text.delta", "response.refusal.delta"):
                    yield Text(item.data.delta)
                elif item.data.type.startswith("response.reasoning") and hasattr(
                    item.data, "delta"
                ):
                    yield Reasoning(item.data.delta)
            case "run_item_stream_event", "tool_called":
                call = item.item.raw_item
                # A tool that the vendor runs has no call id, and no result follows it.
                if call_id := _field(call, "call_id"):
                    name = self._names[call_id] = _field(call, "name") or _field(call, "type")
                    yield ToolStatus(name, "running", call_id, _json(_field(call, "arguments")))
            case "run_item_stream_event", "tool_output":
                call_id = _field(item.item.raw_item, "call_id")
                yield _ended(self._names.get(call_id, "tool"), call_id, True, item.item.output)
            case "tool_approval_item", name:
                yield _approval(str(name), item.call_id, item.arguments)
            case None, _:
                raise unreadable(item)


async def agent_run_events(result: Any) -> AsyncIterator[Any]:
    """The events of `Runner.run_streamed(...)`, and then its approvals, which have no event."""
    async for event in result.stream_events():
        yield event
    for approval in result.interruptions:
        yield approval


def is_message(thing: object) -> bool:
    return hasattr(type(thing), "content_blocks")


def _written(kind: str, content: object) -> Iterator[Piece]:
    if isinstance(content, str) and kind in ("text", "thinking"):
        yield Text(content) if kind == "text" else Reasoning(content)


def _ended(name: str, call: str, worked: bool, result: object) -> ToolStatus:
    return ToolStatus(name, "done" if worked else "failed", call, _json(result))


def _approval(name: str, call: str, arguments: object) -> Approval:
    return Approval(call, f"Run {name}({_json(arguments)})?", call)


def _json(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def _field(item: object, name: str) -> str:
    return str((item.get(name) if isinstance(item, dict) else getattr(item, name, "")) or "")
