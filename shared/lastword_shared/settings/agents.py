"""The settings of an agent: its approval rules, and its entry in `agents`."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lastword_shared.errors import SettingsError
from lastword_shared.model.address import ACCOUNT_PATTERN, Address
from lastword_shared.model.offers import check_approvers_to_mention
from lastword_shared.model.prompts import LONGEST_SECONDS
from .fields import SECRET_PATH, VERBATIM, HttpUrl, Names, Section
from .mcp import McpServerSettings
from .providers import Headers, ProviderSettings


def _at_spaces(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for name in names for word in name.split())


def _account_names(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(name == "*" or re.fullmatch(ACCOUNT_PATTERN, name) for name in names):
        raise ValueError("must be names of accounts, such as telegram or acme, or * for all")
    return names


ToolPatterns = Annotated[Names, AfterValidator(_at_spaces)]
"""Names of tools, in which `*` stands for any text and `?` for one character."""


class ApprovalRule(Section):
    tools: Annotated[ToolPatterns, Field(min_length=1)]
    """The tools that it covers."""
    approvers: Annotated[Names, Field(max_length=100)] = ()
    """The ids of those who may decide."""
    chat: Annotated[str, AfterValidator(lambda name: str(Address.parse(name)))] | None = None
    """The chat in which to ask."""
    accounts: Annotated[Names, AfterValidator(_account_names)] = ()
    """The accounts whose questions it covers, or `*`."""
    self_approval: bool | None = None
    """Whether an asker may decide their own call."""
    mention: bool = False
    """Whether the prompt alerts the approvers."""

    @model_validator(mode="after")
    def _someone_to_mention(self) -> Self:
        if self.mention:
            check_approvers_to_mention(self.approvers)
        return self


DEFAULT = "default"
"""An agent of this name answers in place of the `agent` section."""
_BUILT_IN_ONLY = ("system_prompt", "providers", "tools", "mcp_servers", "approve")


def _agent_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name):
        raise ValueError("an agent's name is a letter, then up to 31 more, digits, _ or -")
    return name


def _chat_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(str(Address.parse(name)) for name in names)


AgentName = Annotated[str, AfterValidator(_agent_name)]
WhenBusy = Literal["queue", "interrupt", "steer"]


class NamedAgent(Section):
    """A setting that is None is taken from the `agent` section. Tools never are."""

    url: Annotated[HttpUrl | None, SECRET_PATH] = None
    """The AG-UI endpoint of an outside agent."""
    headers: Headers = {}
    """The headers that are sent there."""
    chats: Annotated[Names, AfterValidator(_chat_names)] = ()
    """The chats that it answers, whichever agent their account has.

    Their topics count too.
    """
    system_prompt: Annotated[str | None, VERBATIM] = None
    """It replaces `agent.system_prompt`."""
    providers: tuple[ProviderSettings, ...] = ()
    """It replaces `providers`."""
    tools: Names = ()
    """Its tools. It inherits none."""
    mcp_servers: dict[str, McpServerSettings] = {}
    """Its MCP servers. It inherits none."""
    approve: ToolPatterns = ()
    """It adds to `agent.approve`."""
    approvals: tuple[ApprovalRule, ...] = ()
    """These come before `agent.approvals`."""
    approve_seconds: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] | None = None
    """It replaces `agent.approve_seconds`."""
    turn_seconds: PositiveFloat | None = None
    """It replaces `limits.turn_seconds`. With neither set, an outside agent has 12 hours."""
    tool_seconds: PositiveFloat | None = None
    """It replaces `agent.tool_seconds`. By default, an outside agent's tool may be silent for an
    hour."""
    stall_seconds: PositiveFloat | None = None
    """It replaces `agent.stall_seconds`."""
    max_steps: PositiveInt | None = None
    """It replaces `agent.max_steps`. By default, an outside agent has 10,000 tool calls."""
    when_busy: WhenBusy | None = None
    """It replaces `agent.when_busy`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.headers and not self.url:
            raise ValueError("headers go with a url")
        for name in _BUILT_IN_ONLY:
            if self.url and getattr(self, name):
                raise ValueError(f"an agent with a url takes no {name}: set that in its own code")
        return self


def check_known(name: str | None, agents: Collection[str], where: str) -> None:
    if name and name not in agents:
        known = ", ".join(agents) or "none"
        raise SettingsError(f"{where}: there is no agent {name[:40]!r}; `agents` has {known}")


def check_chats(agents: dict[str, NamedAgent]) -> dict[str, NamedAgent]:
    bound: dict[str, str] = {}
    for name, agent in agents.items():
        for chat in agent.chats:
            if bound.setdefault(chat, name) != name:
                raise ValueError(f"both {bound[chat]} and {name} have the chat {chat}")
    return agents
