"""Which tools need a person's approval, and whom to ask."""

import logging
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from lastword_producer.running_call import Approval
from lastword_producer.tools.base import Tool
from lastword_shared.settings.schema import AgentSettings

log = logging.getLogger(__name__)


class ApprovalRules:
    def __init__(self, agent: AgentSettings) -> None:
        self.seconds = agent.approve_seconds
        self._with_approvers, self._patterns = agent.approvals, agent.approve
        self._has_warned = False

    def rule_for(self, tool: Tool) -> Approval | None:
        """The approvers in the settings win over a tool's own, and those over the asker."""
        by_the_asker = Approval() if _matches(_names(tool), self._patterns) else None
        return self.approvers_for(_names(tool)) or tool.options.approval or by_the_asker

    def approvers_for(self, names: Sequence[str]) -> Approval | None:
        """The first rule in the settings that covers any of these names."""
        rules = (rule for rule in self._with_approvers if _matches(names, rule.tools))
        return next((Approval(rule.approvers, rule.chat) for rule in rules), None)

    def warn_of_unused(self, tools: Sequence[Tool]) -> None:
        """A mistyped pattern would let its tool run unasked."""
        if self._has_warned:
            return
        self._has_warned = True
        patterns = (*self._patterns, *(p for rule in self._with_approvers for p in rule.tools))
        for pattern in unused(patterns, [name for tool in tools for name in _names(tool)]):
            log.warning("%r is to need approval, but no tool has such a name", pattern)


def unused(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The patterns that cover none of these names of tools."""
    return [pattern for pattern in dict.fromkeys(patterns) if not _matches(names, [pattern])]


def _names(tool: Tool) -> list[str]:
    return [tool.spec.name, *tool.other_names]


def _matches(names: Sequence[str], patterns: Iterable[str]) -> bool:
    """Any of a tool's names will do, in any case, since a miss is the costly mistake."""
    return any(fnmatchcase(name.lower(), each.lower()) for each in patterns for name in names)
