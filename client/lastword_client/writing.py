"""A turn as the client hands it out, and what can be written to one or served as an answer."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, Protocol, get_args

from .offers import Links, joined, read_offers
from .streams import Stream, read_stream
from .streams.pieces import Piece, Reasoning, Text, ToolStatus, Unfinished
from .streams.source import Source
from .transport import Channel, FinalT, Transport
from .values import Approval, File, Offers, Refused, ToolState, UnreadableStream


class Writing(ABC):
    _file_type: type = File
    _offers = Offers()

    @abstractmethod
    async def _write(self, piece: Piece | File | Offers) -> None: ...

    async def _add(self, piece: Piece | File | Offers) -> None:
        """Writes what the caller gave piece by piece."""
        await self._write(piece)

    def _refusal(self, error: Exception) -> Exception:
        return error

    async def text(self, delta: str) -> None:
        """Adds Markdown to the answer."""
        await self._add(Text(self._checked(delta), from_model=False))

    async def reasoning(self, delta: str) -> None:
        """Adds reasoning, which a chat sees only if it has asked to."""
        await self._add(Reasoning(self._checked(delta)))

    async def tool(self, name: str, state: ToolState = "running", *, call: str = "") -> None:
        """Shows a tool's status. `call` tells apart several calls of one tool."""
        await self._add(self._tool_status(name, state, call))

    async def file(self, file: "AnyFile") -> None:
        """Adds a file, which reaches the chat after the text."""
        if not isinstance(file, self._file_type):
            package = "lastword_client" if self._file_type is File else "lastword"
            raise self._refusal(TypeError(f"give a file as {package}.File(name, data)"))
        await self._add(File(file.name, file.data, file.mime))

    async def add_offers(
        self, *, links: Links = (), suggestions: Sequence[str] = (), feedback: bool | None = None
    ) -> None:
        """Puts links, suggested replies or thumbs under the answer. It may be called again.

        If any is not valid, it raises and adds none, and the turn goes on.
        """
        with refusing(self._refusal):
            offers = read_offers(links, suggestions, feedback)
            self._offers = joined(self._offers, offers)
        await self._add(offers)

    async def stream(self, stream: Stream) -> None:
        """Adds all of a stream, which is closed if it is not read to its end, as after a stop."""
        async with reading(stream, self._refusal) as source:
            await self._copy(source)

    async def _copy(self, source: Source) -> None:
        await read_stream(source, self._write)

    def _tool_status(
        self, name: str, state: ToolState, call: str, detail: str = "", title: str = ""
    ) -> ToolStatus:
        if state not in get_args(ToolState):
            problem = f"a tool's state is running, done or failed, not {state!r:.40}"
            raise self._refusal(ValueError(problem))
        name, call, detail, title = map(self._checked, (name, call or name, detail, title))
        return ToolStatus(name, state, call, detail, title)

    def _checked(self, text: str) -> str:
        if not isinstance(text, str):
            raise self._refusal(TypeError(f"text must be a str, not {type(text).__name__}"))
        return text


class AnyFile(Protocol):
    """Either package's `File`."""

    @property
    def name(self) -> str: ...
    @property
    def data(self) -> bytes: ...
    @property
    def mime(self) -> str: ...


@contextmanager
def refusing(refusal: Callable[[Exception], Exception]) -> Iterator[None]:
    """Raises what the block refuses as the transport's own error."""
    try:
        yield
    except Refused as error:
        raise refusal(error) from None


@asynccontextmanager
async def reading(
    stream: Stream, refusal: Callable[[Exception], Exception]
) -> AsyncIterator[Source]:
    try:
        async with Source(stream) as source:
            yield source
    except UnreadableStream as error:
        raise refusal(error) from None


class AsyncTurn(Generic[FinalT]):
    """One answer in one chat."""

    def __init__(self, transport: Transport[FinalT, Any, Any, Any], turn: str, chat: str) -> None:
        self._transport, self.id, self.chat = transport, turn, chat

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} in {self.chat}>"

    async def delivered(self, timeout: float | None = None) -> FinalT:
        """Waits until the chat holds the whole turn, and returns its text and status.

        Raises `DeadLetter` if it never will. After a `TimeoutError`, delivery goes on.
        """
        try:
            async with asyncio.timeout(timeout):
                return await self._transport.delivered(self.id)
        except TimeoutError:
            raise TimeoutError(f"turn {self.id} has no ack after {timeout:g} s") from None

    async def stop(self) -> bool:
        """Stops the turn as its user could, or cancels a scheduled one. False if it had ended."""
        return bool((await self._transport.call("stop_turn", turn=self.id))["stopped"])


class AsyncTurnWriter(AsyncTurn[FinalT], Writing):
    """A turn that this process writes. Most text is sent in the background."""

    def __init__(
        self, transport: Transport[FinalT, Any, Any, Any], channel: Channel, chat: str
    ) -> None:
        super().__init__(transport, channel.id, chat)
        self._channel, self._file_type = channel, transport.file_type
        self.approvals: list[Approval] = []
        """What an agent's stream paused for."""

    @property
    def repeated(self) -> bool:
        """Whether the key was used before. This is then the earlier turn, and writes do nothing."""
        return self._channel.repeated

    @property
    def stopped(self) -> bool:
        """Whether the user pressed stop. The turn has then ended, and writes do nothing."""
        return self._channel.stopped

    async def wait_for_stop(self) -> bool:
        """Waits until the turn ends, and tells whether a stop ended it."""
        await self._channel.wait_for_end()
        return self.stopped

    async def segment(self) -> None:
        """Ends the message, so that later text starts a new one."""
        await self._channel.write("segment")
        await self._channel.catch_up()

    async def reset(self) -> None:
        """Withdraws the text and reasoning since the last segment, as before a retry."""
        await self._channel.write("reset")
        await self._channel.catch_up()

    async def delivered(self, timeout: float | None = None) -> FinalT:
        if timeout is None and self._channel.is_held_by_caller():
            problem = "the turn ends with its `with` block: wait for it after that"
            raise self._refusal(RuntimeError(problem))
        return await super().delivered(timeout)

    async def _write(self, piece: Piece | File | Offers) -> None:
        channel = self._channel
        match piece:
            case Approval():
                self.approvals.append(piece)
                channel.status, channel.needs_approval = "truncated", True
            case Unfinished(status):
                channel.status, channel.needs_approval = status, False
            case _:
                await channel.write(piece)

    async def _add(self, piece: Piece | File | Offers) -> None:
        await self._write(piece)
        await self._channel.catch_up()

    async def _copy(self, source: Source) -> None:
        self._channel.check_open()
        if not self.repeated:
            await self._channel.until_ended(read_stream(source, self._write))

    def _refusal(self, error: Exception) -> Exception:
        return self._transport.refusal(error)
