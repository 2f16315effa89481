"""What the client needs of a way to lastword. There are three: HTTP, Redis, and the test double."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from .offers import Mention
from .streams.pieces import Reasoning, Text, ToolStatus
from .values import File, Json, Offers, Status

FinalT = TypeVar("FinalT")
EventT = TypeVar("EventT")
PromptT = TypeVar("PromptT")
DecisionT = TypeVar("DecisionT")
Marker = Literal["segment", "reset"]
Written = Text | Reasoning | ToolStatus | File | Offers | Marker

RECURS = "turn {} recurs, and each firing is a turn of its own: follow the chat to see those"


@dataclass(frozen=True, slots=True)
class Sending:
    """What a caller says about a turn that it writes."""

    chat: str
    key: str | None
    timing: Mapping[str, str]
    """Those of `at`, `cron`, `time_zone` and `owner` that were given. With any, it is scheduled."""
    resume: bool
    remember: bool
    author: str | None = None
    mentions: tuple[Mention, ...] = ()


class Channel(ABC):
    """One open turn, as a transport carries it."""

    id: str
    repeated: bool = False
    stopped: bool = False
    status: Status = "done"
    needs_approval = False
    """The turn ends with these two, unless something else has ended it."""

    @abstractmethod
    async def write(self, piece: Written) -> None:
        """Does nothing after a stop or for a repeated key, and raises after any other end."""

    @abstractmethod
    async def wait_for_end(self) -> None: ...

    async def until_ended(self, work: Awaitable[None]) -> None:
        """Does the work, and cancels it if the turn ends first."""
        working, ending = asyncio.ensure_future(work), asyncio.create_task(self.wait_for_end())
        try:
            await asyncio.wait([working, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            ending.cancel()
            await asyncio.wait([working, ending])
        if not working.cancelled():
            working.result()

    async def catch_up(self) -> None:
        """Lets other tasks run, so that a loop of writes cannot starve the turn."""
        await asyncio.sleep(0)

    @abstractmethod
    def check_open(self) -> None: ...

    @abstractmethod
    def is_held_by_caller(self) -> bool:
        """Whether the caller is inside the turn's block, and so would wait for itself."""


class Transport(ABC, Generic[FinalT, EventT, PromptT, DecisionT]):
    """A way to lastword, with its own types for a final, an event, a prompt and a decision."""

    file_type: type = File

    @abstractmethod
    async def call(self, operation: str, /, **arguments: Any) -> Json:
        """Runs one of the server's operations. All of them are safe to repeat."""

    @abstractmethod
    def open(self, sending: Sending) -> AbstractAsyncContextManager[Channel]:
        """Opens a turn, which ends with the block, as interrupted if that raises."""

    @abstractmethod
    async def delivered(self, turn: str) -> FinalT:
        """Waits for the turn's ack. It raises for a dead letter, and for a turn that recurs."""

    @abstractmethod
    def follow(self, chat: str, after: str | None) -> AsyncGenerator[EventT, None]: ...

    @abstractmethod
    def read_prompt(self, fields: Json) -> PromptT: ...

    @abstractmethod
    def read_decision(self, fields: Json) -> DecisionT: ...

    def refusal(self, error: Exception) -> Exception:
        """The error to raise for a caller's mistake, which `error` describes."""
        return error

    async def close(self) -> None:
        """Ends its connections."""
