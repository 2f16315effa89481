"""The agents of one process, and which of them answers a turn."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from lastword_producer.backends.builtin.loop import ToolLoop
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.builtin.tools.freezes import guarding_against_freezes
from lastword_producer.backends.builtin.tools.name_check import NameCheck
from lastword_producer.backends.builtin.tools.toolbox import Toolbox
from lastword_producer.backends.responder import (
    Assignment,
    Checkpoint,
    Ending,
    PassingFault,
    Responder,
    RunStopper,
)
from lastword_producer.backends.rules import ApprovalRules
from lastword_shared.model.address import Address
from lastword_shared.model.turn import TurnRecord
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber, plain_values
from lastword_shared.settings.schema import Routing
from lastword_shared.store import Store
from lastword_shared.tasks import cancel
from lastword_shared.telemetry import logs
from .approval_check import ApprovalCheck, keep_reviewing

if TYPE_CHECKING:
    from lastword_producer.backends.agui.agent import OutsideAgent

MISSING = "The agent of this chat is not set up."


def agent_of(turn: TurnRecord, state: Checkpoint, routing: Routing) -> str:
    """Whoever accepted the question may not have known the chat's agent. One that has begun stays
    with its agent, which alone can make sense of the checkpoint."""
    if turn.request.agent or not turn.progress.checkpoint:
        return turn.request.agent or routing.agent_for(Address.parse(turn.chat))
    return state.agent


@dataclass(frozen=True)
class AgentRouter:
    responders: Mapping[str, Responder]
    """That of the `agent` section has an empty name."""
    outside: Mapping[str, RunStopper]

    async def stop_run(self, state: Checkpoint) -> bool:
        return state.agent in self.outside and await self.outside[state.agent].stop_run(state)

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        state = assignment.checkpoint
        if responder := self.responders.get(state.agent):
            return await responder.respond(assignment)
        # The turn goes back to the queue, where a worker with newer settings may find it.
        error = f"this agent worker has no agent {state.agent!r} in `agents`"
        notice = f"⚠️ {MISSING} Please tell whoever runs the bot."
        return PassingFault(MISSING, Ending("failed", notice, error, remembered=False))


async def open_router(settings: Settings, store: Store, stack: AsyncExitStack) -> AgentRouter:
    """Raises SettingsError for a tool that does not load, and for a rule that names no tool."""
    checks: dict[str, ApprovalCheck] = {}
    toolboxes: dict[str, Toolbox] = {}
    outside: dict[str, RunStopper] = {}
    name_check, mask = NameCheck(settings, toolboxes), _mask_for(settings)
    for name in ("", *settings.agents):
        own = settings.of_agent(name)
        responder: Responder
        if name and settings.agents[name].url:
            responder = outside[name] = _open_outside(name, settings, stack)
            rules = ApprovalRules(own.agent)
        else:
            toolbox = toolboxes[name] = await Toolbox.open(own.agent, own.limits, mask)
            stack.push_async_callback(toolbox.close)
            toolbox.may_offer = partial(name_check.may_offer, name)
            responder, rules = _open_loop(own, toolbox, stack), toolbox.rules
        checks[name] = ApprovalCheck(responder, rules, store, settings)
    name_check.check_at_start()
    longest = max(settings.of_agent(name).agent.tool_seconds for name in checks)
    stack.enter_context(guarding_against_freezes(longest))
    reviews = [asyncio.create_task(keep_reviewing(store, checks, link)) for link in store.shards]
    stack.push_async_callback(cancel, *reviews)
    return AgentRouter(checks, outside)


def _mask_for(settings: Settings) -> Callable[[str], str]:
    """Masks the secrets in the settings, and those of run-time accounts that the log knows."""
    scrub, plain = Scrubber(secrets_of(settings)), plain_values(settings)
    return lambda text: logs.SCRUBBER(scrub(text, but=plain), but=plain)


def _open_loop(settings: Settings, toolbox: Toolbox, stack: AsyncExitStack) -> Responder:
    chain = Chain(settings.providers, settings.agent.stall_seconds)
    stack.push_async_callback(chain.close)
    return ToolLoop(settings.agent, chain, toolbox)


def _open_outside(name: str, settings: Settings, stack: AsyncExitStack) -> "OutsideAgent":
    from lastword_producer.backends.agui.agent import OutsideAgent  # Echo needs no HTTP client.

    agent = OutsideAgent(name, settings)
    stack.push_async_callback(agent.close)
    return agent
