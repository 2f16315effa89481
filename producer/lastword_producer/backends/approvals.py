"""What the decisions that a turn resumes with mean for the calls of the model's latest reply."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.model.messages import ToolCall
from lastword_shared.model.prompts import Prompt
from lastword_shared.notices import Notice
from .responder import Assignment

DENIED = "A person refused this call, so it did not run. Do not try it again unless asked to."
EXPIRED = "Nobody approved this call in time, so it did not run."
CANCELLED = "The person moved on before approving, so this call did not run."
INTERRUPTED = (
    "This call was approved and began, but its worker was lost, so it may or may not have had its "
    "effect. It was not run again. Tell the person so."
)
LEFT_UNDONE = Notice("approval.left_undone")
APPROVED_BEFORE = Notice("approval.approved_before")
ANSWERED_BEFORE = Notice("approval.answered_before")
MOST_SPENT = 200


@dataclass(frozen=True)
class Approvals:
    assignment: Assignment

    def ref_of(self, call: ToolCall) -> str:
        """Some servers use the same ids in every reply, so an approval also names its step."""
        return f"{self._step}{call.id}"

    def _decision_on(self, call: ToolCall) -> Prompt | None:
        return next((prompt for prompt in self._current if prompt.ref == self.ref_of(call)), None)

    def approval_of(self, call: ToolCall) -> Prompt | None:
        prompt = self._decision_on(call)
        return prompt if prompt and prompt.is_approved else None

    def refusal_of(self, call: ToolCall) -> str:
        """Returns what the model is told in place of a result, or nothing if the call may go on."""
        prompt = self._decision_on(call)
        if prompt and prompt.is_approved:
            return INTERRUPTED if self.assignment.checkpoint.approved_call == prompt.ref else ""
        if prompt and prompt.decision and prompt.decision.outcome != "cancelled":
            return EXPIRED if prompt.decision.outcome == "expired" else DENIED
        return CANCELLED if self._was_cancelled else ""

    async def spend(self, prompts: Iterable[Prompt]) -> None:
        """Notes in the turn's `spent` that these decisions are about to be acted on.

        From here on they are not judged again, and a prompt for the same call says that it ran.
        """
        if calls := {p.id: call_of(p) for p in prompts if p.lets_it_go_on}:
            self.assignment.turn.prompting.spent.update(calls)
            await self._save_spent()

    async def unspend(self, prompt: Prompt) -> None:
        """Takes that note back, for a call that did not begin after all."""
        if self.assignment.turn.prompting.spent.pop(prompt.id, None):
            await self._save_spent()

    async def _save_spent(self) -> None:
        latest = dict(list(self.assignment.turn.prompting.spent.items())[-MOST_SPENT:])
        await self.assignment.writer.save({"spent": codec.dump(latest)})

    @property
    def leaves_nothing_to_say(self) -> bool:
        """Whether the person has moved on, and nothing has run that they should hear of."""
        return self._was_cancelled and not any(prompt.is_approved for prompt in self._current)

    @property
    def _was_cancelled(self) -> bool:
        return any(p.decision and p.decision.outcome == "cancelled" for p in self._current)

    @property
    def _current(self) -> list[Prompt]:
        return [p for p in self.assignment.turn.resumed_prompts if p.ref.startswith(self._step)]

    @property
    def _step(self) -> str:
        return f"{sum(m.role == 'assistant' for m in self.assignment.checkpoint.messages)}:"


def call_of(prompt: Prompt) -> tuple[str, str]:
    """The tool that a prompt asks about, and a digest of its arguments in whichever order.

    A prompt that names no tool is known by its words, whatever warning stands before them.
    """
    if not prompt.tools:
        parts = prompt.says.params if prompt.says else {}
        is_warned = parts.get("first") in (APPROVED_BEFORE, ANSWERED_BEFORE)
        text = str(parts["second"]) if is_warned else prompt.text
        return "", _digest(json.dumps([text.strip(), prompt.detail]))
    arguments = prompt.detail
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), sort_keys=True)
    return prompt.tools[0], _digest(arguments)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
