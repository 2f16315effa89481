"""Which tools need a person's approval, and whom to ask."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from lastword_producer.running_call import Approval
from lastword_shared.protocol.address import API, TERMINAL, Address
from lastword_shared.protocol.prompts import OPERATOR, Prompt
from lastword_shared.settings.schema import AgentSettings

_BY_THE_OPERATOR = Approval((OPERATOR,))
_NAMED_IN_TEXT = re.compile(r"May I run `([^`]+)`\?\Z")


class ApprovalRules:
    """One agent's rules: those in its settings, then its tools' own, and then `approve`."""

    def __init__(self, agent: AgentSettings, own: Mapping[str, Approval] | None = None) -> None:
        """`own` has the rule of each tool that states one. It is None for an outside agent."""
        self.seconds = agent.approve_seconds
        self._is_outside = own is None
        self._rules: list[tuple[Sequence[str], Approval]] = [
            *(
                (rule.tools, Approval(rule.approvers, rule.chat, rule.accounts, rule.self_approval))
                for rule in agent.approvals
            ),
            *(((name,), rule) for name, rule in (own or {}).items()),
            (agent.approve, Approval()),
        ]

    def matching(self, names: Sequence[str]) -> list[Approval]:
        """The rules for the tool with these names. If there is one, it never runs unasked."""
        return [rule for patterns, rule in self._rules if matches(names, patterns)]

    def approvers_for(self, names: Sequence[str]) -> Approval | None:
        return next(iter(self.matching(names)), None)

    def apply(self, prompt: Prompt, chat: str, asker: str, configured: Collection[str]) -> Prompt:
        """The prompt with those who may decide it today, and the chat in which to ask them.

        `configured` names the accounts in the settings.
        """
        account = Address.parse(chat).account
        # A prompt that was stored without its tool's names has only the one in its text.
        names = prompt.tools or tuple(_NAMED_IN_TEXT.findall(prompt.text))
        tools = [(name,) for name in names] if self._is_outside else [names]
        rules = [
            next((rule for rule in found if _covers(rule, account, configured)), _BY_THE_OPERATOR)
            for found in map(self.matching, tools)
            if found
        ]
        if not (prompt.tools or any(rule != Approval() for rule in rules)):
            return prompt
        rule = _strictest(rules)
        if not (asker and any(_excludes(each, asker) for each in rules)):
            return replace(prompt, approvers=rule.approvers, ask_in=rule.chat or "", excluded="")
        if not rule.approvers:
            return replace(prompt, approvers=(), ask_in=rule.chat or "", excluded=asker)
        if others := tuple(each for each in rule.approvers if each not in (asker, OPERATOR)):
            return replace(prompt, approvers=others, ask_in=rule.chat or "", excluded="")
        return replace(prompt, approvers=(OPERATOR,), ask_in="", excluded="")


def matches(names: Iterable[str], patterns: Sequence[str]) -> bool:
    """Any of a tool's names will do, in any case, since a miss is the costly mistake."""
    return any(fnmatchcase(name.lower(), each.lower()) for name in names for each in patterns)


def _covers(rule: Approval, account: str, configured: Collection[str]) -> bool:
    """A chat on an account that was added at run time is one customer's, and sees no other's."""
    if rule.accounts:
        return account in rule.accounts
    home = Address.parse(rule.chat).account if rule.chat else account
    return home in (account, API, TERMINAL, *configured)


def _excludes(rule: Approval, asker: str) -> bool:
    if rule.self_approval is None:
        return asker in rule.approvers and len(set(rule.approvers)) > 1
    return not rule.self_approval


def _strictest(rules: Sequence[Approval]) -> Approval:
    """One decision for several tools must come from someone whom all their rules allow."""
    rules = [rule for rule in rules if rule.approvers or rule.chat]
    if not rules:
        return Approval()
    lists = [rule.approvers for rule in rules if rule.approvers] or [()]
    common = tuple(each for each in lists[0] if all(each in listed for listed in lists))
    if len({rule.chat for rule in rules}) > 1 or (lists[0] and not common):
        return _BY_THE_OPERATOR
    return Approval(common, rules[0].chat)
