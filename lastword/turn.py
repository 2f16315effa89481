"""A turn, as the public API hands it out."""

import asyncio
from typing import get_args

from lastword_producer.writing.program_turn import ProgramTurn
from lastword_producer.writing.programs import Programs
from lastword_shared.errors import InvalidInput, LastwordError
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final, Tool, ToolState
from lastword_shared.model.messages import File
from lastword_shared.store.turns.follow import Followers


class DeadLetter(LastwordError):
    """Delivery gave the turn up. It keeps its text, and can be replayed."""

    def __init__(self, turn: str, reason: str) -> None:
        super().__init__(turn, reason)
        self.turn, self.reason = turn, reason

    def __str__(self) -> str:
        return f"turn {self.turn} was not delivered, and is in the dead letters: {self.reason}"


class Turn:
    """One answer in one chat."""

    def __init__(self, turn: str, chat: str, programs: Programs, followers: Followers) -> None:
        self.id, self.chat = turn, chat
        self._programs, self._followers = programs, followers

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} in {self.chat}>"

    async def delivered(self, timeout: float | None = None) -> Final:
        """Waits until the chat holds the whole turn, and returns its text and status.

        Raises `DeadLetter` if it never will. After a `TimeoutError`, delivery goes on.
        """
        try:
            async with asyncio.timeout(timeout):
                await self._followers.settled(self.id)
        except TimeoutError:
            raise TimeoutError(f"turn {self.id} has no ack after {timeout:g} s") from None
        record = await self._programs.get(self.id)
        if record.state == "dead":
            raise DeadLetter(self.id, record.reason)
        return record.final or Final()

    async def stop(self) -> bool:
        """Stops the turn as its user could, or cancels a scheduled one. False if it had ended."""
        return await self._programs.stop(Address.parse(self.chat), self.id)


class TurnWriter(Turn):
    """A turn that this process writes. `file` waits for Redis, and so do first words and markers,
    for at most half a second.

    Each write lets other tasks run, so that a loop of writes cannot starve the turn's lease.
    """

    def __init__(
        self, turn: ProgramTurn, chat: str, programs: Programs, followers: Followers
    ) -> None:
        super().__init__(turn.id, chat, programs, followers)
        self._turn = turn

    @property
    def repeated(self) -> bool:
        """Whether the key was used before. This is then the earlier turn, and writes do nothing."""
        return self._turn.repeated

    @property
    def stopped(self) -> bool:
        """Whether the user pressed stop. The turn has then ended, and writes do nothing."""
        return self._turn.stopped

    async def wait_for_stop(self) -> bool:
        """Waits until the turn ends, and tells whether a stop ended it."""
        await self._turn.ended.wait()
        return self.stopped

    async def text(self, delta: str) -> None:
        """Adds Markdown to the answer."""
        self._turn.text(checked_text(delta))
        await self._programs.catch_up(self._turn)

    async def reasoning(self, delta: str) -> None:
        """Adds reasoning, which a chat sees only if it has asked to."""
        self._turn.reasoning(checked_text(delta))
        await self._programs.catch_up(self._turn)

    async def segment(self) -> None:
        """Ends the message, so that later text starts a new one."""
        self._turn.segment()
        await self._programs.catch_up(self._turn)

    async def reset(self) -> None:
        """Withdraws the text and reasoning since the last segment, as before a retry."""
        self._turn.reset()
        await self._programs.catch_up(self._turn)

    async def tool(self, name: str, state: ToolState = "running", *, call: str = "") -> None:
        """Shows a tool's status. `call` tells apart several calls of one tool."""
        if state not in get_args(ToolState):
            raise InvalidInput(f"a tool's state is running, done or failed, not {state!r:.40}")
        self._turn.tool(Tool(checked_text(call or name), checked_text(name), state))
        await self._programs.catch_up(self._turn)

    async def file(self, file: File) -> None:
        """Adds a file, which reaches the chat after the text."""
        if not isinstance(file, File):
            raise InvalidInput("give a file as lastword.File(name, data)")
        await self._turn.file(file)

    async def delivered(self, timeout: float | None = None) -> Final:
        if timeout is None and asyncio.current_task() is self._turn.task and not self._turn.ending:
            raise InvalidInput("the turn ends with its `async with` block: wait for it after that")
        return await super().delivered(timeout)


def checked_text(text: str) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"text must be a str, not {type(text).__name__}")
    return text
