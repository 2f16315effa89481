"""The agents of one process, and which of them answers a turn."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from lastword_producer.backends.builtin.loop import ToolLoop
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.builtin.tools.freezes import guarding_against_freezes
from lastword_producer.backends.builtin.tools.name_check import NameCheck
from lastword_producer.backends.builtin.tools.toolbox import Mask, Toolbox
from lastword_producer.backends.failures import TELL
from lastword_producer.backends.responder import (
    Assignment,
    Checkpoint,
    Ending,
    PassingFault,
    Responder,
    RunStopper,
)
from lastword_producer.backends.rules import ApprovalRules
from lastword_shared.notices import Notice
from lastword_shared.runtime import added_secrets
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber, plain_values
from lastword_shared.settings.terms import Terms, is_own_agent
from lastword_shared.store import Store
from lastword_shared.tasks import in_background
from .approval_check import ApprovalCheck, Reviewer
from .own_agents import Blueprint, OwnAgents

if TYPE_CHECKING:
    from lastword_producer.backends.agui.agent import OutsideAgent

MISSING = Notice("attempt.no_agent")
REPLACED = Notice("attempt.agent_replaced")


@dataclass(frozen=True)
class AgentRouter:
    store: Store
    settings: Settings
    responders: Mapping[str, Responder]
    """These are the operator's agents. That of the `agent` section has an empty name."""
    rules: Mapping[str, ApprovalRules]
    own: OwnAgents

    def check_for(self, agent: str, terms: Terms) -> ApprovalCheck | None:
        """Returns None if this worker lacks the agent, or the one that lends it its tools."""
        blueprint = Blueprint.of(terms) if is_own_agent(agent) else None
        rules = self.own.rules_of(blueprint) if blueprint else self.rules.get(agent)
        return ApprovalCheck(rules, self.store, self.settings, terms) if rules else None

    async def stop_run(self, state: Checkpoint, terms: Terms) -> bool:
        if is_own_agent(state.agent):
            return await self.own.stop_run(state, terms)
        responder = self.responders.get(state.agent)
        return isinstance(responder, RunStopper) and await responder.stop_run(state, terms)

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        name, terms = assignment.checkpoint.agent, assignment.terms
        blueprint = Blueprint.of(terms) if is_own_agent(name) else None
        if is_own_agent(name) and _was_replaced(assignment, blueprint):
            return Ending("failed", REPLACED, "the account's own agent was replaced")
        if not (check := self.check_for(name, terms)):
            # The turn goes back to the queue, where a worker with newer settings may find it.
            lacking = blueprint.tools_from if blueprint else name
            error = f"this agent worker has no agent {lacking!r} in `agents`"
            notice = Notice("parts.warning", cause=MISSING, remedy=TELL)
            return PassingFault(MISSING, Ending("failed", notice, error, remembered=False))
        if not blueprint:
            return await check.respond(self.responders[name], assignment)
        async with self.own.using(name, blueprint) as responder:
            return await check.respond(responder, assignment)


def _was_replaced(assignment: Assignment, blueprint: Blueprint | None) -> bool:
    """Whether the account's agent has gone, or is now of a kind that cannot read the checkpoint."""
    if not assignment.turn.progress.checkpoint:
        return False
    return not blueprint or bool(blueprint.agent.url) != bool(assignment.checkpoint.exchange.thread)


async def open_router(settings: Settings, store: Store, stack: AsyncExitStack) -> AgentRouter:
    """Raises SettingsError for a tool that does not load, and for a rule that names no tool."""
    loops: dict[str, ToolLoop] = {}
    outside: dict[str, Responder] = {}
    rules: dict[str, ApprovalRules] = {}
    toolboxes: dict[str, Toolbox] = {}
    name_check, mask = NameCheck(settings, toolboxes), _mask_for(settings)
    for name in ("", *settings.agents):
        its = settings.of_agent(name)
        if name and settings.agents[name].url:
            outside[name] = _open_outside(name, settings, stack)
            rules[name] = ApprovalRules(its.agent)
        else:
            toolbox = toolboxes[name] = await Toolbox.open(its.agent, its.limits, mask)
            stack.push_async_callback(toolbox.close)
            toolbox.may_offer = partial(name_check.may_offer, name)
            loops[name], rules[name] = _open_loop(its, toolbox, stack), toolbox.rules
    name_check.check_at_start()
    longest = max(settings.of_agent(name).agent.tool_seconds for name in rules)
    stack.enter_context(guarding_against_freezes(longest))
    own = OwnAgents(settings, loops)
    stack.push_async_callback(own.close)
    router = AgentRouter(store, settings, {**loops, **outside}, rules, own)
    chores = Reviewer(store, settings, router.check_for).run(), own.keep_closing_idle()
    await stack.enter_async_context(in_background(*chores))
    return router


def _mask_for(settings: Settings) -> Mask:
    """Masks the secrets in the settings, and those of accounts added at run time."""
    scrub, plain = Scrubber(secrets_of(settings)), plain_values(settings)
    return lambda text, account: added_secrets.mask(scrub(text, but=plain), account, but=plain)


def _open_loop(settings: Settings, toolbox: Toolbox, stack: AsyncExitStack) -> ToolLoop:
    chain = Chain(settings.providers, settings.agent.stall_seconds)
    stack.push_async_callback(chain.close)
    return ToolLoop(settings.agent, chain, toolbox)


def _open_outside(name: str, settings: Settings, stack: AsyncExitStack) -> "OutsideAgent":
    from lastword_producer.backends.agui.agent import OutsideAgent  # Echo needs no HTTP client.

    agent = OutsideAgent(name, settings)
    stack.push_async_callback(agent.close)
    return agent
