"""Passes the asker's remarks to a run that can be steered, and notes those that it takes up."""

import asyncio
from dataclasses import dataclass, field, replace

from lastword_producer.backends.responder import Assignment, Remark
from .endpoint import AgentEndpoint

POLL_SECONDS = 0.5


@dataclass
class Steering:
    assignment: Assignment
    endpoint: AgentEndpoint
    _sent: dict[str, Remark] = field(default_factory=dict)

    async def keep_sending(self) -> None:
        """A later attempt may send a remark again, which the agent knows by its id."""
        exchange = self.assignment.checkpoint.exchange
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not ((run := exchange.run) and run.is_offered):
                continue
            for remark in await self.assignment.list_remarks():
                if remark.turn not in self._sent and not await self._send(run.id, remark):
                    break  # No later one may pass it.

    async def _send(self, run: str, remark: Remark) -> bool:
        message = {"id": remark.turn, "role": "user", "content": remark.message.text}
        self._sent[remark.turn] = remark  # The agent may take it up before it has answered.
        if await self.endpoint.steer(run, message):
            return True
        self._sent.pop(remark.turn, None)
        return False

    async def note_heard(self, turn: str) -> None:
        """The remark joins the question, since an agent takes its last question for the task."""
        state = self.assignment.checkpoint
        remarks = [self._sent[turn]] if turn in self._sent else await self.assignment.list_remarks()
        for remark in (each for each in remarks if each.turn == turn and turn not in state.remarks):
            question, added = state.messages[0], remark.message
            text, people = f"{question.text}\n\n{added.text}", (*question.people, *added.people)
            state.messages[0] = replace(question, text=text, people=people)
            state.remarks[turn] = remark.revision
