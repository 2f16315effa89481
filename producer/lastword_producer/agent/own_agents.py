"""The agents that accounts bring. Each has clients only while it is in use, and briefly after."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from lastword_producer.backends.builtin.loop import ToolLoop
from lastword_producer.backends.builtin.providers.base import Customer
from lastword_producer.backends.builtin.providers.chain import Chain, import_sdks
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
from lastword_shared import clock
from lastword_shared.settings import Settings
from lastword_shared.settings.agents import DEFAULT, NamedAgent
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.schema import AgentSettings
from lastword_shared.settings.terms import OwnAgent, Terms
from .breaker import OwnCircuitBreaker

IDLE_SECONDS = 60
"""So long after its last answer an agent is closed, also if its account has changed or gone."""


@dataclass(frozen=True, slots=True)
class Blueprint:
    """All that an own agent is built from. When any of it changes, the agent is built anew."""

    agent: OwnAgent
    guard: Guard | None
    tools_from: str | None

    @classmethod
    def of(cls, terms: Terms) -> Self | None:
        agent = terms.agent
        if not isinstance(agent, OwnAgent):
            return None
        return cls(agent, terms.agent_guard, None if agent.url else terms.operator.tools_from)


@dataclass(eq=False)
class _Opened:
    name: str
    blueprint: Blueprint
    responder: Responder
    clients: AsyncExitStack
    breaker: OwnCircuitBreaker = field(default_factory=OwnCircuitBreaker)
    users: int = 0
    idle_since: float = 0

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        """The fleet's circuit breaker hears only of the operator's providers."""
        if self.blueprint.agent.url or self.blueprint.agent.providers:
            assignment = replace(assignment, health=self.breaker)
        return await self.responder.respond(assignment)


class OwnAgents:
    def __init__(self, settings: Settings, loops: Mapping[str, ToolLoop]) -> None:
        """`loops` has the operator's built-in agents, which lend their providers and tools."""
        self._settings = settings
        self._lenders = {DEFAULT: loops[""]} | dict(loops)
        self._no_tools = Toolbox(AgentSettings(), settings.limits)
        self._current: dict[str, _Opened] = {}
        self._opened: set[_Opened] = set()
        """It also has those that were replaced, and may still be answering."""

    def rules_of(self, blueprint: Blueprint) -> ApprovalRules | None:
        """The operator's rules for it. It is None if this worker lacks the agent of its tools."""
        if blueprint.agent.url:
            default = DEFAULT if DEFAULT in self._settings.agents else ""
            return ApprovalRules(self._settings.of_agent(default).agent)
        if not blueprint.tools_from:
            return self._no_tools.rules
        lender = self._lenders.get(blueprint.tools_from)
        return lender.toolbox.rules if lender else None

    @asynccontextmanager
    async def using(self, name: str, blueprint: Blueprint) -> AsyncIterator[_Opened]:
        if not self._is_open(name, blueprint):
            await import_sdks(blueprint.agent.providers)
        if not self._is_open(name, blueprint):
            self._current[name] = self._open(name, blueprint)
            self._opened.add(self._current[name])
        opened = self._current[name]
        opened.users += 1
        try:
            yield opened
        finally:
            opened.users -= 1
            opened.idle_since = clock.monotonic()

    async def stop_run(self, state: Checkpoint, terms: Terms) -> bool:
        """A run is stopped where it was begun, if this worker still has that agent."""
        known = self._current.get(state.agent)
        blueprint = known.blueprint if known else Blueprint.of(terms)
        if not (blueprint and blueprint.agent.url):
            return not state.exchange.can_rejoin
        async with self.using(state.agent, blueprint) as opened:
            assert isinstance(opened.responder, RunStopper)
            return await opened.responder.stop_run(state, terms)

    async def keep_closing_idle(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 6)
            for opened in list(self._opened):
                if not opened.users and opened.idle_since < clock.monotonic() - IDLE_SECONDS:
                    self._opened.remove(opened)
                    if self._current.get(opened.name) is opened:
                        del self._current[opened.name]
                    await opened.clients.aclose()

    async def close(self) -> None:
        await asyncio.gather(*(opened.clients.aclose() for opened in self._opened))

    def _is_open(self, name: str, blueprint: Blueprint) -> bool:
        return name in self._current and self._current[name].blueprint == blueprint

    def _open(self, name: str, blueprint: Blueprint) -> _Opened:
        clients = AsyncExitStack()
        if blueprint.agent.url:
            return _Opened(name, blueprint, self._open_outside(name, blueprint, clients), clients)
        return _Opened(name, blueprint, self._open_loop(blueprint, clients), clients)

    def _open_loop(self, blueprint: Blueprint, clients: AsyncExitStack) -> ToolLoop:
        """Builds it without the operator's system prompt, which the account's server would read."""
        agent, lender = blueprint.agent, self._lenders[blueprint.tools_from or DEFAULT]
        chain = lender.chain
        if agent.providers:
            providers = [each.with_default_api() for each in agent.providers]
            chain = Chain(providers, lender.settings.stall_seconds, Customer(blueprint.guard))
            clients.push_async_callback(chain.close)
        stock, own = AgentSettings().system_prompt, agent.system_prompt
        settings = lender.settings.model_copy(
            update={"system_prompt": stock if own is None else own}
        )
        return ToolLoop(settings, chain, lender.toolbox if blueprint.tools_from else self._no_tools)

    def _open_outside(self, name: str, blueprint: Blueprint, clients: AsyncExitStack) -> Responder:
        from lastword_producer.backends.agui.agent import OutsideAgent

        entry = NamedAgent(url=blueprint.agent.url, headers=blueprint.agent.headers)
        settings = Settings(agent=self._settings.agent, limits=self._settings.limits)
        agent = OutsideAgent(
            name, settings.model_copy(update={"agents": {name: entry}}), blueprint.guard
        )
        clients.push_async_callback(agent.close)
        return agent
