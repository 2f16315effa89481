"""Keeps one MCP server connected in the background. While it is away, it has no tools."""

import asyncio
import base64
import json
import logging
import math
import mimetypes
import os
import shlex
import shutil
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import PurePosixPath
from typing import Any, TextIO
from urllib.parse import unquote

import anyio
import httpx2
import mcp_types
import mcp_types as mcp
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import SecretStr

from lastword_producer.backends.builtin.providers.base import ToolSpec
from lastword_shared.model.messages import File
from lastword_shared.settings.agents import McpServerSettings
from lastword_shared.settings.schema import Limits
from .base import MAX_TOOLS, OfferedTool, ToolResult
from .context import RUNNING_CALL, RunningCall, ToolOptions
from .schemas import mended

log = logging.getLogger(__name__)


def spec_of(server: str, tool: mcp.Tool) -> ToolSpec:
    """The server's name is always in front, so that a name does not depend on who else is up."""
    description = tool.description or tool.title or ""
    return ToolSpec(f"{server}__{tool.name}", description, mended(tool.input_schema))


def result_of(tool: str, result: mcp.CallToolResult) -> ToolResult:
    texts = [text for block in result.content if (text := _text(block))]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    files = [(file, _audience(block)) for block in result.content if (file := _file(tool, block))]
    return ToolResult(
        "\n".join(texts),
        result.is_error,
        files=tuple(file for file, audience in files if "user" in audience),
        for_model=tuple(file for file, audience in files if "assistant" in audience),
    )


def _audience(block: mcp.ContentBlock) -> set[str]:
    """Who gets a block as a file. The model reads a text resource in the result itself."""
    marked = {*((block.annotations and block.annotations.audience) or ())}
    if _text(block) is not None:
        return marked - {"assistant"}
    return marked or ({"user", "assistant"} if isinstance(block, mcp.ImageContent) else {"user"})


def _text(block: mcp.ContentBlock) -> str | None:
    match block:
        case mcp.TextContent():
            return block.text
        case mcp.EmbeddedResource(resource=mcp.TextResourceContents() as resource):
            return resource.text
        case mcp.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return None


def _file(tool: str, block: mcp.ContentBlock) -> File | None:
    match block:
        case mcp.ImageContent() | mcp.AudioContent():
            return _named(tool, base64.b64decode(block.data), block.mime_type)
        case mcp.EmbeddedResource(resource=resource):
            name = PurePosixPath(unquote(resource.uri.partition("?")[0])).name or tool
            if isinstance(resource, mcp.TextResourceContents):
                return _named(name, resource.text.encode(), resource.mime_type or "text/plain")
            mime = resource.mime_type or "application/octet-stream"
            return _named(name, base64.b64decode(resource.blob), mime)
        case _:
            return None


def _named(name: str, data: bytes, mime: str) -> File:
    suffix = "" if PurePosixPath(name).suffix else mimetypes.guess_extension(mime) or ""
    return File(name + suffix, data, mime)


CONNECT_SECONDS = 60.0  # npx and uvx may have to download the server first
CHECK_SECONDS = 30.0
FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 30.0
_SIGNS_OF_SSE = (400, 404, 405)
"""What a server on the older SSE transport answers to the first POST."""
_LOST = (mcp_types.CONNECTION_CLOSED, mcp_types.REQUEST_TIMEOUT)
"""The SDK makes these errors itself, when no answer comes."""


class McpServer:
    def __init__(
        self,
        name: str,
        settings: McpServerSettings,
        limits: Limits,
        tool_seconds: float,
        on_change: Callable[[], None],
    ) -> None:
        self.tools: list[OfferedTool] = []
        self.tried = asyncio.Event()
        """Set once the first connection has been made, or has failed."""
        self._name = name
        self._settings = settings
        # Base64 makes a file a third larger, and a server may send it twice in one result.
        self._largest = 3 * limits.file_bytes + 2**20
        self._status = 0
        self._tool_seconds = settings.tool_seconds or tool_seconds
        self._on_change = on_change
        self._doubt = asyncio.Event()
        self._retry_seconds = FIRST_RETRY_SECONDS
        # The SDK shields its shutdown of the server's process from this, but not from Task.cancel.
        self._life = anyio.CancelScope()
        self._task = asyncio.create_task(self._stay_connected(), name=f"mcp {name}")

    async def close(self) -> None:
        self._life.cancel()
        await self._task

    async def _stay_connected(self) -> None:
        with self._life:
            while True:
                stderr = _Tail()
                try:
                    await self._connect_and_watch(stderr)
                except Exception as error:
                    extra = {"server": self._name, "error": _cause(error), "stderr": stderr.text}
                    log.warning("an MCP server is away, and its tools with it", extra=extra)
                self.tried.set()
                await anyio.sleep(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)

    async def _connect_and_watch(self, stderr: "_Tail") -> None:
        """Listing the tools again and again finds both a dead server and a changed list."""
        with anyio.fail_after(CONNECT_SECONDS) as patience:
            async with self._client(stderr) as client:
                try:
                    while True:
                        self._doubt.clear()
                        self._offer(await self._list(client))
                        self.tried.set()
                        stderr.forget()
                        patience.deadline = math.inf
                        with anyio.move_on_after(CHECK_SECONDS) as quiet:
                            await self._doubt.wait()
                        if quiet.cancelled_caught:
                            self._retry_seconds = FIRST_RETRY_SECONDS
                        # A server that does one thing at a time answers only after a running call.
                        patience.deadline = anyio.current_time() + self._tool_seconds + 1
                finally:
                    self._offer([])

    @asynccontextmanager
    async def _client(self, stderr: "_Tail") -> AsyncIterator[Client]:
        if url := self._settings.url:
            async with AsyncExitStack() as stack:
                self._status = 0
                try:
                    client = await stack.enter_async_context(self._over_http(url))
                except Exception:
                    if self._status not in _SIGNS_OF_SSE:
                        raise
                    client = await stack.enter_async_context(self._over_sse(url))
                yield client
        else:
            with stderr.pipe() as errors:
                streams = stdio_client(_process(self._settings), errors)
                async with Client(streams, cache=None) as client:
                    yield client

    @asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Client]:
        async with self._http() as http:
            streams = streamable_http_client(
                url, http_client=http, max_sse_event_size=self._largest
            )
            async with Client(streams, cache=None) as client:
                yield client

    def _over_sse(self, url: str) -> Client:
        streams = sse_client(url, httpx_client_factory=self._http, max_sse_event_size=self._largest)
        return Client(streams, cache=None)

    def _http(self, *_: object, **__: object) -> httpx2.AsyncClient:
        """The SDK's own choices are ignored, as its timeouts would end a quiet connection."""
        hooks = {"response": [self._note_status]}
        headers = _revealed(self._settings.headers)
        return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's own error leaves the status out."""
        self._status = response.status_code
        if response.status_code in (401, 403):
            extra = {"server": self._name, "status": response.status_code}
            log.warning("an MCP server refused our credentials: check its headers", extra=extra)

    async def _list(self, client: Client) -> list[OfferedTool]:
        page = await client.list_tools()
        listed: list[mcp_types.Tool] = list(page.tools)
        while page.next_cursor and len(listed) <= MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        options = ToolOptions(self._tool_seconds)
        return [
            OfferedTool(spec_of(self._name, tool), partial(self._call, client, tool.name), options)
            for tool in listed
        ]

    def _offer(self, tools: list[OfferedTool]) -> None:
        if [tool.spec for tool in tools] != [tool.spec for tool in self.tools]:
            log.info("MCP tools changed", extra={"server": self._name, "tools": len(tools)})
            self.tools = tools
            self._on_change()

    async def _call(self, client: Client, name: str, arguments: dict[str, Any]) -> ToolResult:
        call = RUNNING_CALL.get() or RunningCall("")
        meta: Any = (
            {"lastword": asdict(call.question) | {"call": call.id}} if call.question else None
        )
        try:
            result = await client.call_tool(
                name, arguments, progress_callback=partial(_note_progress, call), meta=meta
            )
            return result_of(name, result)
        except BaseException as error:  # also the cancellation of a call that timed out
            self._doubt.set()
            is_the_servers = isinstance(error, MCPError) and error.code not in _LOST
            if is_the_servers or not isinstance(error, Exception):
                raise
            log.warning("a call to an MCP server broke off", extra={"server": self._name})
            text = f"The call broke off, and may still have had an effect. {_cause(error)}"
            return ToolResult(text, is_error=True, effect="unknown")


class _Tail:
    """The last thing that a starting server wrote to stderr, which is usually why it failed.

    Our own stderr would not do: the text would pass by the scrubbing, and into the terminal chat.
    """

    def __init__(self) -> None:
        self.text = ""
        self._starting = True

    def forget(self) -> None:
        """From here on, what the server writes may quote a conversation."""
        self._starting = False
        self.text = ""

    @contextmanager
    def pipe(self) -> Iterator[TextIO]:
        reading, writing = os.pipe()
        threading.Thread(target=self._drain, args=[reading], daemon=True).start()
        with os.fdopen(writing, "w") as stream:
            yield stream

    def _drain(self, descriptor: int) -> None:
        with os.fdopen(descriptor, errors="replace") as stream:
            while line := stream.readline(2000):
                if self._starting and line.strip():
                    self.text = line.strip()


async def _note_progress(
    call: RunningCall, progress: float, total: float | None, message: str | None
) -> None:
    count = f"{progress:,.10g} of {total:,.10g}" if total else f"{progress:,.10g}"
    call.progress = f"{message} ({count})" if message and total else message or count


def _process(settings: McpServerSettings) -> StdioServerParameters:
    """The SDK passes on only PATH, HOME and a few such variables, so none of our secrets."""
    line = settings.command or ""
    command, *args = [line] if shutil.which(line) else shlex.split(line)
    return StdioServerParameters(
        command=command, args=[*args, *settings.args], env=_revealed(settings.env)
    )


def _revealed(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")
