"""`lastword doctor`: tries all that the roles depend on, at once, and says what to fix."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from itertools import starmap
from pathlib import Path

from lastword.local.stack import ECHO_NOTICE
from lastword.settings import CATALOG
from lastword_producer.agent.files.transcription import NotTranscribed, silence, transcribe
from lastword_producer.backends.agui.probe import probe_agent
from lastword_producer.backends.builtin.providers.chain import import_sdks
from lastword_producer.backends.builtin.providers.probe import probe
from lastword_producer.backends.builtin.tools.base import MAX_TOOLS, safe_tool_name
from lastword_producer.backends.builtin.tools.functions import Threads, load_tools
from lastword_producer.backends.builtin.tools.name_check import unmatched_names
from lastword_producer.backends.model_request import ToolSpec
from lastword_producer.operations.reports import Report, Table, counted
from lastword_shared.errors import LastwordError, NotFound, SettingsError, Unavailable
from lastword_shared.model.address import API, Address
from lastword_shared.model.notes import Notes
from lastword_shared.platform.adapter import (
    BadCredentials,
    Done,
    Gone,
    Moved,
    Origin,
    Permanent,
    Throttled,
    Unsupported,
)
from lastword_shared.platform.catalog import NO_NOTES
from lastword_shared.redis.timeouts import PatientTimeout
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.providers import ProviderSettings
from lastword_shared.settings.sources import dotenv
from lastword_shared.store import Store
from lastword_shared.telemetry import tracing
from .redis_checks import Finding, check_redis
from .sink_checks import check_archive, check_hook


async def _check_chats(settings: Settings, chats: Mapping[str, str]) -> list[Finding]:
    """`chats` says of each which setting names it."""
    named = {Address.parse(chat): setting for chat, setting in sorted(chats.items())}
    addresses = [chat for chat in named if chat.account != API]
    if not addresses:
        return []
    accounts, dead = settings.all_accounts(), dict[Address, str]()
    if settings.redis_url:
        with suppress(Unavailable):  # The check of Redis says so.
            async with aclosing(Store(settings)) as store:
                registry = Registry(store, settings, CATALOG)
                await registry.refresh()
                accounts = registry.accounts
                dead = {chat: await _why_dead(store, chat) for chat in addresses}
    checks = (
        _check_chat(chat, named[chat], accounts.get(chat.account), dead.get(chat, ""))
        for chat in addresses
    )
    return list(await asyncio.gather(*checks))


async def _why_dead(store: Store, chat: Address) -> str:
    """Why the chat's latest turn is a dead letter, if it is one."""
    with suppress(NotFound):
        for latest in await store.inspector.latest_turns(chat, 1):
            return latest.turn.delivery.reason if latest.turn.state == "dead" else ""
    return ""


async def _check_chat(
    chat: Address, setting: str, account: Account | None, why_dead: str
) -> Finding:
    if account is None:
        return Finding("problem", f"{chat} is on no known account: correct the chat of {setting}")
    advice = f"correct the chat of {setting}, or add the bot to it"
    adapter = CATALOG.open_adapter(account)
    try:
        outcome = await adapter.find(chat, Origin("doctor", "doctor", since=time.time()))
        if isinstance(outcome, Unsupported):
            outcome = await adapter.typing(chat)
    finally:
        await adapter.close()
    match outcome:
        case Permanent(reason):
            return Finding("problem", f"{chat} cannot be reached ({reason}): {advice}")
        case Moved(to):
            return Finding("warning", f"{chat} has moved: name {to} in {setting}")
        case _ if why_dead:
            detail = f"the last message to {chat} is a dead letter ({why_dead})"
            return Finding("problem", f"{detail}: {advice}, and then send that again")
        case Done() | Gone():
            return Finding("ok", f"{chat} can be reached")
        case _:
            return Finding("warning", f"{chat} was not checked: try it with `lastword send`")


CHECK_SECONDS = 30
ACCOUNTS_AT_ONCE = 50

_Check = tuple[str, Awaitable[list[Finding]]]


@dataclass
class _Inventory:
    """The tools of all the built-in agents. It is complete once its checks have ended."""

    checks: list[asyncio.Task[list[Finding]]] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
    """All the names of each agent's tools."""
    chats: set[str] = field(default_factory=set)
    """Those in which tools ask for approval by a rule of their own."""


async def examine(settings: Settings, seconds: float = CHECK_SECONDS) -> Report:
    # On a slow machine, an import in one check would outlast the timeouts of the others.
    for agent in ("", *settings.agents):
        await import_sdks(settings.of_agent(agent).providers)
    tools = _Inventory()
    checks: list[_Check] = [
        *((f"account {n}", _account(n, a, settings)) for n, a in settings.all_accounts().items()),
        *([("accounts at run time", _added_accounts(settings))] if settings.secret_key else []),
        *_checks_of_built_in("", settings, seconds, tools),
        *(c for name in settings.agents for c in _checks_of_agent(name, settings, seconds, tools)),
        ("approvals", _approvals(settings, tools, seconds)),
        ("approvers' chats", _approvers_chats(settings, tools, seconds)),
        ("schedules", _schedules(settings)),
        *((f"hook {hook.name}", check_hook(hook, settings)) for hook in settings.hooks),
        ("archive", check_archive(settings)),
        ("transcription", _transcription(settings)),
        ("tracing", _tracing()),
        ("Redis", check_redis(settings)),
    ]
    results = await asyncio.gather(*(_within(seconds, check) for _, check in checks))
    found = {"settings": _settings(settings), "plugins": _plugins(settings)}.items()
    return _report([*found, *zip((name for name, _ in checks), results, strict=True)])


def unreadable(error: SettingsError) -> Report:
    """The report when there are no settings to go on."""
    return _report([("settings", [Finding("problem", str(error))])])


def view(report: Report) -> list[Table]:
    rows = [(each["level"], each["check"], each["detail"]) for each in report["checks"]]
    problems = sum(level == "problem" for level, _, _ in rows)
    return [rows, [[f"{counted(problems, 'problem')} to fix." if problems else "No problems."]]]


def _checks_of_agent(
    name: str, settings: Settings, seconds: float, tools: _Inventory
) -> list[_Check]:
    if settings.agents[name].url:
        return [(f"agent {name}", _outside_agent(name, settings))]
    checks = _checks_of_built_in(name, settings.of_agent(name), seconds, tools)
    return [(f"agent {name}: {what}", check) for what, check in checks]


def _checks_of_built_in(
    agent: str, settings: Settings, seconds: float, tools: _Inventory
) -> list[_Check]:
    names = tools.names[agent] = []
    offered: list[ToolSpec] = []
    tool_checks = {
        **{
            f"MCP server {name}": asyncio.create_task(_mcp(name, settings, offered, names))
            for name in settings.agent.mcp_servers
        },
        "tools": asyncio.create_task(_tools(settings, offered, names, tools.chats)),
    }
    tools.checks += tool_checks.values()

    async def with_the_tools(provider: ProviderSettings) -> list[Finding]:
        await asyncio.wait(tool_checks.values(), timeout=seconds / 3)
        return await _provider(provider, settings.agent.system_prompt, offered[:MAX_TOOLS])

    providers = [(f"provider {each.name}", with_the_tools(each)) for each in settings.providers]
    return [*providers, *tool_checks.items()]


def _report(results: list[tuple[str, list[Finding]]]) -> Report:
    checks = [{"check": name} | asdict(each) for name, findings in results for each in findings]
    return {"ok": all(check["level"] != "problem" for check in checks), "checks": checks}


async def _within(seconds: float, check: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        async with PatientTimeout(seconds):
            return await check
    except TimeoutError:
        advice = "check its address, the network and any proxy, or what it does when it starts"
        return [Finding("problem", f"no result within {seconds:g} s: {advice}")]
    except LastwordError as error:
        return [Finding("problem", str(error))]
    except Exception as error:  # the other checks still have something to say
        return [Finding("problem", f"the check raised {type(error).__name__}: {error}")]


async def _tracing() -> list[Finding]:
    tracing.adopt(dotenv(Path(".env")))
    if not tracing.is_wanted():
        return []
    tracing.open_tracer().close()
    return [Finding("ok", "the OpenTelemetry SDK and its exporter load")]


def _settings(settings: Settings) -> list[Finding]:
    findings = [Finding("ok", "they load")]
    if any(map(settings.echoes, settings.agents or [""])):
        findings.append(Finding("warning", ECHO_NOTICE))
    endings = settings.transcription.retirement, settings.speech.retirement
    findings += [Finding("warning", ending) for ending in endings if ending]
    for name, account in settings.all_accounts().items():
        if CATALOG.takes_questions(account) and getattr(account, "allowed_users", None) == ():
            only = f"only those whom `lastword allow` has let in may write to {name}"
            findings.append(Finding("warning", f"{only}, since its allowed_users is empty"))
    return findings


def _plugins(settings: Settings) -> list[Finding]:
    sound, problems = CATALOG.examine_plugins()
    hidden = Scrubber(secrets_of(settings))
    findings = [Finding("ok", f"{plugin.name} of {plugin.package} loads") for plugin in sound]
    return findings + [Finding("problem", " ".join(hidden(each).split())) for each in problems]


async def _added_accounts(settings: Settings) -> list[Finding]:
    """There may be a thousand, so only those with something to fix are named."""
    some_at_once = asyncio.Semaphore(ACCOUNTS_AT_ONCE)
    async with aclosing(Store(settings)) as store:
        registry = Registry(store, settings, CATALOG)
        await registry.refresh()

    async def examined(name: str) -> list[Finding]:
        async with some_at_once:
            check = _account(name, registry.accounts[name], settings)
            found = await _within(CHECK_SECONDS / 2, check)
        return [Finding(f.level, f"{name}: {f.detail}") for f in found if f.level != "ok"]

    names = [name for name in registry.accounts if name not in registry.configured]
    findings = [each for found in await asyncio.gather(*map(examined, names)) for each in found]
    findings += [Finding("problem", f"{name}: {why}") for name, why in registry.unreadable.items()]
    return findings or [Finding("ok", f"{counted(len(names), 'account')}, with nothing to fix")]


async def _account(name: str, account: Account, settings: Settings) -> list[Finding]:
    """Tries its credentials. Only an adapter that reads its notes makes this connect to Redis."""
    await CATALOG.check(name, account)
    async with AsyncExitStack() as stack:
        notes: Notes = NO_NOTES
        if settings.redis_url:
            notes = (await stack.enter_async_context(aclosing(Store(settings)))).notes_of(name)
        adapter = CATALOG.open_adapter(account, notes=notes)
        stack.push_async_callback(adapter.close)
        outcome = await adapter.check()
        # Without its sealed notes, an adapter would warn of keys that are only out of reach.
        lacks_its_notes = settings.secret_key and not settings.redis_url
        may_warn = isinstance(outcome, Done) and not lacks_its_notes
        warnings = await adapter.warnings() if may_warn else []
    match outcome:
        case Done():
            findings = [*account.findings(), *(("warning", text) for text in warnings)]
            return [Finding("ok", "its credentials work"), *starmap(Finding, findings)]
        case Unsupported(reason):
            return [Finding("warning", f"not checked ({reason}): try it with `lastword send`")]
        case Throttled(seconds):
            return [Finding("warning", f"it is throttled: check again in {seconds:g} s")]
        case BadCredentials(reason):
            return [Finding("problem", f"its credentials are refused ({reason}): replace them")]
        case _:
            why = getattr(outcome, "reason", "an unexpected answer")
            return [Finding("problem", f"the call failed ({why}): check its URL and the network")]


async def _provider(
    provider: ProviderSettings, system: str, tools: list[ToolSpec]
) -> list[Finding]:
    found = await probe(provider, system, tools)
    if found.advice:
        return [Finding("warning" if found.works else "problem", found.advice)]
    return [Finding("ok", "it answers, and streams" if found.streams else "it answers, unstreamed")]


async def _outside_agent(name: str, settings: Settings) -> list[Finding]:
    problem = await probe_agent(name, settings)
    return [Finding("problem", problem) if problem else Finding("ok", "it answers over AG-UI")]


async def _transcription(settings: Settings) -> list[Finding]:
    if not settings.transcription.base_url:
        return []
    try:
        await transcribe(settings.transcription, silence())
    except NotTranscribed as error:
        advice = "check its api_key and model, and whether its base_url should end in /v1"
        return [Finding("problem", f"{str(error).removeprefix('transcription: ')}: {advice}")]
    return [Finding("ok", "it takes a recording")]


async def _approvals(settings: Settings, tools: _Inventory, seconds: float) -> list[Finding]:
    ended, left = await asyncio.wait(tools.checks, timeout=0.9 * seconds)
    if left or any(check.exception() for check in ended):
        return []  # Some tools are unknown, and their own check says why.
    has_outside = any(agent.url for agent in settings.agents.values())
    return [
        Finding("warning" if each.may_be_outside and has_outside else "problem", str(each))
        for each in unmatched_names(settings, tools.names)
    ]


async def _approvers_chats(settings: Settings, tools: _Inventory, seconds: float) -> list[Finding]:
    await asyncio.wait(tools.checks, timeout=seconds / 2)
    sections = (settings.of_agent(name).agent for name in ("", *settings.agents))
    chats = {rule.chat for section in sections for rule in section.approvals if rule.chat}
    return await _check_chats(settings, dict.fromkeys(chats | tools.chats, "the rule"))


async def _schedules(settings: Settings) -> list[Finding]:
    chats = {entry.chat: f"schedules.{name}" for name, entry in settings.schedules.items()}
    return await _check_chats(settings, chats)


async def _tools(
    settings: Settings, offered: list[ToolSpec], names: list[str], chats: set[str]
) -> list[Finding]:
    if not settings.agent.tools:
        return []
    # In a thread that can be left behind, since a module may block for ever as it loads.
    tools = await Threads().run(lambda: load_tools(settings.agent.tools))
    offered += [tool.spec for tool in tools.values()]
    names += tools
    rules = (tool.options.approval for tool in tools.values())
    chats.update(rule.chat for rule in rules if rule and rule.chat)
    return [Finding("ok", f"{counted(len(tools), 'tool')}: {', '.join(tools)}")]


async def _mcp(
    name: str, settings: Settings, offered: list[ToolSpec], names: list[str]
) -> list[Finding]:
    module = import_module("lastword_producer.backends.builtin.tools.mcp_server")
    agent = settings.agent
    if not agent.mcp_servers[name].is_on:
        return [Finding("ok", "it is switched off")]
    causes: list[str] = []

    # A server that is away is no error to the agent, so only the log tells why.
    def note(record: logging.LogRecord) -> bool:
        facts = vars(record)
        if facts.get("server") == name:
            causes.extend(
                str(facts[key]) for key in ("status", "error", "stderr") if facts.get(key)
            )
        return True

    module.log.addFilter(note)
    server = module.McpServer(
        name, agent.mcp_servers[name], settings.limits, agent.tool_seconds, lambda: None
    )
    try:
        await server.tried.wait()
        tools = len(server.tools)
        for spec in (tool.spec for tool in server.tools):
            offered.append(replace(spec, name=safe_tool_name(spec.name, [s.name for s in offered])))
            names += offered[-1].name, spec.name, spec.name.removeprefix(f"{name}__")
    finally:
        module.log.removeFilter(note)
        await server.close()
    if causes and not tools:
        advice = "check its command, or its url and headers"
        return [Finding("problem", f"it does not connect ({'; '.join(causes)}): {advice}")]
    return [Finding("ok", counted(tools, "tool"))]
