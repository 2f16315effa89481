"""What a turn stores about its runs, and how it goes on after one of them broke."""

import secrets
from collections.abc import Iterable
from dataclasses import replace

from lastword_producer.backends.approvals import CANCELLED, DENIED, EXPIRED, Approvals
from lastword_producer.backends.responder import Assignment, OpenRun
from lastword_shared.codec import as_string
from lastword_shared.decoding import valid_text
from lastword_shared.model.history import kept_after_erasure
from lastword_shared.model.messages import ModelMessage, Native
from lastword_shared.model.prompts import Prompt
from lastword_shared.notices import Notice
from .messages import paired, waiting_calls
from .recent import KEPT_MESSAGES, latest

UNKNOWN = (
    "This call was approved, but its result never came, so its effect is unknown. It was not run "
    "again, and to run it again takes a new approval."
)
NOT_PASSED_ON = "This call did not run, since something that was asked with it was not approved."
_MOST_NAMED = 5
_TOOL_NAME_CHARACTERS = 64


class RunState:
    def __init__(self, assignment: Assignment, agent: str) -> None:
        self._assignment, self._agent = assignment, agent
        self._turn, self._state = assignment.turn, assignment.checkpoint
        self._writer = assignment.writer
        self.was_sent = self._turn.progress.sent_to_agent or self._state.exchange.runs > 0
        """Whether the agent may have begun a run for this turn."""
        self._was_sent_before = self.was_sent
        exchange = self._state.exchange
        if self.was_sent and not (exchange.has_sent_a_run or exchange.runs):
            exchange.run, exchange.has_sent_a_run = OpenRun(self._first_run), True
        self._has_reached_a_tool = exchange.can_rejoin and bool(exchange.begun)
        self._segments = len(self._writer.closed_segments)
        """So many closed segments stay if a run breaks."""
        self._note_calls_not_sent()

    @property
    def _first_run(self) -> str:
        """Any worker can tell this id, so it need not be stored before the run begins."""
        return f"{self._turn.id}-{self._turn.request.revision}"

    @property
    def open_decisions(self) -> tuple[Prompt, ...]:
        """The decisions that the turn resumes with, unless a broken run has used them up."""
        return self._turn.resumed_prompts if self._state.exchange.interrupts else ()

    @property
    def lacks_a_result(self) -> bool:
        """Whether an approval was sent for a call whose result has not come."""
        return any(map(self._calls_of, self._lost()))

    @property
    def may_know_the_erased(self) -> bool:
        """Whether someone was erased from the chat after the agent's thread was given its words."""
        return (self._writer.erased_at or "") != self._state.exchange.erased_at

    def next_run(self) -> str:
        return secrets.token_hex(10) if self.was_sent else self._first_run

    async def note_request(self, run: str, may_outlive_us: bool) -> None:
        """Call it before a request leaves. From then on its approvals are spent."""
        self._state.exchange.run, self._state.exchange.has_sent_a_run = OpenRun(run), True
        self._was_sent_before, self.was_sent = self.was_sent, True
        self._has_reached_a_tool = False
        self._note_calls_not_sent()
        if not self._was_sent_before:
            await Approvals(self._assignment).spend(self.open_decisions)
            await self._save_sent()
        elif may_outlive_us:  # No other worker could tell this run's id.
            await self._save()

    async def note_refusal(self) -> None:
        """The agent has not taken the request, so the same one may be sent again."""
        self.leave_run()
        if not self._was_sent_before:
            self.was_sent = False
            self._note_calls_not_sent()
            await self._save_sent()
            for prompt in self.open_decisions:
                await Approvals(self._assignment).unspend(prompt)

    async def note_offer(self, can_rejoin: bool) -> None:
        """Stores that the run goes on by itself, if the agent has said so."""
        if not can_rejoin:
            self.leave_run()
        elif (run := self._state.exchange.run) and not run.is_offered:
            run.is_offered = True
            await self._save()

    def leave_run(self) -> None:
        """The run has ended, or cannot go on without its connection."""
        self._state.exchange.run = None

    async def lose_run(self) -> None:
        """Tells the chat of a run that could be rejoined, and may have made steps unseen."""
        exchange = self._state.exchange
        self.leave_run()
        self.withdraw()
        if not self._has_reached_a_tool:
            exchange.runs += 1
        exchange.begun, self._has_reached_a_tool = [], True
        self._say_once(Notice("outside.run_lost"))
        await self._save()

    async def note_tool(self, name: str) -> None:
        """Stores that a tool has begun, so that any worker can tell the chat if the run breaks."""
        if self._count_tool(name):
            await self._save()

    async def checkpoint(self, tool: str, result: str) -> None:
        """Keeps all that the run has said up to the tool's result with that id."""
        if run := self._state.exchange.run:
            run.after = valid_text(result)
        self._count_tool(tool)
        self._state.approved_call = self._approval_in_use()
        self._segments = len(self._writer.closed_segments)
        await self._assignment.save_checkpoint()

    def withdraw(self) -> None:
        """Takes the chat back to the last checkpoint. A tool that ran then is lost with its run."""
        writer, tools, steps = self._writer, self._state.tools, self._state.steps
        if not self._state.exchange.run:
            tools = [replace(t, state="failed") if t.state == "running" else t for t in tools]
            steps = steps.with_steps(replace(step, state="failed") for step in steps.running)
        elif len(writer.closed_segments) == self._segments and not writer.has_open_text:
            return writer.restore((), steps)  # The run will announce the same tools again.
        writer.withdraw(self._segments)
        writer.restore(tools, steps)

    def close_decisions(self) -> Notice | None:
        """Puts what became of the open decisions into the messages, so that they are never sent
        again. Returns what the chat must be told."""
        exchange, decisions, lost = self._state.exchange, self.open_decisions, self._lost()
        if not decisions:
            return None
        results = {call: self._result_of(p) for p in decisions for call in self._calls_of(p)}
        retold = [self._retell(p) for p in decisions if not self._calls_of(p)]
        told = [ModelMessage("assistant", "\n".join(retold))] if retold else []
        self._state.messages[:] = map(self._with_id, paired(self._state.messages, results) + told)
        # An earlier approval goes too, or the next run would take it for the latest decision.
        exchange.approved |= {prompt.ref: prompt.lets_it_go_on for prompt in decisions}
        exchange.approved = {ref: False for ref, given in exchange.approved.items() if not given}
        exchange.interrupts, self._state.approved_call = [], ""
        if tools := [tool for prompt in lost for tool in prompt.tools]:
            return Notice("outside.result_lost", tools=_listed(tools))
        return Notice("outside.approved_result_lost") if lost else None

    def close_at_the_end(self) -> Notice | None:
        """Closes the decisions of a turn that ends short. Its notice names the calls that were cut
        off, so this returns a line only for an approval whose call the chat has not seen."""
        named = waiting_calls(self._state.messages).keys() & self._state.exchange.shown_calls
        is_named = all(named.intersection(self._calls_of(prompt)) for prompt in self._lost())
        line = self.close_decisions()
        return None if is_named else line

    def say(self, line: Notice | None) -> None:
        """Tells the chat something in a message of its own, which no later break withdraws."""
        if not line:
            return
        writer = self._writer
        if writer.open_segment.text:
            writer.segment()
        writer.text(self._assignment.wording.say(line))
        writer.segment()
        self._segments, self._state.tools = len(writer.closed_segments), []
        self._state.steps = writer.steps

    async def account_for_a_break(self) -> None:
        """Closes the decisions that a run took with it, and tells the chat if one had no result."""
        if self.was_sent and self.open_decisions:
            self.say(self.close_decisions())
            await self._save()

    async def start_again(self) -> None:
        """Leaves the thread of the broken run, since nobody knows what the agent kept of it."""
        exchange, messages = self._state.exchange, self._state.messages
        if self.may_know_the_erased:
            self._state.kept = kept_after_erasure(self._state.kept)
            exchange.erased_at = self._writer.erased_at or ""
        exchange.thread = f"{self._turn.id}-{secrets.token_hex(4)}"
        messages[1:] = latest(paired(messages[1:]), exchange, self._agent, count=KEPT_MESSAGES)
        messages[:] = map(self._with_id, messages)
        exchange.repeated_at = len(messages) if len(messages) > 1 else 0
        if begun := exchange.begun:
            exchange.begun = []
            self._say_once(Notice("outside.starting_again", tools=_listed(begun)))
            await self._save()

    def _say_once(self, line: Notice) -> None:
        text = self._assignment.wording.say(line)
        if not any(each.text == text for each in self._writer.closed_segments[-1:]):
            self.say(line)

    def _count_tool(self, name: str) -> bool:
        """Returns whether that is news."""
        exchange = self._state.exchange
        if is_first := not self._has_reached_a_tool:
            self._has_reached_a_tool = True
            exchange.runs += 1
        is_approved = any(name in p.tools and p.is_approved for p in self.open_decisions)
        name = valid_text(name[:_TOOL_NAME_CHARACTERS])
        if is_new := not (is_approved or name in exchange.begun or exchange.begun[_MOST_NAMED:]):
            exchange.begun.append(name)
        return is_first or is_new

    def _lost(self) -> list[Prompt]:
        """The approvals that were sent, and whose results have not come."""
        given = [prompt for prompt in self.open_decisions if prompt.lets_it_go_on]
        if not (given and self.was_sent):
            return []
        waiting = waiting_calls(self._state.messages)
        return [p for p in given if not (calls := self._calls_of(p)) or waiting.keys() & calls]

    def _calls_of(self, prompt: Prompt) -> list[str]:
        exchange = self._state.exchange
        named = (
            as_string(i.get("toolCallId")) for i in exchange.interrupts if i["id"] == prompt.ref
        )
        return exchange.calls.get(prompt.ref, list(filter(None, named)))

    def _result_of(self, prompt: Prompt) -> str:
        if prompt.lets_it_go_on:
            return UNKNOWN if self.was_sent else NOT_PASSED_ON
        outcome = prompt.decision.outcome if prompt.decision else "cancelled"
        return {"answered": DENIED, "expired": EXPIRED, "cancelled": CANCELLED}[outcome]

    def _retell(self, prompt: Prompt) -> str:
        """Words for the model a decision that no call stands for."""
        answer = prompt.chosen.label if prompt.chosen else prompt.decision and prompt.decision.text
        if not prompt.lets_it_go_on:
            outcome = "That was not approved, so I left it undone."
        elif self.was_sent:
            outcome = f"The answer was: {answer}\nThen I broke off, so the effect is unknown."
        else:
            outcome = f"The answer was: {answer}\nI did not act on it."
        return "\n".join(filter(None, (f"I asked: {prompt.text}", prompt.detail, outcome)))

    def _with_id(self, message: ModelMessage) -> ModelMessage:
        native = message.native or Native(self._agent, {"id": secrets.token_hex(10)})
        return replace(message, native=native)

    def _approval_in_use(self) -> str:
        return next((prompt.ref for prompt in self._lost()), "")

    def _note_calls_not_sent(self) -> None:
        """The chat has seen the decided calls begin, but none can run before the agent is told."""
        unsent = () if self.was_sent else self.open_decisions
        self._state.never_ran = [call for prompt in unsent for call in self._calls_of(prompt)]

    async def _save_sent(self) -> None:
        # With `approved_call`, the store waits until the write would survive a failover.
        sent = "1" if self.was_sent else ""
        await self._writer.save({"sent_to_agent": sent, "approved_call": self._approval_in_use()})

    async def _save(self) -> None:
        """Stores the state with no more of the chat's text than before. Unlike a checkpoint, this
        is no proof of progress, so the turn's tries and its wait do not start afresh."""
        state = self._state
        state.approved_call = self._approval_in_use()
        state.segments = self._writer.closed_segments[: self._segments]
        await self._assignment.save_checkpoint(is_progress=False)


def _listed(tools: Iterable[str]) -> Notice | list[Notice]:
    names = [Notice.tool(name[:_TOOL_NAME_CHARACTERS]) for name in dict.fromkeys(tools)]
    return Notice("outside.and_more", tools=names[:_MOST_NAMED]) if names[_MOST_NAMED:] else names
