"""Which tools need a person's approval, and whom to ask."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from lastword_shared.model.address import Address, Person
from lastword_shared.model.prompts import OPERATOR, Prompt
from lastword_shared.settings.agents import ApprovalRule
from lastword_shared.settings.schema import AgentSettings
from lastword_shared.settings.terms import NO_TERMS, Terms, TermsSettings
from .approvers import Approval

_BY_THE_OPERATOR = Approval((OPERATOR,))


@dataclass(frozen=True, slots=True)
class Asker:
    """Whose question it is, and what a rule needs to know of the accounts to judge it."""

    id: str
    account: str
    added_accounts: Collection[str] = ()
    """Those that were added at run time, among the asker's own and the rules'."""
    is_hosted: bool = False
    """Whether an app chose the id, which may therefore be someone else's on another account."""


class ApprovalRules:
    """One agent's rules: those in its settings, then its tools' own, and then `approve`."""

    def __init__(self, agent: AgentSettings, own: Mapping[str, Approval] | None = None) -> None:
        """`own` has the rule of each tool that states one. It is None for an outside agent."""
        self.seconds = agent.approve_seconds
        self._is_outside = own is None
        self._rules: list[tuple[Sequence[str], Approval]] = [
            *((rule.tools, _approval(rule)) for rule in agent.approvals),
            *(((name,), rule) for name, rule in (own or {}).items()),
            (agent.approve, Approval()),
        ]

    def matching(self, names: Sequence[str]) -> list[Approval]:
        """The rules for the tool with these names. If there is one, it never runs unasked."""
        return [rule for patterns, rule in self._rules if matches(names, patterns)]

    @property
    def names_anyone(self) -> bool:
        """Whether a rule has approvers or a chat, so that the kinds of account matter."""
        return any(rule.approvers or rule.chat for _, rule in self._rules)

    @property
    def accounts_asked(self) -> set[str]:
        """The accounts on which the rules' chats are."""
        return {Address.parse(rule.chat).account for _, rule in self._rules if rule.chat}

    def apply(self, prompt: Prompt, asker: Asker, terms: Terms = NO_TERMS) -> Prompt:
        """The prompt with those who may decide it today, and the chat in which to ask them.

        The account's rules hold beside the agent's, so that they can override none.
        """
        tools = [(name,) for name in prompt.tools] if self._is_outside else [prompt.tools]
        rules = [_first_for(found, asker) for found in map(self.matching, tools) if found]
        rules += [
            rule for party in terms.parties for names in tools if (rule := _own(party, names))
        ]
        if not (prompt.tools or any(rule != Approval() for rule in rules)):
            return prompt
        ruled = _with_approvers(prompt, rules, asker)
        alerts = any(rule.mention for rule in rules) and not ruled.is_for_the_operator
        return replace(ruled, mentions=tuple(map(Person, ruled.approvers)) if alerts else ())


def _approval(rule: ApprovalRule) -> Approval:
    return Approval(rule.approvers, rule.chat, rule.accounts, rule.self_approval, rule.mention)


def _with_approvers(prompt: Prompt, rules: Sequence[Approval], asker: Asker) -> Prompt:
    rule = _strictest(rules)
    if not (asker.id and any(_excludes(each, asker.id) for each in rules)):
        return replace(prompt, approvers=rule.approvers, ask_in=rule.chat or "", excluded="")
    if not rule.approvers:
        return replace(prompt, approvers=(), ask_in=rule.chat or "", excluded=asker.id)
    if others := tuple(each for each in rule.approvers if each not in (asker.id, OPERATOR)):
        return replace(prompt, approvers=others, ask_in=rule.chat or "", excluded="")
    return replace(prompt, approvers=(OPERATOR,), ask_in="", excluded="")


def matches(names: Iterable[str], patterns: Sequence[str]) -> bool:
    """Any of a tool's names will do, in any case, since a miss is the costly mistake."""
    return any(fnmatchcase(name.lower(), each.lower()) for name in names for each in patterns)


def _own(party: TermsSettings, names: Sequence[str]) -> Approval | None:
    """The first of one party's rules for an account that is about the tool with these names."""
    for rule in party.approvals:
        if matches(names, rule.tools):
            return replace(_approval(rule), accounts=())
    return Approval() if matches(names, party.approve) else None


def _first_for(rules: Sequence[Approval], asker: Asker) -> Approval:
    """A rule that says nothing, as `approve` does, never leaves a guarded tool to its asker."""
    candidates = [rules[0], *(rule for rule in rules[1:] if rule != Approval())]
    return next((rule for rule in candidates if _covers(rule, asker)), _BY_THE_OPERATOR)


def _covers(rule: Approval, asker: Asker) -> bool:
    """An added account is one customer's. Its chat sees no other's calls, and an id in a rule that
    does not name it is none of its people."""
    if rule.accounts:
        return not {asker.account, "*"}.isdisjoint(rule.accounts)
    if rule.chat:
        home = Address.parse(rule.chat).account
        return home == asker.account or home not in asker.added_accounts
    return not (rule.approvers and (asker.is_hosted or asker.account in asker.added_accounts))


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
