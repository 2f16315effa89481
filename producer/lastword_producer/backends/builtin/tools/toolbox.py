"""Offers the tools to the model, and runs its calls within the limits."""

import asyncio
import hashlib
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from lastword_producer.backends.model_request import ToolSpec
from lastword_producer.backends.rules import ApprovalRules, matches
from lastword_shared.model.messages import File, ToolCall
from lastword_shared.model.model_text import as_data
from lastword_shared.model.prompts import PROMPT_CHARACTERS, Prompt, approval_prompt
from lastword_shared.settings.schema import AgentSettings, Limits
from lastword_shared.telemetry import tracing
from lastword_shared.text.fences import code_block
from .base import MAX_TOOLS, OfferedTool, ToolResult, masked, safe_tool_name, within
from .context import RUNNING_CALL, Question, RunningCall
from .functions import load_tools
from .schemas import unwrapped, without_stray_nulls

if TYPE_CHECKING:
    from .mcp_server import McpServer

log = logging.getLogger(__name__)

GRACE_SECONDS = 5.0
"""How long after `open` a turn may wait for the first connections to MCP servers."""
FIRST_REPORT_SECONDS = 0.25
LAST_REPORT_SECONDS = 2.0
"""The pause between two looks at a tool's progress doubles up to this."""
INSTRUCTION_CHARS = 8000
WITHHELD = "No tool can be used until whoever runs the bot has mended its settings for approvals."

Mask = Callable[[str, str], str]
"""Hides the secrets in a text that a tool says, given the account on which it was called."""


def _unmasked(text: str, account: str) -> str:
    return text


class Toolbox:
    def __init__(self, agent: AgentSettings, limits: Limits, mask: Mask = _unmasked) -> None:
        self._mask = mask
        self._seconds = agent.tool_seconds
        self._limits = limits
        self._functions = load_tools(agent.tools)
        self._tools = self._functions
        self._servers: list[McpServer] = []
        self._grace_ends = 0.0
        self._listed: dict[str, list[OfferedTool]] = {}
        own = {name: tool.options.approval for name, tool in self._functions.items()}
        self.rules = ApprovalRules(agent, {name: rule for name, rule in own.items() if rule})
        self.may_offer: Callable[[], Awaitable[bool]] | None = None
        """While this says no, no tool is offered or run."""

    @classmethod
    async def open(cls, agent: AgentSettings, limits: Limits, mask: Mask = _unmasked) -> Self:
        """Raises SettingsError for a file or module that does not load. Waits for no server."""
        toolbox = cls(agent, limits, mask)
        if agent.mcp_servers:
            await toolbox._connect(agent)
        return toolbox

    @property
    def names(self) -> list[str]:
        """All the names of its tools. A server that is away counts with those that it last had."""
        return [*self._functions, *(n for ts in self._listed.values() for t in ts for n in t.names)]

    async def specs(self) -> Sequence[ToolSpec]:
        await self.first_connections()
        return [] if await self._is_withheld() else [tool.spec for tool in self._tools.values()]

    async def instructions(self) -> str:
        """What the servers whose tools are on offer say of them, for the system prompt."""
        await self.first_connections()
        servers = [] if await self._is_withheld() else self._servers
        return "\n\n".join(
            f"The MCP server {server.name} says this of its tools:\n"
            + code_block(as_data(self._mask(server.instructions, "")[:INSTRUCTION_CHARS]))
            for server in servers
            if server.tools and server.instructions.strip()
        )

    async def is_away(self, call: ToolCall) -> bool:
        """Whether the call cannot run now, but may once every MCP server is connected."""
        await self.first_connections()
        can_run = call.name in self._tools and not await self._is_withheld()
        return not (can_run or all(server.tools for server in self._servers))

    async def prompt_for(
        self, call: ToolCall, ref: str, guarded: Sequence[str] = ()
    ) -> Prompt | None:
        """Returns what a person must be asked first. None means that `run` may have the call, which
        it then runs or refuses. `guarded` has the tools of the account's own rules."""
        if isinstance(read := await self._read(call), ToolResult):
            return None
        tool, arguments = read
        if not self._needs_approval(tool, guarded) or len(call.arguments) > 6 * PROMPT_CHARACTERS:
            return None
        prompt = approval_prompt(call.name, arguments, ref)
        if len(prompt.text) + len(prompt.detail) > PROMPT_CHARACTERS:
            return None
        return replace(prompt, tools=tool.names)

    async def run(
        self,
        call: ToolCall,
        question: Question | None = None,
        on_progress: Callable[[str], None] = lambda _: None,
        is_approved: bool = False,
        place: int = 0,
        guarded: Sequence[str] = (),
    ) -> ToolResult:
        """Whatever goes wrong is a result for the model to read. Only cancellation is raised.

        `place` is that of the result among the turn's messages.
        """
        if question:  # Some models give every call the same id, which would not do as a key.
            unique = hashlib.sha256(f"{question.turn} {place}".encode()).hexdigest()[:24]
            call = replace(call, id=unique)
        # A model may write anything as a name, so a trace gets only that of a real tool.
        name = call.name if call.name in self._tools else "unknown"
        facts = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        account = question.chat.partition(":")[0] if question else ""

        def mask(text: str) -> str:
            return self._mask(text, account)

        with tracing.step(f"execute_tool {name}", "internal", facts) as span:
            result = await self._outcome(
                call, question, lambda text: on_progress(mask(text)), is_approved, guarded
            )
            if result.is_error:
                span.fail("tool_error")
        return within(self._limits, masked(mask, result))

    def as_result(self, file: File, account: str) -> File:
        """A tool's file whose text has been read since, masked and bounded as any result is."""
        text, note = (
            within(self._limits, ToolResult(self._mask(each, account))).text if each.strip() else ""
            for each in (file.text, file.note)
        )
        return replace(file, text=text, note=note)

    async def first_connections(self) -> None:
        """Waits until each server has been tried, but only in the first moments after `open`."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._grace_ends):
                for server in self._servers:
                    await server.tried.wait()

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))

    async def _connect(self, agent: AgentSettings) -> None:
        # The SDK is slow to import, and other roles may share this event loop.
        module = await asyncio.to_thread(
            import_module, "lastword_producer.backends.builtin.tools.mcp_server"
        )
        self._grace_ends = asyncio.get_running_loop().time() + GRACE_SECONDS
        self._servers = [
            module.McpServer(name, settings, self._limits, self._seconds, self._gather_tools)
            for name, settings in agent.mcp_servers.items()
            if settings.is_on
        ]

    def _needs_approval(self, tool: OfferedTool, guarded: Sequence[str]) -> bool:
        return bool(self.rules.matching(tool.names)) or matches(tool.names, guarded)

    async def _is_withheld(self) -> bool:
        return self.may_offer is not None and not await self.may_offer()

    def _gather_tools(self) -> None:
        tools = dict(self._functions)
        for server in self._servers:
            if server.tools:
                self._listed[server.name] = []
            for tool in server.tools:
                name = safe_tool_name(tool.spec.name, tools)
                others = tool.spec.name, tool.spec.name.removeprefix(f"{server.name}__")
                tools[name] = replace(tool, spec=replace(tool.spec, name=name), other_names=others)
                self._listed[server.name].append(tools[name])
        if len(tools) > MAX_TOOLS:
            log.warning("there are %d tools; the first %d are offered", len(tools), MAX_TOOLS)
        self._tools = dict(list(tools.items())[:MAX_TOOLS])

    async def _read(
        self, call: ToolCall, is_approved: bool = False
    ) -> tuple[OfferedTool, dict[str, Any]] | ToolResult:
        """Returns the tool and the arguments that it would get, or else why it cannot be called.

        Approved arguments are left as they were shown, though the schema may have changed since.
        """
        if call.name not in self._tools:
            await self.first_connections()  # a resumed turn runs its call before anything else
        if await self._is_withheld():
            return _error(WITHHELD)
        if not (tool := self._tools.get(call.name)):
            names = ", ".join(self._tools) or "none"
            return _error(f"There is no tool {call.name[:100]!r} now. The tools are: {names}.")
        try:
            arguments = json.loads(call.arguments.strip() or "{}", strict=False)
            if not is_approved:
                schema = tool.spec.parameters
                arguments = unwrapped(arguments, schema, root=schema)
                arguments = without_stray_nulls(arguments, [schema], root=schema)
        except (ValueError, RecursionError) as error:
            return _error(f"The arguments are not valid JSON: {error}")
        if not isinstance(arguments, dict | None):
            return _error("The arguments must be a JSON object.")
        return tool, arguments or {}

    async def _outcome(
        self,
        call: ToolCall,
        question: Question | None,
        on_progress: Callable[[str], None],
        is_approved: bool,
        guarded: Sequence[str],
    ) -> ToolResult:
        if isinstance(read := await self._read(call, is_approved), ToolResult):
            return replace(read, effect="none")
        tool, arguments = read
        if self._needs_approval(tool, guarded) and not is_approved:
            return _error(
                "This call did not run. A person must approve it first, and can be shown only a "
                f"call of up to {PROMPT_CHARACTERS:,} characters."
            )
        seconds, context = tool.options.timeout or self._seconds, RunningCall(call.id, question)
        # In a task of its own, a tool that ignores its cancellation cannot hold the turn.
        running = asyncio.create_task(_guarded(tool, context, arguments))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await _pass_on_progress(running, context, on_progress)
        finally:
            running.cancel()
        if not running.done():
            log.warning("tool timed out", extra={"tool": call.name})
            text = f"The tool timed out after {seconds:g} s. It may still have had an effect."
            return ToolResult(text, is_error=True, effect="unknown")
        if running.cancelled():
            return ToolResult("The tool was cancelled.", is_error=True, effect="unknown")
        result = running.result()
        return result if result.is_error else replace(result, offers=context.offers)


async def _pass_on_progress(
    running: asyncio.Task[ToolResult], call: RunningCall, on_progress: Callable[[str], None]
) -> None:
    """Returns when the tool has ended."""
    shown, pause = "", FIRST_REPORT_SECONDS
    while not running.done():
        if (progress := call.progress) != shown:
            on_progress(shown := progress)
        await asyncio.wait([running], timeout=pause)
        pause = min(2 * pause, LAST_REPORT_SECONDS)


async def _guarded(
    tool: OfferedTool, call: RunningCall, arguments: dict[str, object]
) -> ToolResult:
    RUNNING_CALL.set(call)
    try:
        return await tool.call(arguments)
    except asyncio.CancelledError:
        raise
    except BaseException as error:  # a SystemExit that left this task would stop the event loop
        # An exception's text often repeats the arguments, so the log gets only its type and place.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{frame.filename}:{frame.lineno}"
        facts = {"tool": tool.spec.name, "error": type(error).__name__, "at": place}
        log.warning("tool failed", extra=facts)
        return _error("".join(traceback.format_exception_only(error)).strip())


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)
