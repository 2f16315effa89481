"""A turn, as the asynchronous client hands it out."""

import asyncio
import base64
from typing import assert_never

from lastword_client.server import Server
from lastword_client.streams import Source, Stream, read_stream
from lastword_client.streams.pieces import PAUSED, Piece, Reasoning, Text, ToolStatus, Unfinished
from lastword_client.upload import Upload
from lastword_client.values import Approval, DeadLetter, File, Final, Json, Refused
from lastword_client.writing import Writing

_GOODBYE_SECONDS = 4


class AsyncTurn:
    """One answer in one chat."""

    def __init__(self, server: Server, turn: str, chat: str) -> None:
        self._server, self.id, self.chat = server, turn, chat

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} in {self.chat}>"

    async def delivered(self, timeout: float | None = None) -> Final:
        """Waits until the chat holds the whole turn, and returns its text and status.

        Raises `DeadLetter` if it never will. After a `TimeoutError`, delivery goes on.
        """
        try:
            async with asyncio.timeout(timeout):
                turn = await self._settled()
        except TimeoutError:
            raise TimeoutError(f"turn {self.id} has no ack after {timeout:g} s") from None
        if turn["state"] == "dead":
            raise DeadLetter(self.id, turn["reason"])
        return Final(turn["status"], turn["text"], turn.get("answered_in") or "")

    async def stop(self) -> bool:
        """Stops the turn as its user could, or cancels a scheduled one. False if it had ended."""
        return bool((await self._server.call("POST", f"/turns/{self.id}/stop"))["stopped"])

    async def _settled(self) -> Json:
        pause = 0.02
        while True:
            turn = await self._server.call("GET", f"/turns/{self.id}")
            if turn["state"] in ("delivered", "dead"):
                return turn
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 1)


class AsyncTurnWriter(AsyncTurn, Writing):
    """A turn that this process writes. No write waits for the server."""

    def __init__(self, server: Server, turn: str, chat: str, upload: Upload | None) -> None:
        super().__init__(server, turn, chat)
        self._upload = upload
        self._final: Json = {}
        self._is_open = True
        self.approvals: list[Approval] = []
        """What an agent's stream paused for."""

    @property
    def repeated(self) -> bool:
        """Whether the key was used before. This is then the earlier turn, and writes do nothing."""
        return self._upload is None or bool(self._reply.get("repeated"))

    @property
    def stopped(self) -> bool:
        """Whether the user pressed stop. The turn has then ended, and writes do nothing."""
        return self._reply.get("status") == "stopped"

    async def stream(self, stream: Stream) -> None:
        """Adds a stream, which is closed as soon as nobody would read the rest, as after a stop."""
        async with Source(stream) as source:
            self._check_open()
            await self._copy(source)

    async def segment(self) -> None:
        """Ends the message, so that later text starts a new one."""
        await self._add({"type": "segment"})

    async def reset(self) -> None:
        """Withdraws the text and reasoning since the last segment, as before a retry."""
        await self._add({"type": "reset"})

    async def delivered(self, timeout: float | None = None) -> Final:
        if self._is_open and timeout is None:
            raise RuntimeError("the turn ends with its `with` block: wait for it after that")
        return await super().delivered(timeout)

    @property
    def _reply(self) -> Json:
        reply = self._upload and self._upload.reply
        if reply and reply.done() and not (reply.cancelled() or reply.exception()):
            return reply.result()
        return {}

    async def _write(self, piece: Piece | File) -> None:
        match piece:
            case Text(delta, from_model):
                await self._add({"type": "delta", "text": delta, "raw": from_model})
            case Reasoning(delta):
                await self._add({"type": "reasoning", "text": delta})
            case ToolStatus(name, state, call):
                await self._add({"type": "tool", "name": name, "state": state, "call": call})
            case File(name, data, mime):
                text = base64.b64encode(data).decode()
                await self._add({"type": "media", "name": name, "mime": mime, "data": text})
            case Approval():
                self.approvals.append(piece)
                self._final = {"status": "truncated", "notice": PAUSED}
            case Unfinished(status):
                self._final = {"status": status}
            case _:
                assert_never(piece)

    def _check_open(self) -> None:
        if not self._is_open:
            raise Refused("fenced", f"turn {self.id} has ended", self.id)

    async def _add(self, line: Json) -> None:
        self._check_open()
        if self._upload and self._upload.reply.done():
            self._upload.reply.result()
        elif self._upload:
            self._upload.add(line)
        await asyncio.sleep(0)  # a loop of writes must not starve the upload

    async def _copy(self, source: Source) -> None:
        """Reads a stream until it ends, or until the turn does."""
        if not self._upload:
            return
        reading = asyncio.create_task(read_stream(source, self._write))
        try:
            await asyncio.wait([reading, self._upload.reply], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reading.cancel()
            await asyncio.wait([reading])
        if not reading.cancelled():
            reading.result()

    async def _finish(self) -> None:
        """The client calls this at the end of the turn's block."""
        self._is_open = False
        if upload := self._upload:
            upload.add({"type": "final", "final": self._final})
            upload.close()
            await upload.reply

    async def _break_off(self) -> None:
        """The client calls this when the block raises. What was written is still sent."""
        self._is_open = False
        if upload := self._upload:
            upload.abandon()
            try:
                await asyncio.wait([upload.reply], timeout=_GOODBYE_SECONDS)
            finally:
                upload.reply.cancel()
                await asyncio.gather(upload.reply, return_exceptions=True)
