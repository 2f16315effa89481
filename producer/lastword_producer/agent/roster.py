"""The agents of one process, and which of them answers a turn."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass

from lastword_producer.agent.freeze_guard import guarding_against_freezes
from lastword_producer.agent.loop import ToolLoop
from lastword_producer.agent.responder import Assignment, Ending, PassingFault, Responder
from lastword_producer.providers.chain import Chain
from lastword_producer.tools import Toolbox
from lastword_shared.protocol.address import Address
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.routing import Routing

MISSING = "The agent of this chat is not set up."


@dataclass(frozen=True)
class Roster:
    responders: Mapping[str, Responder]
    """That of the `agent` section has an empty name."""
    routing: Routing

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        turn, state = assignment.turn, assignment.state
        # Whoever accepted the question may not have known the chat's agent. One that has begun
        # stays with its agent, which alone can make sense of the checkpoint.
        if turn.agent or not turn.checkpoint:
            state.agent = turn.agent or self.routing.agent_for(Address.parse(turn.chat))
        if responder := self.responders.get(state.agent):
            return await responder.respond(assignment)
        # The turn goes back to the queue, where a worker with newer settings may find it.
        error = f"this agent worker has no agent {state.agent!r} in `agents`"
        notice = f"⚠️ {MISSING} Please tell whoever runs the bot."
        return PassingFault(MISSING, Ending("failed", notice, error, remembered=False))


async def open_roster(settings: Settings, store: Store | Routing, stack: AsyncExitStack) -> Roster:
    routing = store if isinstance(store, Routing) else store.routing
    responders: dict[str, Responder] = {"": await _open_loop(settings, stack)}
    for name, agent in settings.agents.items():
        if agent.url:
            responders[name] = _open_outside(name, settings, stack)
        else:
            responders[name] = await _open_loop(settings.of_agent(name), stack)
    longest = max(settings.of_agent(name).agent.tool_seconds for name in responders)
    stack.enter_context(guarding_against_freezes(longest))
    return Roster(responders, routing)


async def _open_loop(settings: Settings, stack: AsyncExitStack) -> Responder:
    chain = Chain(settings.providers, settings.agent.stall_seconds)
    stack.push_async_callback(chain.close)
    toolbox = await Toolbox.open(settings.agent, settings.limits)
    stack.push_async_callback(toolbox.close)
    return ToolLoop(settings.agent, chain, toolbox)


def _open_outside(name: str, settings: Settings, stack: AsyncExitStack) -> Responder:
    from lastword_producer.agui.agent import OutsideAgent  # Echo starts without an HTTP client.

    agent = OutsideAgent(name, settings)
    stack.push_async_callback(agent.close)
    return agent
