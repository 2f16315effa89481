"""One run of an outside agent: what its events do to the chat, the messages and the state."""

import base64
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from lastword_producer.backends.failures import broken
from lastword_producer.backends.loose import as_count, as_text
from lastword_producer.backends.offers import with_what_fits
from lastword_producer.backends.responder import Assignment
from lastword_producer.writing.writer import check_room_for
from lastword_shared import clock
from lastword_shared.codec import Json, as_object, as_objects, as_string, dig
from lastword_shared.decoding import SurrogateJoiner, valid_json, valid_text, valid_value
from lastword_shared.model.events import Tool
from lastword_shared.model.hand_over import HandOver
from lastword_shared.model.history import without_replies
from lastword_shared.model.messages import File
from lastword_shared.model.model_text import shorten
from lastword_shared.model.prompts import MOST_PROMPTS
from lastword_shared.model.request import ERASED
from lastword_shared.model.steps import PlanItem
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from lastword_shared.settings import Limits
from .frameworks import INTERRUPT_CHARACTERS, announced_interrupt
from .grammar import malformed
from .messages import MOST_MESSAGES, MessageBuilder, failed, read_call
from .pauses import Pauses
from .progress import RunState
from .recent import RecentMessages
from .state import State
from .steering import Steering

STREAMED_CHARACTERS = 2_000_000
"""The events between two tool results may add this much to the messages."""
LIFE_SECONDS = 3
"""A run that is still heard so long after it was rejoined is not what ended the last attempt."""
MOST_OFFER_EVENTS = 100
"""A run's later ones are skipped, so that it cannot fill the log."""
TITLE = "lastword.title"
_SCRUBBED_CHARACTERS = 5000
_READ_ITEMS = 200
_PLAN_STATES: dict[str, Literal["running", "done"]] = {"running": "running", "done": "done"}
_STATE_EVENTS = ("STATE_SNAPSHOT", "STATE_DELTA")
_OTHER_ROLES = ("user", "system", "developer", "tool", "reasoning")
"""The protocol has a client ignore a role that it does not know, which leaves the assistant's."""


@dataclass(frozen=True, slots=True)
class RunRules:
    """What is the same for every run of one agent."""

    name: str
    limits: Limits
    max_steps: int
    scrub: Callable[[str], str]


class Run:
    def __init__(
        self,
        assignment: Assignment,
        rules: RunRules,
        draft: MessageBuilder,
        progress: RunState,
        steering: Steering,
    ) -> None:
        self.draft = draft
        self.end: Json | None = None
        """It is the event that ended the run."""
        self.is_truncated = self.is_settled = False
        self.has_got_on = False
        """Whether its connection has lasted, or has brought a checkpoint."""
        self.pauses = Pauses()
        self._announced: list[Json] = []
        self._assignment, self._writer = assignment, assignment.writer
        self.rules, self._limits = rules, rules.limits
        self._progress, self.steering = progress, steering
        state = assignment.checkpoint
        earlier = state.messages[1 : state.exchange.repeated_at]
        chars = rules.limits.tool_result_chars
        self._recent = RecentMessages(earlier, draft, state.exchange, rules.name, chars)
        self._is_rejoined = bool(state.exchange.run)
        self._lasts_at = math.inf
        self._state = State(assignment.checkpoint.kept["state"])
        self._question = assignment.checkpoint.messages[0].text
        self._files: list[File] = []
        self._offers, self._offer_events = state.offers, 0
        self._sent_before = {media.name for media in self._writer.media if not self._is_rejoined}
        self._running = set(draft.waiting_calls() if self._is_rejoined else ())
        self._inner_agents: set[str] = set()
        self._speakers: list[str] = []
        """It has the id of the message whose text the open segment got, at each change of it."""
        self._text = SurrogateJoiner(self._writer.text)
        self._reasoning = SurrogateJoiner(self._writer.reasoning)
        self._has_snapshot = False
        self._characters = self._messages = 0

    @property
    def has_ended(self) -> bool:
        return self.end is not None

    @property
    def awaits_a_tool(self) -> bool:
        return bool(self._running) and not self.has_ended

    @property
    def has_lost_its_state(self) -> bool:
        return self._state.is_too_large()

    async def opened(self, can_rejoin: bool) -> None:
        if self._is_rejoined:
            self._progress.withdraw()
            self._writer.show_steps()
            await self._assignment.health.report(self.rules.name, None)
        await self._progress.note_offer(can_rejoin)
        self._lasts_at = clock.monotonic() + LIFE_SECONDS if can_rejoin else math.inf

    async def hear(self, event: Json) -> None:
        if clock.monotonic() > self._lasts_at:
            self.has_got_on, self._lasts_at = True, math.inf
            await self._assignment.note_life()
        # A run has one state, whoever changes it.
        if event.get("subagentRunId") in self._inner_agents and event["type"] not in _STATE_EVENTS:
            if event["type"] in ("SUBAGENT_FINISHED", "SUBAGENT_ERROR"):
                self._inner_agents.remove(event["subagentRunId"])
            return
        self._count(event)
        if not self.pauses.hear(event):
            return
        match event:
            case {"type": "RUN_STARTED"}:
                self.end = None
                await self._assignment.health.report(self.rules.name, None)
            case {"type": "RUN_FINISHED" | "RUN_ERROR"}:
                self.end = event
                self._add_usage(as_objects(event.get("usage")))
            case {"type": "SUBAGENT_STARTED"} if self._works_within_a_tool(event):
                # The tool's result is all that the conversation gets of it.
                self._inner_agents.add(event["subagentRunId"])
            case {"type": "TOOL_CALL_RESULT"}:
                await self._take_result(event)
            case {"type": "STATE_SNAPSHOT", "snapshot": snapshot}:
                self._state.replace(snapshot)
            case {"type": "STATE_DELTA"}:
                await self._state.patch(event["delta"])
            case {"type": "MESSAGES_SNAPSHOT"}:
                self.draft.replace(event["messages"])
                self._recent.start_afresh()
                self._has_snapshot = True
            case {"type": "CUSTOM", "name": "lastword.heard", "value": str(remark)}:
                before = self._assignment.checkpoint.messages[0].text
                await self.steering.note_heard(remark)
                self._question += self._assignment.checkpoint.messages[0].text.removeprefix(before)
            case {"type": "CUSTOM", "name": "lastword.pause"}:
                value = event.get("value")
                reason = as_string(value) or dig(as_object(value), str, "reason")
                await self._assignment.hand_over(HandOver("agent", reason=reason))
            case {"type": "CUSTOM", "name": "lastword.resume"}:
                await self._assignment.hand_over(HandOver("agent", pauses=False))
            case {"type": "CUSTOM"}:
                self._take_custom(event)
            case {"type": "TOOL_CALL_START"}:
                self._take_piece(event)
                await self._progress.note_tool(event["toolCallName"])
                if self._writer.steps.count > (most := self.rules.max_steps):
                    raise TurnLimit(Notice("turn_limit.steps", count=most))
            case _:
                self._take_piece(event)

    def interrupts(self) -> list[Json]:
        """Those with which the run has ended, if any."""
        outcome, found = as_object(as_object(self.end).get("outcome")), self._announced
        if outcome.get("type") == "interrupt":
            found = as_objects(outcome.get("interrupts"))
            if not (found and all(isinstance(each.get("id"), str) for each in found)):
                raise malformed("an outcome of interrupt needs interrupts, each with an id")
        if len(valid_json(found)) > INTERRUPT_CHARACTERS:
            raise TurnLimit(Notice("turn_limit.interrupts", most=INTERRUPT_CHARACTERS))
        return list({each["id"]: each for each in valid_value(found)}.values())

    async def settle(self) -> None:
        """Makes the chat show the run's last word on its answer, and notes all for the history."""
        words = valid_text("\n\n".join(self.draft.closing_words()))
        shown = self._writer.open_segment
        is_interleaved = len(self._speakers) > len(set(self._speakers))
        if (self._has_snapshot or is_interleaved) and words and words != shown.text:
            self._writer.reset()
            self._writer.reasoning(shown.reasoning)
            self._writer.text(words)
        await self._note()
        self.is_settled = True

    def note_messages(self) -> None:
        """Puts the run's messages so far into the turn's."""
        state, messages = self._assignment.checkpoint, self._recent.read()
        state.messages[1:] = without_replies(messages) if self._has_read_the_erased() else messages

    def _has_read_the_erased(self) -> bool:
        """Whether the agent's thread was given a quotation that the question has lost since."""
        question, *since = self._assignment.checkpoint.messages
        has_lost_one = question.text != self._question or any(m.text == ERASED for m in since)
        return has_lost_one and self._progress.may_know_the_erased

    def _works_within_a_tool(self, subagent: Json) -> bool:
        parent = as_string(subagent.get("parentSubagentRunId"))
        return bool(subagent.get("parentToolCallId")) or parent in self._inner_agents

    def _take_piece(self, event: Json) -> None:
        draft = self.draft
        match event["type"]:
            case "TEXT_MESSAGE_START" if event.get("role") not in _OTHER_ROLES:
                draft.open_message("assistant", event)
            case "TEXT_MESSAGE_CONTENT":
                if draft.add_text("assistant", event["messageId"], event["delta"]):
                    self._say(event["messageId"], event["delta"])
            case "REASONING_MESSAGE_START":
                draft.open_message("reasoning", event)
            case "REASONING_MESSAGE_CONTENT":
                if draft.add_text("reasoning", event["messageId"], event["delta"]):
                    self._reasoning.write(event["delta"])
            case "REASONING_ENCRYPTED_VALUE":
                draft.seal(event["entityId"], event["encryptedValue"])
            case "TOOL_CALL_START":
                draft.open_call(event)
                self._running.add(event["toolCallId"])
                self._show(Tool(event["toolCallId"], event["toolCallName"]))
            case "TOOL_CALL_ARGS":
                draft.add_arguments(event["toolCallId"], event["delta"])
            case "TEXT_MESSAGE_END" | "REASONING_MESSAGE_END" | "TOOL_CALL_END":
                draft.close(event)
        draft.annotate(event)
        if "metadata" in event:
            self._take_title(event)

    def _take_title(self, event: Json) -> None:
        if title := dig(event, str, "metadata", TITLE):
            self._writer.title(as_string(event.get("toolCallId")), self._shown(title))

    def _take_plan(self, items: Iterable[Json]) -> None:
        texts = ((as_string(item.get("text")), as_string(item.get("state"))) for item in items)
        plan = [PlanItem(self._shown(t), _PLAN_STATES.get(state, "pending")) for t, state in texts]
        self._writer.plan([item for item in plan if item.text.strip()])

    def _shown(self, text: str) -> str:
        """A secret is masked before the text is cut, or half of it would pass."""
        return self.rules.scrub(text[:_SCRUBBED_CHARACTERS])

    def _say(self, message: str, delta: str) -> None:
        if delta and self._speakers[-1:] != [message]:
            self._writer.text("\n\n" if self._speakers else "")
            self._speakers.append(message)
        self._text.write(delta)

    def _show(self, tool: Tool) -> None:
        if self._speakers or self._writer.open_segment.reasoning:
            self._writer.segment()
            self._speakers = []
        self._writer.tool(tool)

    async def _take_result(self, event: Json) -> None:
        self._running.discard(event["toolCallId"])
        content = shorten(as_text(event["content"]), self._limits.tool_result_chars)
        if call := self.draft.add_result(event | {"content": content}):
            name = read_call(call).name
            self._show(Tool(call["id"], name, "failed" if failed(event) else "done"))
            self._take_title(event)
            self._characters = self._messages = 0
            is_midway = self.draft.is_growing or self._inner_agents or self._announced
            if is_midway and self._assignment.checkpoint.exchange.can_rejoin:
                self._recent.settle()  # The later events alone would make no sense to a new worker.
                return
            await self._note()
            await self._progress.checkpoint(name, event["messageId"])
            self.has_got_on = True

    def _take_custom(self, event: Json) -> None:
        match event["name"]:
            case "lastword.truncated":
                self.is_truncated = True
            case "lastword.plan":
                self._take_plan(as_objects(event.get("value"))[:_READ_ITEMS])
            case "lastword.offers" if self._offer_events < MOST_OFFER_EVENTS:
                self._offer_events += 1
                self._offers = with_what_fits(self._offers, event.get("value"), self.rules.name)
            case "lastword.file":
                file = _file(as_object(event.get("value")))
                # An agent that starts over after a crash sends its files again.
                if file.name not in self._sent_before:
                    self._files.append(file)
                    check_room_for(self._files, self._limits, already=len(self._writer.media))
            case "on_interrupt" if interrupt := announced_interrupt(event):
                # One too many is enough for the turn to refuse them.
                self._announced = [*self._announced[:MOST_PROMPTS], interrupt]

    async def _note(self) -> None:
        """Until this is called, the assignment has nothing that a broken run would leave behind."""
        self.note_messages()
        self._assignment.checkpoint.offers = self._offers
        if not self._progress.may_know_the_erased:
            self._assignment.checkpoint.kept["state"] = self._state.to_keep()
        while self._files:
            await self._writer.file(self._files.pop(0))

    def _add_usage(self, usage: Iterable[Json]) -> None:
        state = self._assignment.checkpoint
        for model in usage:
            state.input_tokens += as_count(model.get("inputTokens"))
            state.output_tokens += as_count(model.get("outputTokens"))
            state.cached_tokens += as_count(model.get("cachedInputTokens"))

    def _count(self, event: Json) -> None:
        if isinstance(delta := event.get("delta"), str):
            self._characters += len(delta) + len(str(event.get("metadata") or ""))
        elif event["type"].startswith(("TEXT", "REASONING", "TOOL", "SUBAGENT_STARTED")):
            # A result is shortened before it is kept, and nothing is kept of a raw event.
            kept = (value for name, value in event.items() if name not in ("content", "rawEvent"))
            self._characters += sum(len(str(value)) for value in kept)
        self._messages += event["type"].endswith(("MESSAGE_START", "CALL_START"))
        if self._characters > STREAMED_CHARACTERS or self._messages > MOST_MESSAGES:
            bounds = f"{STREAMED_CHARACTERS:,} characters or {MOST_MESSAGES:,} messages and calls"
            raise broken(f"the run has over {bounds} with no tool result")


def _file(value: Json) -> File:
    match value:
        case {"name": str(name), "mime": str(mime), "data": str(data)}:
            try:
                return File(name, base64.b64decode(data, validate=True), mime)
            except ValueError:
                raise malformed("the data of a lastword.file is not base64") from None
        case _:
            raise malformed("a lastword.file lacks its name, mime or data")
