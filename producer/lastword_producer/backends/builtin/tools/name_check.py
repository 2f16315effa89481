"""Finds the names in `approve` and `approvals` that match no tool, and so would guard none."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from lastword_producer.backends.rules import matches
from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings
from lastword_shared.settings.agents import NamedAgent
from lastword_shared.settings.schema import AgentSettings
from .toolbox import Toolbox

log = logging.getLogger(__name__)

_RESEMBLANCE = 0.75


class Unmatched(NamedTuple):
    name: str
    setting: str
    agents: tuple[str, ...]
    """These built-in agents go by the setting."""
    similar: str
    """It is the name of a tool that may have been meant."""
    may_be_outside: bool
    """Whether an outside agent, whose tools lastword cannot see, could have such a tool."""

    @property
    def is_pattern(self) -> bool:
        return bool(re.search(r"[*?\[]", self.name))

    def __str__(self) -> str:
        if self.similar:
            advice = f"did you mean {self.similar!r}?"
        else:
            advice = "correct it, or the tool that you meant would run unasked."
        if self.setting == "agent.approvals":
            advice += " An outside agent's rule can go in the `approvals` of its entry in `agents`."
        return f"{self.name!r} matches no tool of a built-in agent ({self.setting}): {advice}"


def unmatched_names(settings: Settings, tools: Mapping[str, Collection[str]]) -> list[Unmatched]:
    """`tools` has all the names of each built-in agent's tools, by the agent's name."""
    found = list(_unmatched(settings.agent, "agent", tools))
    for agent in filter(None, tools):
        found += _unmatched(settings.agents[agent], f"agents.{agent}", {agent: tools[agent]})
    return found


def is_a_mistake(unmatched: Unmatched, settings: Settings) -> bool:
    """Whether it must be mended before any tool of its agents may run."""
    has_outside = any(agent.url for agent in settings.agents.values())
    return not (unmatched.is_pattern or (unmatched.may_be_outside and has_outside))


class NameCheck:
    """Keeps tools from running beside a mistyped name, which may have been meant to guard one."""

    def __init__(self, settings: Settings, toolboxes: Mapping[str, Toolbox]) -> None:
        self._settings, self._toolboxes = settings, toolboxes
        self._names: dict[str, list[str]] | None = None
        self._withheld: set[str] = set()

    def check_at_start(self) -> None:
        """Raises SettingsError for a mistake that neither an MCP server nor an outside agent, which
        other workers may have, could explain."""
        names = {agent: toolbox.names for agent, toolbox in self._toolboxes.items()}
        for each in unmatched_names(self._settings, names):
            has_servers = any(self._settings.of_agent(a).agent.mcp_servers for a in each.agents)
            if not (each.is_pattern or each.may_be_outside or has_servers):
                raise SettingsError(str(each))

    async def may_offer(self, agent: str) -> bool:
        """Whether the agent's tools may be offered and run, by what the servers have listed."""
        for toolbox in self._toolboxes.values() if self._has_names else ():
            await toolbox.first_connections()
        names = {name: toolbox.names for name, toolbox in self._toolboxes.items()}
        if names != self._names:
            self._names, self._withheld = names, set()
            for each in unmatched_names(self._settings, names):
                if is_a_mistake(each, self._settings):
                    log.error("no tool is offered, since %s", each)
                    self._withheld.update(each.agents)
                else:
                    log.warning("%s", each)
        return agent not in self._withheld

    @property
    def _has_names(self) -> bool:
        sections = (self._settings.of_agent(name).agent for name in self._toolboxes)
        return any(section.approve or section.approvals for section in sections)


def _unmatched(
    section: AgentSettings | NamedAgent, where: str, tools: Mapping[str, Collection[str]]
) -> Iterator[Unmatched]:
    names = {name.lower(): name for listed in tools.values() for name in listed}
    in_rules: Sequence[str] = [name for rule in section.approvals for name in rule.tools]
    for key, listed in (("approve", section.approve), ("approvals", in_rules)):
        for name in dict.fromkeys(listed):
            if name.lower() in names or matches(names, [name]):
                continue
            close = get_close_matches(name.lower(), names, 1, _RESEMBLANCE)
            setting, similar = f"{where}.{key}", names[close[0]] if close else ""
            may_be_outside = setting == "agent.approvals" and not similar
            yield Unmatched(name, setting, tuple(tools), similar, may_be_outside)
