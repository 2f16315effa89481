"""Runs that end at a call, with neither its result nor an interrupt. There is no I/O here.

That is how ag-ui-adk 0.11.0 by default, and Agno 3.1 always, pause for an approval.
"""

import hashlib
from collections.abc import Mapping, Sequence

from lastword_producer.backends.loose import arguments_object
from lastword_shared.codec import Json, as_object
from lastword_shared.decoding import valid_json
from lastword_shared.model.messages import ToolCall
from lastword_shared.notices import Notice

_NAME_CHARACTERS = 64
_ADK_CALL = "adk_request_confirmation"
_AGNO = "agno:paused"
_AGNO_PAUSES = "I have tools to execute, but "
_AGNO_APPROVED = "This call did not run, since nobody here runs tools for the agent."
"""A call that waited for confirmation runs, and drops this. Any other gets it as its result."""
_AGNO_REFUSED = "This call was not approved, so it did not run."


def is_from_agno(event: Json) -> bool:
    return event["type"] == "RAW" and event.get("source") == "agno"


class Pauses:
    """Hears one run, to tell what the calls mean that it leaves without a result."""

    def __init__(self) -> None:
        self._begun: set[str] = set()
        self._said = hashlib.sha256()
        self._is_agno = self._begins_a_message = self._has_spoken = self._has_announced = False
        self._needs_more = False
        """Whether Agno has said that it waits for more than a confirmation."""

    def hear(self, event: Json) -> bool:
        """Returns false for an event that is to be skipped."""
        self._is_agno |= is_from_agno(event)
        match event["type"]:
            case "TOOL_CALL_START":
                self._begun.add(event["toolCallId"])
            case "TOOL_CALL_RESULT":
                self._begun.discard(event["toolCallId"])
            case "CUSTOM":
                self._has_announced |= event["name"] == "on_interrupt"
            case "TEXT_MESSAGE_START":
                self._begins_a_message = True
            case "TEXT_MESSAGE_CONTENT":
                self._has_spoken |= bool(event["delta"].strip())
                return not (self._is_agno and self._announces_a_pause(event["delta"]))
        return True

    def interrupts(self, waiting: Mapping[str, ToolCall]) -> list[Json]:
        """Those that the run would have sent, if it paused in a way that can be resumed."""
        calls = self._left(waiting)
        if not self._is_agno:
            return [_adk_interrupt(call) for call in calls if call.name == _ADK_CALL]
        ids = [] if self._needs_more else [call.id for call in calls]
        return [{"id": call, "reason": _AGNO, "toolCallId": call} for call in ids]

    def problem(self, waiting: Mapping[str, ToolCall]) -> Notice | None:
        """Says what to change, if the run has paused in any other way. Some servers never send
        results, so a call beside an answer is no pause."""
        if self._has_announced:
            return Notice("outside.pause_unreadable")
        if not (calls := self._left(waiting)) or (self._has_spoken and not self._needs_more):
            return None
        tool = Notice.tool(calls[0].name[:_NAME_CHARACTERS])
        if self._is_agno:
            return Notice("outside.agno_call_left", tool=tool)
        return Notice("outside.call_left", tool=tool)

    def _left(self, waiting: Mapping[str, ToolCall]) -> list[ToolCall]:
        return [call for call in waiting.values() if call.id in self._begun]

    def _announces_a_pause(self, delta: str) -> bool:
        """Agno then says all of the run's text once more, or a stock sentence if there was none."""
        is_first, self._begins_a_message = self._begins_a_message, False
        if is_first and delta.startswith(_AGNO_PAUSES):
            self._needs_more = delta != f"{_AGNO_PAUSES}I need confirmation."
            return True
        text = delta.encode(errors="surrogatepass")
        if is_first and hashlib.sha256(text).digest() == self._said.digest():
            return True
        self._said.update(text)
        return False


def decisions_as_results(interrupts: Sequence[Json], resume: Sequence[Json]) -> list[Json]:
    """The messages with which a resume must end for Agno, which reads its decisions only there.
    A refusal is a failed result, and Agno sends no other for that call."""
    paused = {interrupt["id"] for interrupt in interrupts if interrupt.get("reason") == _AGNO}
    return [_agno_result(entry) for entry in resume if entry["interruptId"] in paused]


def _agno_result(entry: Json) -> Json:
    call = entry["interruptId"]
    result = {"id": f"{call}-decision", "role": "tool", "toolCallId": call}
    if as_object(entry.get("payload")).get("approved"):
        return result | {"content": valid_json({"accepted": True, "note": _AGNO_APPROVED})}
    return result | {"content": _AGNO_REFUSED, "error": _AGNO_REFUSED}


def _adk_interrupt(call: ToolCall) -> Json:
    """ADK takes the resume for this even without `emit_interrupt_outcome`."""
    arguments = arguments_object(call.arguments) or {}
    hint = as_object(arguments.get("toolConfirmation")).get("hint")
    return {"id": call.id, "toolCallId": call.id, "message": hint, "metadata": {"adk": arguments}}
