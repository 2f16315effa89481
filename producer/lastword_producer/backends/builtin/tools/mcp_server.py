"""Keeps one MCP server connected in the background. While it is away, it has no tools."""

import asyncio
import logging
import math
import os
import shlex
import shutil
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import SecretStr

from lastword_producer.backends.model_request import ToolSpec
from lastword_producer.backends.rules import matches
from lastword_shared.settings.mcp import McpServerSettings
from lastword_shared.settings.schema import Limits
from .base import OfferedTool, ToolResult
from .context import ToolOptions
from .mcp_session import Session, SessionLost, cause_of, note_response

log = logging.getLogger(__name__)

CONNECT_SECONDS = 60.0  # npx and uvx may have to download the server first
CHECK_SECONDS = 30.0
FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 30.0
NOT_RUN = "The tool's server is out of reach, so the call did not run."
_SIGNS_OF_SSE = (400, 404, 405)
"""What a server on the older SSE transport answers to the first POST."""


class McpServer:
    def __init__(
        self,
        name: str,
        settings: McpServerSettings,
        limits: Limits,
        tool_seconds: float,
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.tools: list[OfferedTool] = []
        self.instructions = ""
        """What it said of its tools when it last connected."""
        self.tried = asyncio.Event()
        """Set once the first connection has been made, or has failed."""
        self._settings = settings
        # Base64 makes a file a third larger, and a server may send it twice in one result.
        self._largest = 3 * limits.file_bytes + 2**20
        self._status = 0
        self._tool_seconds = settings.tool_seconds or tool_seconds
        self._on_change = on_change
        self._session: Session | None = None
        self._renewed = asyncio.Event()
        """Calls wait for this while a lost session is being replaced."""
        self._doubt = asyncio.Event()
        self._retry_seconds = FIRST_RETRY_SECONDS
        # The SDK shields its shutdown of the server's process from this, but not from Task.cancel.
        self._life = anyio.CancelScope()
        self._task = asyncio.create_task(self._stay_connected(), name=f"mcp {name}")

    async def close(self) -> None:
        self._life.cancel()
        await self._task
        self._use(None, [])

    async def _stay_connected(self) -> None:
        with self._life:
            while True:
                stderr = _Tail()
                try:
                    await self._connect_and_watch(stderr)
                except Exception as error:
                    extra = {"server": self.name, "error": cause_of(error), "stderr": stderr.text}
                    log.warning("an MCP server is away, and its tools with it", extra=extra)
                    self._use(None, [])
                    self.tried.set()
                    await anyio.sleep(self._retry_seconds)
                    self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)

    async def _connect_and_watch(self, stderr: "_Tail") -> None:
        """Returns when the server has lost the session. Its tools then stay on offer."""
        with anyio.fail_after(CONNECT_SECONDS) as patience:
            async with self._connected(stderr) as session:
                try:
                    self._doubt.clear()
                    self._use(session, await self._list(session))
                    self.tried.set()
                    stderr.forget()
                    await self._watch(session, patience)
                except BaseException:  # A process may take seconds to end, and is of no more use.
                    self._use(None, [])
                    raise
                patience.deadline = anyio.current_time() + CONNECT_SECONDS
                await session.settle()

    async def _watch(self, session: Session, patience: anyio.CancelScope) -> None:
        """Listing the tools again and again finds both a dead server and a changed list."""
        while self._session is session:
            patience.deadline = math.inf
            with anyio.move_on_after(CHECK_SECONDS) as quiet:
                await self._doubt.wait()
            self._doubt.clear()
            if quiet.cancelled_caught:
                self._retry_seconds = FIRST_RETRY_SECONDS
            # A server that does one thing at a time answers only after a running call.
            patience.deadline = anyio.current_time() + self._tool_seconds + 1
            try:
                self._offer(await self._list(session))
            except SessionLost:
                self._renew(session)

    @asynccontextmanager
    async def _connected(self, stderr: "_Tail") -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:

            async def over(transport: Transport) -> Session:
                session = Session(self.name, transport, self._doubt.set)
                await stack.enter_async_context(session.client)
                return session

            self._status = 0
            if not (url := self._settings.url):
                errors = stack.enter_context(stderr.pipe())
                session = await over(stdio_client(_process(self._settings), errors))
            elif self._settings.type == "sse":
                session = await over(self._sse(url))
            else:
                try:
                    session = await over(self._streamable(url))
                except Exception:
                    if self._status not in _SIGNS_OF_SSE:
                        raise
                    session = await over(self._sse(url))
            yield session

    @asynccontextmanager
    async def _streamable(self, url: str) -> AsyncIterator[Any]:
        async with (
            self._http() as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=self._largest) as both,
        ):
            yield both

    def _sse(self, url: str) -> Transport:
        return sse_client(url, httpx_client_factory=self._http, max_sse_event_size=self._largest)

    def _http(self, *_: object, **__: object) -> httpx2.AsyncClient:
        """The SDK's own choices are ignored, as its timeouts would end a quiet connection."""
        hooks = {"response": [self._note_status, note_response]}
        headers = _revealed(self._settings.headers)
        return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's own error leaves the status out."""
        self._status = response.status_code
        if response.status_code in (401, 403):
            extra = {"server": self.name, "status": response.status_code}
            log.warning("an MCP server refused our credentials: check its headers", extra=extra)

    async def _list(self, session: Session) -> list[OfferedTool]:
        """The server's name is always in front, so that none depends on who else is up."""
        return [
            OfferedTool(
                ToolSpec(f"{self.name}__{tool.name}", tool.description or "", tool.input_schema),
                partial(self._call, tool.name),
                ToolOptions(self._tool_seconds),
            )
            for tool in await session.tools()
            if self._is_wanted(tool.name)
        ]

    def _is_wanted(self, tool: str) -> bool:
        names, included = (tool, f"{self.name}__{tool}"), self._settings.include_tools
        is_included = included is None or matches(names, included)
        return is_included and not matches(names, self._settings.exclude_tools)

    def _use(self, session: Session | None, tools: list[OfferedTool]) -> None:
        self._session = session
        self.instructions = (session and session.client.instructions) or ""
        self._offer(tools)
        self._renewed.set()

    def _renew(self, lost: Session) -> None:
        if self._session is lost:
            log.info("an MCP server has lost our session", extra={"server": self.name})
            self._session = None
            self._renewed.clear()
            self._doubt.set()

    def _offer(self, tools: list[OfferedTool]) -> None:
        if [tool.spec for tool in tools] != [tool.spec for tool in self.tools]:
            log.info("MCP tools changed", extra={"server": self.name, "tools": len(tools)})
            self.tools = tools
            self._on_change()

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """A call that was refused for its session has not run, so a new session gets it once."""
        for _ in range(2):
            await self._renewed.wait()
            if not (session := self._session):
                break
            try:
                result = await session.call(name, arguments)
            except SessionLost:
                self._renew(session)
                continue
            except BaseException:  # also the cancellation of a call that timed out
                self._doubt.set()
                raise
            if result.effect == "unknown":
                self._doubt.set()
            return result
        return ToolResult(NOT_RUN, is_error=True, effect="none")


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


def _process(settings: McpServerSettings) -> StdioServerParameters:
    """The SDK passes on only PATH, HOME and a few such variables, so none of our secrets."""
    line, folder = settings.command or "", Path(settings.cwd or "").expanduser()
    if not folder.is_dir():  # uvloop's own error would not say what is missing.
        raise NotADirectoryError(f"its cwd {folder} is no folder")
    is_one_word = shutil.which(line) or shutil.which(folder.absolute() / line)
    command, *args = [line] if is_one_word else shlex.split(line)
    return StdioServerParameters(
        command=command, args=[*args, *settings.args], env=_revealed(settings.env), cwd=folder
    )


def _revealed(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}
