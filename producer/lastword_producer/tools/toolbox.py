"""Offers the tools to the model, and runs its calls within the limits."""

import asyncio
import json
import logging
import traceback
from collections.abc import Sequence
from typing import Self

from lastword_producer.call_id import CALL_ID
from lastword_producer.providers.base import ToolSpec
from lastword_producer.tools.base import Tool, ToolResult
from lastword_producer.tools.modules import load_tools
from lastword_shared.messages import File, ToolCall
from lastword_shared.settings.schema import AgentSettings, Limits

log = logging.getLogger(__name__)


class Toolbox:
    def __init__(self, functions: dict[str, Tool], seconds: float, limits: Limits) -> None:
        self._functions = functions
        self._seconds = seconds
        self._limits = limits

    @classmethod
    async def open(cls, agent: AgentSettings, limits: Limits) -> Self:
        """Raises SettingsError for a file or module that does not load."""
        return cls(load_tools(agent.tools), agent.tool_seconds, limits)

    async def specs(self) -> Sequence[ToolSpec]:
        return [tool.spec for tool in (await self._tools()).values()]

    async def run(self, call: ToolCall) -> ToolResult:
        """Whatever goes wrong is a result for the model to read. Only cancellation is raised."""
        return _within(self._limits, await self._outcome(call))

    async def close(self) -> None:
        pass

    async def _tools(self) -> dict[str, Tool]:
        return self._functions

    async def _outcome(self, call: ToolCall) -> ToolResult:
        tools = await self._tools()
        if not (tool := tools.get(call.name)):
            names = ", ".join(tools) or "none"
            return _error(f"There is no tool {call.name[:100]!r} now. The tools are: {names}.")
        try:
            arguments = json.loads(call.arguments.strip() or "{}", strict=False)
        except (ValueError, RecursionError) as error:
            return _error(f"The arguments are not valid JSON: {error}")
        if not isinstance(arguments, dict | None):
            return _error("The arguments must be a JSON object.")
        # In a task of its own, a tool that ignores its cancellation cannot hold the turn.
        running = asyncio.create_task(_guarded(tool, call, arguments or {}))
        try:
            await asyncio.wait([running], timeout=self._seconds)
        finally:
            running.cancel()
        if not running.done():
            log.warning("tool timed out", extra={"tool": call.name})
            return _error(
                f"The tool timed out after {self._seconds:g} s. It may still have had an effect."
            )
        return _error("The tool was cancelled.") if running.cancelled() else running.result()


async def _guarded(tool: Tool, call: ToolCall, arguments: dict[str, object]) -> ToolResult:
    CALL_ID.set(call.id)
    try:
        return await tool.call(arguments)
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:  # a SystemExit that left this task would stop the event loop
        # An exception's text often repeats the arguments, so the log gets only its type and place.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{frame.filename}:{frame.lineno}"
        log.warning(
            "tool failed", extra={"tool": call.name, "error": type(error).__name__, "at": place}
        )
        return _error("".join(traceback.format_exception_only(error)).strip())


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


def _within(limits: Limits, result: ToolResult) -> ToolResult:
    # A lone surrogate, as in a file name that is not UTF-8, could be neither stored nor sent.
    text = result.text[: limits.tool_result_chars].encode(errors="replace").decode()
    lines = [text] if text.strip() else []
    if len(result.text) > len(text):
        lines.append(
            f"[Cut: these are the first {len(text):,} of {len(result.text):,} characters.]"
        )
    files = []
    for file in result.files[: limits.files_per_turn]:
        if problem := _problem(file, limits):
            lines.append(f"[The file {file.name!r:.100} was not sent: {problem}.]")
        else:
            lines.append(f"[The file {file.name!r:.100} goes to the user after your answer.]")
            files.append(file)
    if len(result.files) > limits.files_per_turn:
        lines.append(f"[No more were sent: the limit is {limits.files_per_turn} files.]")
    is_error = result.is_error or len(files) < len(result.files)
    return ToolResult("\n".join(lines) or "[The tool returned nothing.]", is_error, tuple(files))


def _problem(file: File, limits: Limits) -> str | None:
    if list(map(type, (file.name, file.data, file.mime))) != [str, bytes, str]:
        return "its data must be bytes, and its name and mime must be text"
    if not file.data:
        return "it is empty"
    if len(file.data) > limits.file_bytes:
        return f"it has {len(file.data):,} bytes, and the limit is {limits.file_bytes:,}"
    return None
