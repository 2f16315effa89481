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
from .mcp import McpServerSettings
from .providers import ProviderSettings, SpeechSettings, TranscriptionSettings
from .schedules import ScheduleName, ScheduleSettings, TimeZone


class DisplaySettings(Section):
    show_reasoning: bool = False
    """Whether chats show the model's reasoning. `/reasoning` overrides it."""
    tool_status: Literal["transient", "kept", "off"] = "transient"
    """`transient` shows tool steps until the answer comes, `kept` leaves them, and `off` hides
    them."""
    label: Annotated[str, Field(max_length=64)] = "lastword"
    """The title of an answer in the terminal."""
    streaming: bool = True
    """Whether answers stream in the terminal."""


class HttpSettings(Section):
    host: str = "127.0.0.1"
    """Where a role listens. The image sets `0.0.0.0`."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """The port of probes, metrics, the API and webhooks. 0 takes a free one."""
    api_token: SecretStr | None = None
    """The token that opens the HTTP API and the console."""


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The lowest level that is logged: `debug`, `info`, `warning` or `error`."""
    format: Literal["auto", "json", "text"] = "auto"
    """The log is `text` or `json`. `auto` picks text on a terminal."""


class Limits(Section):
    question_chars: PositiveInt = 32_000
    """The length of a question, with its forwards."""
    inbox_depth: PositiveInt = 20
    """The questions that wait in one chat.

    `/new`, and one question from each person who has none waiting, are taken up to twice this.
    """
    open_turns: PositiveInt = 1000
    """The turns in one chat that are neither delivered nor dead."""
    scheduled_turns: Annotated[int, Field(ge=1, le=1000)] = 100
    """The scheduled turns in one chat.

    One that recurs counts once.
    """
    schedule_days: PositiveInt = 400
    """How far ahead a turn may be scheduled."""
    pause_seconds: Annotated[float, Field(gt=0, le=LONGEST_PAUSE_SECONDS)] = 3600
    """How long staff may be silent before a paused chat returns to its agent."""
    resume_seconds: PositiveFloat = 300
    """How long a turn with `resume` waits for its next try before it fails."""
    turn_chars: PositiveInt = 400_000
    """The length of an answer, which then ends as `truncated`.

    Tool statuses, segments and files count too. Reasoning has as much again.
    """
    turn_seconds: PositiveFloat = 900
    """The time for one attempt at an answer, which then ends as `truncated`."""
    tool_result_chars: PositiveInt = 50_000
    """The length at which a tool's result is cut."""
    file_bytes: PositiveInt = 10_000_000
    """The size of a file, coming or going."""
    files_per_turn: PositiveInt = 10
    """The files of a question, and those of an answer."""
    user_file_bytes: PositiveInt = 150_000_000
    """One person's stored files."""
    account_file_bytes: PositiveInt = 1_000_000_000
    """One account's stored files."""
    document_chars: PositiveInt = 500_000
    """The text of one document or recording."""
    pdf_pages: PositiveInt = 300
    """The pages of a PDF."""
    pdf_seconds: PositiveFloat = 30
    """The time to read one document or picture."""
    scan_pages: PositiveInt = 20
    """The scanned pages, or parts of long pictures, in one question. The rest are left out."""
    recent_photos: NonNegativeInt = 4
    """The earlier photos that go with a follow-up question."""
    request_bytes: PositiveInt = 16_000_000
    """The size of an HTTP request's body."""
    user_tokens_per_day: PositiveInt | None = None
    """One person's daily tokens on one account."""
    account_tokens_per_day: PositiveInt | None = None
    """One account's daily tokens."""
    journal_seconds: Annotated[float, Field(gt=0, le=30 * 86_400)] = 7 * 86_400
    """How long events wait for a hook or the archive before they are dropped.

    They wait for the retention, if that is longer.
    """


class AgentSettings(Section):
    system_prompt: Annotated[str, VERBATIM] = (
        "You are a helpful assistant in a chat. Be concise. You may use Markdown."
    )
    """What the model is told first. A quoted `""` sends nothing."""
    tools: Names = ()
    """Python files or modules whose public functions are tools."""
    mcp_servers: dict[str, McpServerSettings] = {}
    """MCP servers, by name."""
    tool_seconds: PositiveFloat = 60
    """How long a tool call may take."""
    approve: ToolPatterns = ()
    """The tools that need approval. `*` matches any text."""
    approvals: tuple[ApprovalRule, ...] = ()
    """Approval rules, which name other approvers."""
    approve_seconds: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] = DEFAULT_SECONDS
    """How long an approval waits before it counts as refused."""
    stall_seconds: PositiveFloat = 90
    """How long a provider, outside agent or upload may make no progress."""
    wait_seconds: NonNegativeFloat = 300
    """How long a turn waits for a busy or silent provider.

    With 0 it fails at once. A terminal's chat waits only for a few seconds.
    """
    when_busy: WhenBusy = "queue"
    """What a second message does in mid-answer: `queue`, `interrupt` or `steer`. Ingress reads
    it."""
    max_steps: PositiveInt = 20
    """The model's replies in one turn, which then ends as `truncated`."""
    max_tries: PositiveInt = 5
    """How often a step is tried if its process keeps dying.

    With 1, no lost turn is resumed. Otherwise one that was lost among others, and not in a tool,
    gets at least 6.
    """
    history_turns: PositiveInt = 50
    """How many earlier turns the model sees."""
    history_chars: PositiveInt = 200_000
    """How long those turns may be together."""
    max_turns: PositiveInt = 500
    """How many turns one agent process runs at once.

    The last tenth is kept from any account or person who has that many.
    """
    grace_seconds: NonNegativeFloat = 25
    """How long turns and uploads get to finish after SIGTERM."""


class StreamingSettings(Section):
    enabled: bool = True
    """Whether answers show as they are written. `/stream` overrides it."""
    transport: Literal["auto", "edit", "draft", "off"] = "auto"
    """`auto` and `edit` edit a message, `draft` uses Telegram's drafts, and `off` waits for the
    whole answer."""
    edit_interval: NonNegativeFloat | None = None
    """The least seconds between edits. Unset, it is the platform's pace."""
    buffer_threshold: NonNegativeInt = 24
    """How many characters open a message at once."""
    cursor: Annotated[str, Field(max_length=8), VERBATIM] = " ▉"
    """What ends a growing message. It may be `""`."""

    @property
    def by_default(self) -> bool:
        """Whether answers stream in a chat that has not said `/stream on` or `off`."""
        return self.enabled and self.transport != "off"


class DeliverySettings(Section):
    max_chats: PositiveInt = 600
    """How many chats one delivery process holds at once.

    The last tenth is kept for people who ask, and the last twentieth from any account that has that
    many.
    """
    give_up_seconds: PositiveFloat = 86_400
    """How long until an undelivered answer becomes a dead letter."""


SHARDS_ON_A_CLUSTER = 16
OUTSIDE_TURN_SECONDS = 12 * 3600
OUTSIDE_TOOL_SECONDS = 3600
"""By default an outside agent may take so long for a turn, and be silent for so long in a tool."""


class Settings(Section):
    """A plain value, which reads nothing. `lastword.settings` adds the platforms' sections."""

    redis_url: RedisUrl | None = None
    """Where Redis is. Unset, `up` and `chat` start their own."""
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] = "lastword"
    """The start of every Redis key: up to 64 letters, digits or `_.-`."""
    shards: Annotated[int, Field(ge=1, le=256)] | None = None
    """The number of shards, by default 16 on a Cluster. Change it only with `lastword reshard`."""
    retention_seconds: PositiveFloat = 7 * 86_400
    """How long settled turns, idle histories and dead letters are kept."""
    usage_days: Annotated[int, Field(ge=1, le=800)] = 90
    """How long usage is kept."""
    secret_key: SecretStr | None = None
    """It encrypts accounts that are added at run time, and Matrix's keys."""
    spare_secret_key: SecretStr | None = None
    """A second key that only decrypts, for a rotation."""
    private_addresses: PrivateAddresses = ()
    """The private networks that a customer's settings may reach."""
    time_zone: TimeZone = "UTC"
    """The zone of the model's clock, of daily usage and of `cron`."""
    group_context: Annotated[int, Field(ge=0, le=100)] = 0
    """How many of a group's latest messages are stored for its next question."""
    providers: tuple[ProviderSettings, ...] = ()
    """The fallback chain. Unset, it comes from `OPENAI_API_KEY` and `ANTHROPIC_API_KEY`, or is
    `echo`."""
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()
    limits: Limits = Limits()
    agent: AgentSettings = AgentSettings()
    agents: Annotated[dict[AgentName, NamedAgent], AfterValidator(check_chats)] = {}
    """Further agents, by name."""
    schedules: dict[ScheduleName, ScheduleSettings] = {}
    """Questions and messages that recur, by name."""
    hooks: Hooks = ()
    """Endpoints that are told of events."""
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
                seconds = OUTSIDE_TURN_SECONDS
            patience = named.stall_seconds or self.agent.stall_seconds
            is_stated = named.stall_seconds or "stall_seconds" in self.agent.model_fields_set
            own["tool_seconds"] = named.tool_seconds or (
                patience if is_stated else OUTSIDE_TOOL_SECONDS
            )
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
