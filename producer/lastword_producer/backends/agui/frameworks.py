"""What frameworks put in an interrupt beyond the protocol. These functions are pure.

It is read as ag-ui-langgraph 0.0.47, ag-ui-crewai 1.0.0, ag-ui-strands 1.0.2 and ag-ui-adk 0.11.0
write it.
"""

import re
from contextlib import suppress
from typing import Any

import orjson

from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_json
from lastword_shared.model.messages import ToolCall

INTERRUPT_CHARACTERS = 250_000
"""The interrupts of one run may come to this much, as JSON."""
_CREWAI = "crewai:human_feedback"
_LANGGRAPH = "langgraph:interrupt"
_LANGGRAPH_ID = re.compile("[0-9a-f]{32}")
_ADK_HINT = "with an expected ToolConfirmation payload."


def announced_interrupt(event: Json) -> Json | None:
    """Reads an `on_interrupt` event. By default LangGraph and CrewAI report an interrupt only so,
    and end their run as if it were done."""
    raised, value = as_object(event.get("rawEvent")), event.get("value")
    if isinstance(value, str) and len(value) <= INTERRUPT_CHARACTERS:
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    said = {"message": value} if isinstance(value, str) else as_object(value)
    if not isinstance(raised.get("id"), str):
        return said if said.get("reason") == _CREWAI and isinstance(said.get("id"), str) else None
    spelt_as_in_python = {
        "toolCallId": said.get("tool_call_id"),
        "responseSchema": said.get("response_schema") or raised.get("response_schema"),
        "expiresAt": said.get("expires_at"),
    }
    ours = {"id": raised["id"], "metadata": {"langgraph": {"raw": value}}}
    return spelt_as_in_python | said | ours


def is_langgraph(interrupt: Json) -> bool:
    return "langgraph" in _metadata(interrupt)


def is_resumed_by_id(interrupt: Json) -> bool:
    """Whether LangGraph would know its id as a key in `Command(resume={id: value})`."""
    return is_langgraph(interrupt) and bool(_LANGGRAPH_ID.fullmatch(interrupt["id"]))


def raised_with(interrupt: Json) -> Any:
    """What a graph passed to `interrupt()`."""
    return as_object(_metadata(interrupt).get("langgraph")).get("raw")


def is_review(interrupt: Json) -> bool:
    """Whether LangChain's HumanInTheLoopMiddleware raised it, in either of its modes."""
    raised = as_object(raised_with(interrupt))
    return raised.get("type") == "tool_approval" or bool(reviewed_calls(interrupt))


def reviewed_calls(interrupt: Json) -> list[ToolCall]:
    """The calls that the middleware asks about in one batch. It does not give their ids."""
    actions = as_objects(as_object(raised_with(interrupt)).get("action_requests"))
    return [_call("", action.get("name"), action.get("args")) for action in actions]


def described_call(interrupt: Json) -> ToolCall | None:
    """The one call that it says it is about. ADK's `toolCallId` names only a wrapper of that."""
    metadata, raised = _metadata(interrupt), as_object(raised_with(interrupt))
    if original := as_object(as_object(metadata.get("adk")).get("originalFunctionCall")):
        return _call(original.get("id"), original.get("name"), original.get("args"))
    if raised.get("type") == "tool_approval":
        return _call(raised.get("tool_call_id"), raised.get("name"), raised.get("args"))
    if "strandsName" in metadata and "reason" not in metadata:
        name, arguments = metadata.get("tool_name"), metadata.get("tool_input")
        return _call(interrupt.get("toolCallId"), name, arguments)
    return None


def message_of(interrupt: Json) -> str:
    """What it says to the person. ADK's stock hint tells a programmer how to answer."""
    raised = as_object(raised_with(interrupt))
    said = (interrupt.get("message"), raised.get("question"), raised.get("prompt"))
    message = next(filter(None, map(as_string, said)), "").strip()
    return "" if message.endswith(_ADK_HINT) else message


def has_only_words(interrupt: Json) -> bool:
    """Whether nothing but its message tells an approval from a question for information."""
    is_langgraphs = is_langgraph(interrupt) and interrupt.get("reason") in (None, _LANGGRAPH)
    says_more = interrupt.get("responseSchema") or interrupt.get("toolCallId")
    is_bare = is_langgraphs or interrupt.get("reason") == _CREWAI
    return is_bare and not (says_more or is_review(interrupt))


def subject_of(interrupt: Json) -> Any:
    """What CrewAI or Strands wants a person to look at."""
    metadata = _metadata(interrupt)
    return as_object(metadata.get("crewai")).get("output", metadata.get("reason"))


def cannot_be_refused(interrupt: Json) -> bool:
    """Whether any resume at all may be taken for a yes.

    CrewAI goes on whatever the feedback is, and takes its first option for a cancellation. Strands
    wraps each answer to a tool's own `interrupt()`, and each cancellation, in a value that is true.
    """
    if interrupt.get("reason") == _CREWAI:
        return True
    is_from_strands = interrupt["id"].startswith("v1:") or "reason" in _metadata(interrupt)
    return is_from_strands and not (interrupt.get("responseSchema") or interrupt.get("toolCallId"))


def _metadata(interrupt: Json) -> Json:
    return as_object(interrupt.get("metadata"))


def _call(name: Any, tool: Any, arguments: Any) -> ToolCall:
    return ToolCall(as_string(name), as_string(tool), valid_json(arguments or {}))
