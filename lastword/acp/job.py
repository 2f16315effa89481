"""The agent's work on one question. It pauses to ask a person, so several runs may follow it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lastword_client.agent_turn import PlanState
from lastword_shared import clock
from lastword_shared.codec import Json, as_objects, as_string, dig
from lastword_shared.decoding import valid_json
from lastword_shared.model.prompts import MOST_PROMPTS
from lastword_shared.notices import Notice
from . import prompts
from .agent import Agent, Ended, Request
from .calls import Call, Subject, new_id
from .records import Waiting
from .reply import Reply

QUIET_SECONDS = 0.2
"""After so long, the agent is taken to have sent all the requests or calls of one reply."""
SETTLE_SECONDS = 0.5
"""A call is shown once its arguments have not changed for so long, since they may be streamed."""
TAKE_IN_SECONDS = 2
"""A prompt that has made no call is not steered for so long, or a cancellation might lose it."""
RESULT_SECONDS = 5
"""A request waits so long for the results of the calls that were approved before it."""
_MOST_TOO_LONG = 3
_PLAN_STATES: dict[str, PlanState] = {"in_progress": "running", "completed": "done"}


@dataclass(frozen=True, slots=True)
class Ask:
    """A request that a person must decide."""

    request: Request
    call: Call
    subject: Subject
    id: str = field(default_factory=new_id)


class Job:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._calls: dict[str, Call] = {}
        """It has the calls without a result, by the agent's own ids."""
        self._closed: set[str] = set()
        self._requests: dict[Request, Call] = {}
        self._asks: dict[Request, Ask] = {}
        self._asked_at = 0.0
        self._grants: list[Waiting] = []
        """Each allows one identical request in this run, in place of one that is no longer open."""
        self._notes: list[str] = []
        """The agent has yet to be told these."""
        self._steer_at = clock.monotonic() + TAKE_IN_SECONDS
        self._too_long = 0

    @property
    def has_running_calls(self) -> bool:
        return any(call.has_begun for call in self._unasked_calls())

    def waits_for(self, asks: Iterable[str]) -> bool:
        return any(map(self._open_ask, asks))

    async def decide(self, reply: Reply, ask_id: str, waiting: Waiting, is_approved: bool) -> None:
        ask = self._open_ask(ask_id)
        if ask and is_approved:
            ask.call.is_allowed = True
            ask.request.allow()
        elif ask:
            ask.request.reject()
        elif is_approved:
            self._grants.append(waiting)
        else:
            await reply.turn.tool(waiting.name, "failed", call=waiting.call, detail="Refused.")

    async def show_running_calls(self, reply: Reply) -> None:
        """Announces again what has been approved, so that lastword waits for it however long."""
        for call in self._calls.values():
            if call.is_allowed:
                await self._announce(reply, call, valid_json(call.arguments()))

    async def follow(self, reply: Reply) -> Ended | list[Ask]:
        """Relays the agent's events until it has ended, or until a person must be asked."""
        self._asked_at = clock.monotonic() if self._waiting() else 0
        while True:
            match event := await self._agent.next_event(QUIET_SECONDS):
                case Ended():
                    await self._close_calls(reply, event)
                    if not await self._go_on(reply, event):
                        await self._drop_grants(reply)
                        return event
                case Request():
                    self._take_request(event)
                case dict():
                    await self._take_update(reply, event)
            await self._steer(reply)
            if asks := await self._due_asks(reply, is_quiet=event is None):
                await self._drop_grants(reply)
                return asks
            await self._announce_calls(reply, SETTLE_SECONDS)

    async def put(self, reply: Reply, ask: Ask) -> None:
        await self._announce(reply, ask.call, valid_json(ask.subject.arguments), ask.subject.name)
        await reply.turn.ask(ask.subject.message, id=ask.id, call=ask.call.id)

    async def _take_update(self, reply: Reply, update: Json) -> None:
        content = dig(update, dict, "content")
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                await self._announce_calls(reply)
                await reply.add(content, as_string(update.get("messageId")))
            case "agent_thought_chunk":
                await reply.turn.reasoning(as_string(content.get("text")))
            case "plan":
                await reply.turn.plan(map(_step, as_objects(update.get("entries"))))
            case "tool_call" | "tool_call_update" as kind:
                name = as_string(update.get("toolCallId"))
                # An update may trail its call's result, or come from an earlier job's command.
                is_new = kind == "tool_call" or ("title" in update and name not in self._closed)
                if is_new or name in self._calls:
                    call = self._note_call(name, update)
                    if call.status in ("completed", "failed"):
                        await self._close_call(reply, name, call.status == "completed")

    def _take_request(self, request: Request) -> None:
        call = self._note_call(as_string(request.call.get("toolCallId")) or new_id(), request.call)
        call.was_asked, call.is_allowed = True, False
        self._requests[request] = call
        self._asked_at = self._asked_at or clock.monotonic()

    async def _judge(self, reply: Reply, request: Request, call: Call) -> None:
        """Answers a request that needs no person, and keeps any other to be asked."""
        subject = call.subject(request.call)
        if not request.can_be_allowed:
            request.reject()
            await reply.say(Notice("acp.only_always", tool=Notice.tool(call.name)))
        elif not subject.fits_a_prompt:
            request.reject()
            await reply.say(Notice("acp.call_too_long", tool=Notice.tool(call.name)))
            self._too_long += 1
            self._notes += [prompts.TOO_LONG] if self._too_long <= _MOST_TOO_LONG else []
        elif grant := next((g for g in self._grants if g.digest == subject.digest), None):
            await self._use_grant(reply, grant, request, call)
        else:
            self._asks[request] = Ask(request, call, subject)

    async def _use_grant(self, reply: Reply, grant: Waiting, request: Request, call: Call) -> None:
        """The new call's result goes to the call that was approved."""
        self._grants.remove(grant)
        request.allow()
        call.is_allowed = True
        if call.is_announced:
            await reply.turn.tool(grant.name, "done", call=grant.call, detail="It was made again.")
        else:
            call.id = grant.call

    async def _drop_grants(self, reply: Reply) -> None:
        while self._grants:
            grant, detail = self._grants.pop(), "The agent did not ask for this call again."
            await reply.turn.tool(grant.name, "failed", call=grant.call, detail=detail)

    def _open_ask(self, ask_id: str) -> Ask | None:
        return next((a for a in self._asks.values() if a.id == ask_id and a.request.is_open), None)

    def _waiting(self) -> dict[Request, Call]:
        """The requests that are still open."""
        self._requests = {each: call for each, call in self._requests.items() if each.is_open}
        self._asks = {each: ask for each, ask in self._asks.items() if each.is_open}
        return self._requests

    def _unasked_calls(self) -> list[Call]:
        """The calls without a result for which no request is open."""
        asked = set(self._waiting().values())
        return [call for call in self._calls.values() if call not in asked]

    async def _due_asks(self, reply: Reply, is_quiet: bool) -> list[Ask]:
        if not self._waiting():
            self._asked_at = 0
            return []
        is_overdue = clock.monotonic() - self._asked_at > RESULT_SECONDS
        if not (is_quiet or is_overdue):
            return []
        for request, call in list(self._requests.items()):
            if request.is_open and request not in self._asks:
                await self._judge(reply, request, call)
        if not is_overdue and any(call.is_allowed for call in self._unasked_calls()):
            return []
        # A call has one set of arguments in AG-UI, so its second request waits for a later run.
        firsts = {ask.call: ask for ask in reversed(self._asks.values())}
        return [ask for ask in self._asks.values() if firsts[ask.call] is ask][:MOST_PROMPTS]

    async def _steer(self, reply: Reply) -> None:
        """ACP has no input in mid-prompt. So unless the agent has its own, the prompt is cancelled
        while no call runs, and the next one brings the remark."""
        agent, turn = self._agent, reply.turn
        is_too_soon = agent.is_cancelling or clock.monotonic() < self._steer_at
        if is_too_soon or not (turn.has_remark or self._notes):
            return
        if agent.can_be_steered and not (self._notes or self._waiting()):
            note = prompts.REMARK.format(await turn.remark())
            self._notes += [] if await agent.steer(note) else [note]
        elif not (self._unasked_calls() or agent.has_events):
            await agent.cancel()

    async def _go_on(self, reply: Reply, ended: Ended) -> bool:
        """Prompts the agent with what it has yet to be told, if anything."""
        was_interrupted = self._agent.is_cancelling and ended.reason != "died"
        if not (was_interrupted or ended.reason in ("end_turn", "cancelled")):
            return False
        while reply.turn.has_remark:
            self._notes.append(prompts.REMARK.format(await reply.turn.remark()))
        if not self._notes:
            return False
        reply.end_paragraph()
        self._agent.prompt([prompts.text_block("\n\n".join(self._notes))])
        self._notes, self._steer_at = [], clock.monotonic() + TAKE_IN_SECONDS
        return True

    def _note_call(self, name: str, update: Json) -> Call:
        now = clock.monotonic()
        call = self._calls.setdefault(name, Call(input_changed_at=now))
        call.update(update, now)
        self._steer_at = now + QUIET_SECONDS  # The next call of the same reply may be on its way.
        return call

    async def _announce_calls(self, reply: Reply, age: float = 0) -> None:
        for call in self._unasked_calls():
            if not call.is_announced and clock.monotonic() - call.input_changed_at >= age:
                await self._announce(reply, call, call.short_arguments())

    async def _announce(self, reply: Reply, call: Call, arguments: str, name: str = "") -> None:
        call.is_announced = True
        reply.note_step()
        await reply.turn.tool(name or call.name, call=call.id, title=call.title, detail=arguments)

    async def _close_call(self, reply: Reply, name: str, is_done: bool) -> None:
        call = self._calls.pop(name)
        self._closed.add(name)
        if not call.is_announced:
            await self._announce(reply, call, call.short_arguments())
        if call.name not in ("read", "search"):  # What the agent only looks at is not for the chat.
            for block in call.blocks:
                await reply.add_file(block)
        reply.note_step()
        await reply.turn.tool(
            call.name,
            "done" if is_done else "failed",
            call=call.id,
            title=call.title,
            detail=call.result(),
        )

    async def _close_calls(self, reply: Reply, ended: Ended) -> None:
        """Ends the calls that the agent left without a result. After its death none is known."""
        await self._announce_calls(reply)
        for name, call in [] if ended.reason == "died" else list(self._calls.items()):
            await self._close_call(reply, name, call.has_begun and ended.reason == "end_turn")


def _step(entry: Json) -> tuple[str, PlanState]:
    state = _PLAN_STATES.get(as_string(entry.get("status")), "pending")
    return as_string(entry.get("content")), state
