"""One session with an MCP server: the calls made in it, and what a call's failure means."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import anyio
import httpx2
import mcp_types as mcp
from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.client import Transport
from mcp.shared.message import SessionMessage

from .base import MAX_TOOLS, ToolResult
from .context import RUNNING_CALL, RunningCall
from .mcp_results import InputWanted, mend, result_of

log = logging.getLogger(__name__)

SETTLE_SECONDS = 2.0
NO_INPUT = (
    "The tool stopped to ask for input, which this bot cannot pass to it, so the call did not "
    "finish. If its arguments can hold that input, ask the person and call it again. Otherwise "
    "tell them that it cannot be done from this chat."
)
_ASKING_METHODS = ("elicitation/create", "sampling/createMessage")
_ASKING_ERRORS = (mcp.URL_ELICITATION_REQUIRED, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY)


class SessionLost(Exception):
    """The server no longer knows the session, and so did not act on the request."""


@dataclass(eq=False, slots=True)
class _Exchange:
    """What the SDK's result or error leaves out about one request."""

    status: int = 0
    named_a_session: bool = False
    was_asked: bool = False
    """Whether the server asked us for input meanwhile."""

    def refusal(self, error: MCPError) -> tuple[int, int, str] | None:
        """What marks this refusal, if it may be for a lost session.

        The protocol wants a 404, but servers also answer 400, 401 or 410, or an error in a 200.
        """
        if self.named_a_session and 400 <= self.status < 500:
            return self.status, error.code, ""
        if self.named_a_session and self.status == 200 and "session" in error.message.lower():
            return self.status, error.code, error.message
        return None


_EXCHANGE: ContextVar[_Exchange | None] = ContextVar("mcp_exchange", default=None)


async def note_response(response: httpx2.Response) -> None:
    """A hook for the HTTP client. The SDK posts a request in the context of whoever made it."""
    exchange = _EXCHANGE.get()
    if exchange and not (exchange.status or response.is_redirect):
        exchange.status = response.status_code
        exchange.named_a_session = "mcp-session-id" in response.request.headers


class Session:
    def __init__(self, server: str, transport: Transport, on_end: Callable[[], None]) -> None:
        """`on_end` is called when the server hangs up."""
        self._server = server
        self._on_end = on_end
        self._running: set[_Exchange] = set()
        # A result that misses its schema still tells of a call that had its effect.
        self.client = Client(
            self._overheard(transport), cache=None, validate_tool_results=False, middleware=[mend]
        )

    async def tools(self) -> list[mcp.Tool]:
        """Raises SessionLost, as `call` does."""
        with self._exchange() as exchange:
            try:
                page = await self.client.list_tools()
            except MCPError as error:
                if exchange.refusal(error):
                    raise SessionLost(f"HTTP {exchange.status}: {error}") from None
                raise
        listed = list(page.tools)
        while page.next_cursor and len(listed) <= MAX_TOOLS:
            page = await self.client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        return listed

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """Raises SessionLost only for a call that has not run, and MCPError for a server's own."""
        with self._exchange() as exchange:
            try:
                result = await self._send(name, arguments)
            except InputWanted as wanted:
                return _without_input(str(wanted))
            except (ConnectionClosedError, RequestTimeoutError) as error:
                return self._broke_off(error)
            except MCPError as error:
                if exchange.was_asked or error.code in _ASKING_ERRORS:
                    return _without_input(error.message)
                if exchange.status >= 500:
                    return self._broke_off(error)
                if (refusal := exchange.refusal(error)) and refusal == await self._probe():
                    raise SessionLost from None
                raise
            except Exception as error:
                return self._broke_off(error)
        if result.is_error and exchange.was_asked:
            return _without_input(result.text)
        return result

    async def settle(self) -> None:
        """Gives the requests that are on their way a moment to get their own refusals."""
        with anyio.move_on_after(SETTLE_SECONDS):
            while self._running:  # noqa: ASYNC110
                await anyio.sleep(0.01)

    async def _send(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        call = RUNNING_CALL.get() or RunningCall("")
        about = {k: v for k, v in asdict(call.question).items() if v} if call.question else {}
        meta: Any = {"lastword": about | {"call": call.id}} if about else None
        result = await self.client.call_tool(
            name, arguments, progress_callback=partial(_note_progress, call), meta=meta
        )
        return result_of(name, result)

    async def _probe(self) -> tuple[int, int, str] | None:
        """How the server refuses a harmless request. If it refused a call in just that way, the
        fault was with the session, and not with a tool that ran."""
        with self._exchange() as exchange:
            try:
                await self.client.list_tools()
            except MCPError as error:
                return exchange.refusal(error)
        return None

    def _broke_off(self, error: Exception) -> ToolResult:
        log.warning("a call to an MCP server broke off", extra={"server": self._server})
        text = f"The call broke off, and may still have had an effect. {cause_of(error)}"
        return ToolResult(text, is_error=True, effect="unknown")

    @contextmanager
    def _exchange(self) -> Iterator[_Exchange]:
        self._running.add(exchange := _Exchange())
        token = _EXCHANGE.set(exchange)
        try:
            yield exchange
        finally:
            _EXCHANGE.reset(token)
            self._running.remove(exchange)

    @asynccontextmanager
    async def _overheard(self, transport: Transport) -> AsyncIterator[Any]:
        """The transport, with an ear for its end and for a server's questions.

        The SDK tells of a question only to a client that has promised to answer such.
        """
        passed, received = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def relay(incoming: AsyncIterator[SessionMessage | Exception]) -> None:
            with passed, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in incoming:
                    if isinstance(item, SessionMessage):
                        self._note_question(item.message)
                    await passed.send(item)
                self._on_end()

        with passed, received:
            async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, incoming)
                yield received, outgoing
                tasks.cancel_scope.cancel()

    def _note_question(self, message: mcp.JSONRPCMessage) -> None:
        """A question does not say which call it is for. So its words are passed to none, since
        the calls may be those of different people."""
        if isinstance(message, mcp.JSONRPCRequest) and message.method in _ASKING_METHODS:
            for exchange in self._running:
                exchange.was_asked = True


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _without_input(said: str) -> ToolResult:
    return ToolResult(f"{NO_INPUT}\nIt said: {said}" if said else NO_INPUT, is_error=True)


async def _note_progress(
    call: RunningCall, progress: float, total: float | None, message: str | None
) -> None:
    count = f"{progress:,.10g} of {total:,.10g}" if total else f"{progress:,.10g}"
    call.progress = f"{message} ({count})" if message and total else message or count
