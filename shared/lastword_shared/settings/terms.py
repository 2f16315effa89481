"""An account's terms: its agent, its caps, its approval rules and its metadata.

The operator sets them, and a narrow token may set more. The two are kept apart, so that the token
can add to the operator's and can take nothing away.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    model_validator,
)

from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from .agents import DEFAULT, ApprovalRule, NamedAgent, ToolPatterns, check_known
from .fields import SECRET_PATH, VERBATIM, HttpUrl, Section
from .guard import Guard
from .providers import Headers, ProviderSettings

MOST_PROVIDERS = 5
MOST_APPROVAL_RULES = 50
METADATA_BYTES = 4000
_OWN = "@"


def own_agent_of(account: str) -> str:
    """The name of an account's own agent, which no entry of `agents` can have."""
    return _OWN + account


def is_own_agent(name: str | None) -> bool:
    return (name or "").startswith(_OWN)


class OwnAgent(Section):
    """The built-in agent with a prompt and perhaps a model of its own, or an outside agent."""

    system_prompt: Annotated[str | None, VERBATIM] = None
    """Its prompt. Unset, it gets lastword's default, and never the operator's."""
    providers: Annotated[tuple[ProviderSettings, ...], Field(max_length=MOST_PROVIDERS)] = ()
    """Its fallback chain. Unset, the operator's answers."""
    url: Annotated[HttpUrl | None, SECRET_PATH] = None
    """An outside agent, instead of those two."""
    headers: Headers = {}
    """The headers that are sent there."""

    @classmethod
    def in_our_words(cls, typed: dict[str, Any]) -> dict[str, Any]:
        """Says where the settings of other agents go."""
        if typed.keys() & {"tools", "mcp_servers"}:
            raise ValueError(
                "an account's own agent can name no tool, file or command; the operator can give "
                "it the tools of one of theirs with tools_from"
            )
        if typed.keys() & {"approve", "approvals"}:
            raise ValueError("approve and approvals go beside agent, and not inside it")
        return typed

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.headers and not self.url:
            raise ValueError("headers go with a url")
        if self.url and (self.system_prompt or self.providers):
            raise ValueError("an agent with a url takes no system_prompt and no providers")
        return self

    @property
    def servers(self) -> dict[str, str]:
        """The URLs that it names, by their settings."""
        urls = {f"agent.providers.{n}.base_url": p.base_url for n, p in enumerate(self.providers)}
        return {name: url for name, url in (urls | {"agent.url": self.url}).items() if url}


def _name_or_own(given: object) -> object:
    """Picks the kind first, or a mistake in an object would also be reported as no name."""
    if isinstance(given, Mapping):
        return OwnAgent.model_validate(OwnAgent.in_our_words(dict(given)))
    if not isinstance(given, str | OwnAgent | None):
        raise ValueError('must be a name in `agents`, or an object such as {"system_prompt": ...}')
    return given


def _small(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        size = len(orjson.dumps(metadata))
    except orjson.JSONEncodeError:
        raise ValueError("holds a value that JSON cannot") from None
    if size > METADATA_BYTES:
        raise ValueError(f"may have {METADATA_BYTES:,} bytes, as JSON")
    return metadata


class Caps(Section):
    user_tokens_per_day: PositiveInt | None = None
    """It replaces the general limit."""
    account_tokens_per_day: PositiveInt | None = None
    """It replaces the general limit."""


class TermsSettings(Section):
    """The terms as one party has set them. Every account's settings have these."""

    agent: Annotated[str | OwnAgent | None, BeforeValidator(_name_or_own)] = None
    """A name in `agents`, or its own agent with the `agent.` settings below.

    Without any, the `agent` section answers.
    """
    tools_from: str | None = None
    """The agent whose tools its own agent may use."""
    limits: Caps = Caps()
    approve: ToolPatterns = ()
    """Further tools that need approval."""
    approvals: Annotated[tuple[ApprovalRule, ...], Field(max_length=MOST_APPROVAL_RULES)] = ()
    """Further approval rules."""
    metadata: Annotated[dict[str, JsonValue], AfterValidator(_small)] = {}
    """Values that tools and outside agents receive."""

    @property
    def has_terms(self) -> bool:
        """Whether an agent worker needs more of the account than the name of its agent."""
        has_own = isinstance(self.agent, OwnAgent) or self.limits != Caps()
        return has_own or bool(self.tools_from or self.approve or self.approvals or self.metadata)

    def check_agents(self, agents: Mapping[str, NamedAgent], where: str) -> None:
        """Raises SettingsError, which has the setting's name in place of the `{}` in `where`."""
        if isinstance(self.agent, str):
            check_known(self.agent, agents, where.format("agent"))
        built_in = {DEFAULT: NamedAgent()} | dict(agents)
        check_known(self.tools_from, built_in, where.format("tools_from"))
        if self.tools_from and built_in[self.tools_from].url:
            raise SettingsError(f"{where.format('tools_from')}: an outside agent lends no tools")

    def check_rules(self, account: str, where: str) -> None:
        for rule in self.approvals:
            asked_on = Address.parse(rule.chat).account if rule.chat else account
            if {asked_on, *rule.accounts} != {account}:
                raise SettingsError(
                    f"{where}: an account's rule can name no other account, "
                    f"and only a chat that starts with {account}:"
                )


@dataclass(frozen=True, slots=True)
class Terms:
    """The terms as they hold."""

    operator: TermsSettings
    token: TermsSettings | None = None
    guard: Guard | None = None
    """These two are there if a narrow token was the last to set the account."""

    @property
    def parties(self) -> tuple[TermsSettings, ...]:
        return (self.operator, self.token) if self.token else (self.operator,)

    @property
    def agent(self) -> str | OwnAgent | None:
        return (self.token and self.token.agent) or self.operator.agent

    def agent_name(self, account: str) -> str | None:
        return own_agent_of(account) if isinstance(agent := self.agent, OwnAgent) else agent

    @property
    def agent_guard(self) -> Guard | None:
        """The operator's own choice of an agent is not guarded."""
        return self.guard if self.token and self.token.agent else None

    @property
    def has_terms(self) -> bool:
        return any(party.has_terms for party in self.parties)

    @property
    def is_restricted(self) -> bool:
        """Whether the operator has set any, which a narrow token must not be able to shed."""
        return bool(self.operator.agent) or self.operator.has_terms

    @property
    def guarded_tools(self) -> list[str]:
        """The patterns of the tools that the account's rules are about."""
        lists = (
            patterns
            for party in self.parties
            for patterns in (party.approve, *(rule.tools for rule in party.approvals))
        )
        return [pattern for patterns in lists for pattern in patterns]

    @property
    def metadata(self) -> dict[str, JsonValue]:
        return (self.token.metadata if self.token else {}) | self.operator.metadata

    def caps(self, fleet: Section) -> Caps:
        """The operator's caps replace the fleet's `limits`, and the token's only lower them."""
        caps = {}
        for name, own in self.operator.limits:
            lower = getattr(self.token.limits, name) if self.token else None
            caps[name] = min(filter(None, (own or getattr(fleet, name), lower)), default=None)
        return Caps.model_construct(None, **caps)


NO_TERMS = Terms(TermsSettings())
