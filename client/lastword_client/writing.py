"""What can be written to a turn, whether it is uploaded or served as an agent's answer."""

from abc import ABC, abstractmethod
from typing import get_args

from lastword_client.streams import Source, Stream, read_stream
from lastword_client.streams.pieces import Piece, Reasoning, Text, ToolStatus
from lastword_client.values import File, ToolState


class Writing(ABC):
    @abstractmethod
    async def _write(self, piece: Piece | File) -> None: ...

    async def text(self, delta: str) -> None:
        """Adds Markdown to the answer."""
        await self._write(Text(_checked(delta), from_model=False))

    async def reasoning(self, delta: str) -> None:
        """Adds reasoning, which a chat sees only if it has asked to."""
        await self._write(Reasoning(_checked(delta)))

    async def tool(self, name: str, state: ToolState = "running", *, call: str = "") -> None:
        """Shows a tool's status. `call` tells apart several calls of one tool."""
        if state not in get_args(ToolState):
            raise ValueError(f"a tool's state is running, done or failed, not {state!r:.40}")
        await self._write(ToolStatus(_checked(name), state, _checked(call or name)))

    async def file(self, file: File) -> None:
        """Adds a file, which reaches the chat after the text."""
        if not isinstance(file, File):
            raise TypeError("give a file as lastword_client.File(name, data)")
        await self._write(file)

    async def stream(self, stream: Stream) -> None:
        """Adds all of a stream, which is closed if it is not read to its end."""
        async with Source(stream) as source:
            await read_stream(source, self._write)


def _checked(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    return text
