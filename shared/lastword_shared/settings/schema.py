"""Every setting with its default, and which agent answers in which chat."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from lastword_shared.model.hand_over import LONGEST_PAUSE_SECONDS
from lastword_shared.model.journal import ARCHIVE
from lastword_shared.model.prompts import DEFAULT_SECONDS, LONGEST_SECONDS
from .accounts import Account
from .agents import (
    DEFAULT,
    AgentName,
    ApprovalRule,
    McpServerSettings,
    NamedAgent,
    ToolPatterns,
    WhenBusy,
    check_chats,
    check_known,
)
from .archive import ArchiveSettings
from .fields import VERBATIM, Names, RedisUrl, Section
from .guard import PrivateAddresses
from .hooks import Hooks
from .providers import ProviderSettings, SpeechSettings, TranscriptionSettings
from .schedules import ScheduleName, ScheduleSettings, TimeZone


class DisplaySettings(Section):
    show_reasoning: bool = False
    tool_status: Literal["transient", "kept", "off"] = "transient"
    label: Annotated[str, Field(max_length=64)] = "lastword"
    streaming: bool = True


class HttpSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    api_token: SecretStr | None = None


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "text"] = "auto"


class Limits(Section):
    question_chars: PositiveInt = 32_000
    inbox_depth: PositiveInt = 20
    open_turns: PositiveInt = 1000
    scheduled_turns: Annotated[int, Field(ge=1, le=1000)] = 100
    schedule_days: PositiveInt = 400
    pause_seconds: Annotated[float, Field(gt=0, le=LONGEST_PAUSE_SECONDS)] = 3600
    resume_seconds: PositiveFloat = 300
    turn_chars: PositiveInt = 400_000
    turn_seconds: PositiveFloat = 900
    tool_result_chars: PositiveInt = 50_000
    file_bytes: PositiveInt = 10_000_000
    files_per_turn: PositiveInt = 10
    user_file_bytes: PositiveInt = 150_000_000
    account_file_bytes: PositiveInt = 1_000_000_000
    document_chars: PositiveInt = 500_000
    pdf_pages: PositiveInt = 300
    pdf_seconds: PositiveFloat = 30
    scan_pages: PositiveInt = 20
    recent_photos: NonNegativeInt = 4
    request_bytes: PositiveInt = 16_000_000
    user_tokens_per_day: PositiveInt | None = None
    account_tokens_per_day: PositiveInt | None = None
    journal_seconds: Annotated[float, Field(gt=0, le=30 * 86_400)] = 7 * 86_400


class AgentSettings(Section):
    system_prompt: Annotated[str, VERBATIM] = (
        "You are a helpful assistant in a chat. Be concise. You may use Markdown."
    )
    tools: Names = ()
    mcp_servers: dict[str, McpServerSettings] = {}
    tool_seconds: PositiveFloat = 60
    approve: ToolPatterns = ()
    approvals: tuple[ApprovalRule, ...] = ()
    approve_seconds: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] = DEFAULT_SECONDS
    stall_seconds: PositiveFloat = 90
    wait_seconds: NonNegativeFloat = 300
    when_busy: WhenBusy = "queue"
    max_steps: PositiveInt = 20
    max_tries: PositiveInt = 5
    history_turns: PositiveInt = 50
    history_chars: PositiveInt = 200_000
    max_turns: PositiveInt = 500
    grace_seconds: NonNegativeFloat = 25


class StreamingSettings(Section):
    enabled: bool = True
    transport: Literal["auto", "edit", "draft", "off"] = "auto"
    edit_interval: NonNegativeFloat | None = None
    buffer_threshold: NonNegativeInt = 24
    cursor: Annotated[str, Field(max_length=8), VERBATIM] = " ▉"

    @property
    def by_default(self) -> bool:
        """Whether answers stream in a chat that has not said `/stream on` or `off`."""
        return self.enabled and self.transport != "off"


class DeliverySettings(Section):
    max_chats: PositiveInt = 600
    give_up_seconds: PositiveFloat = 86_400


SHARDS_ON_A_CLUSTER = 16
JOB_SECONDS = 12 * 3600
STEP_SECONDS = 3600
"""By default an outside agent may take so long for a turn, and be silent for so long in a tool."""


class Settings(Section):
    """A plain value, which reads nothing. `lastword.settings` adds the platforms' sections."""

    redis_url: RedisUrl | None = None
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] = "lastword"
    shards: Annotated[int, Field(ge=1, le=256)] | None = None
    retention_seconds: PositiveFloat = 7 * 86_400
    usage_days: Annotated[int, Field(ge=1, le=800)] = 90
    secret_key: SecretStr | None = None
    spare_secret_key: SecretStr | None = None
    private_addresses: PrivateAddresses = ()
    time_zone: TimeZone = "UTC"
    group_context: Annotated[int, Field(ge=0, le=100)] = 0
    providers: tuple[ProviderSettings, ...] = ()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()
    limits: Limits = Limits()
    agent: AgentSettings = AgentSettings()
    agents: Annotated[dict[AgentName, NamedAgent], AfterValidator(check_chats)] = {}
    schedules: dict[ScheduleName, ScheduleSettings] = {}
    hooks: Hooks = ()
    archive: ArchiveSettings = ArchiveSettings()
    streaming: StreamingSettings = StreamingSettings()
    delivery: DeliverySettings = DeliverySettings()
    display: DisplaySettings = DisplaySettings()
    speech: SpeechSettings = SpeechSettings()
    transcription: TranscriptionSettings = TranscriptionSettings()
    _is_private: bool = False

    @property
    def is_private(self) -> bool:
        """Whether the prefix is that of one terminal chat, and not of a deployment."""
        return self._is_private

    def with_private_prefix(self, prefix: str) -> Self:
        shards = 1 if self.is_on_cluster else None  # One chat needs no more than one.
        private = self.model_copy(update={"prefix": prefix, "shards": shards})
        private._is_private = True
        return private

    @property
    def is_on_cluster(self) -> bool:
        scheme = self.redis_url.get_secret_value().partition("://")[0] if self.redis_url else ""
        return scheme.endswith("+cluster")

    @property
    def shard_count(self) -> int | None:
        """It is None for a deployment without shards, which a Cluster cannot hold."""
        return self.shards or (SHARDS_ON_A_CLUSTER if self.is_on_cluster else None)

    @property
    def sink_names(self) -> list[str]:
        """The sinks of the journal. A terminal's own chat has none."""
        names = [hook.sink_name for hook in self.hooks] + [ARCHIVE] * bool(self.archive.url)
        return [] if self.is_private else names

    def of_agent(self, name: str) -> Self:
        """The settings with that entry of `agents` in place of `agent` and `providers`.

        Approvals are added to those of `agent`, so that a new agent cannot lose one by accident.
        """
        if not name:
            return self
        named = self.agents[name]
        own = {k: v for k, v in named if v is not None and k in AgentSettings.model_fields}
        own["approve"] += self.agent.approve
        own["approvals"] += self.agent.approvals
        seconds = named.turn_seconds or self.limits.turn_seconds
        if named.url:  # An outside agent may work for hours, unless the operator has said how long.
            if not (named.turn_seconds or "turn_seconds" in self.limits.model_fields_set):
                seconds = JOB_SECONDS
            patience = named.stall_seconds or self.agent.stall_seconds
            is_stated = named.stall_seconds or "stall_seconds" in self.agent.model_fields_set
            own["tool_seconds"] = named.tool_seconds or (patience if is_stated else STEP_SECONDS)
        parts = {
            "agent": self.agent.model_copy(update=own),
            "limits": self.limits.model_copy(update={"turn_seconds": seconds}),
            "providers": named.providers or self.providers,
        }
        return self.model_copy(update=parts)

    def echoes(self, agent: str) -> bool:
        """Whether that agent is a built-in one with no model."""
        return not (self.of_agent(agent).providers or (agent and self.agents[agent].url))

    def check_agent(self, name: str | None, where: str) -> None:
        check_known(name, self.agents, where)

    @model_validator(mode="after")
    def _accounts_have_sound_terms(self) -> Self:
        for name, account in self.all_accounts().items():
            account.check_agents(self.agents, f"the `{{}}` of the account {name}")
            account.check_rules(name, f"the `approvals` of the account {name}")
        return self

    @model_validator(mode="after")
    def _schedules_keep_to_the_limits(self) -> Self:
        limits, counts = self.limits, Counter(entry.chat for entry in self.schedules.values())
        for name, entry in self.schedules.items():
            sizes = {
                "question_chars": len(entry.question),
                "turn_chars": len(entry.message),
                "scheduled_turns": counts[entry.chat],
            }
            for limit, size in sizes.items():
                if size > (most := getattr(limits, limit)):
                    raise SettingsError(f"schedules.{name} is past limits.{limit}, of {most:,}")
        return self

    def all_accounts(self) -> dict[str, Account]:
        sections = {name: value for name, value in self if isinstance(value, Account)}
        accounts = sections | getattr(self, "accounts", {})
        return {name: account for name, account in accounts.items() if account.is_enabled}


class Routing:
    def __init__(self, settings: Settings) -> None:
        accounts = settings.all_accounts()
        self.accounts = {name: each.terms.agent_name(name) for name, each in accounts.items()}
        """It has each account's agent. Whoever adds an account at run time adds it here."""
        self._chats = {chat: name for name, each in settings.agents.items() for chat in each.chats}
        self.when_busy = settings.agent.when_busy
        self._when_busy = {name: each.when_busy for name, each in settings.agents.items()}
        self.default = DEFAULT if DEFAULT in settings.agents else ""

    def agent_for(self, chat: Address) -> str:
        """Returns a name in `agents`, that of an account's own, or nothing for `agent`."""
        return self.bound_to(chat) or self.accounts.get(chat.account) or self.default

    def bound_to(self, chat: Address) -> str | None:
        """Returns the agent that names this chat among its `chats`."""
        return self._chats.get(str(chat)) or self._chats.get(chat.room)

    def forget_agents(self) -> None:
        """Leaves the choice to the agent role. A program's settings need not be the fleet's."""
        self.accounts, self._chats, self.default = {}, {}, ""

    def when_busy_in(self, chat: Address) -> WhenBusy:
        return self._when_busy.get(self.agent_for(chat)) or self.when_busy
