"""Writes an answer's pages into Redis, from where any ingress shows them to a browser."""

from collections.abc import Awaitable, Callable, Sequence

from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    Budget,
    Capabilities,
    Done,
    Gone,
    Origin,
    Outcome,
    Permanent,
    Unknown,
)
from lastword_shared.store.hosted.chats import HostedChats
from lastword_shared.text.body import Body
from . import WebSettings
from .entries import LAYOUT, answer_entry, file_entry

_CAPABILITIES = Capabilities(
    layouts=(LAYOUT,),
    edits=True,
    files=True,
    buttons=True,
    dedupe="key",
    cursor=False,
    edit_interval=0.04,  # It is below a producer's tick, so no word waits for both.
)


class WebAdapter(Adapter):
    def __init__(self, account: WebSettings, chats: HostedChats) -> None:
        self._chats = chats

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        return [Budget(f"chat:{chat.chat}", per_second=25, burst=25, reserve=2)]

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        return await self._add(chat, origin, answer_entry(body))

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        return await self._add(chat, origin, file_entry(file), file.data)

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        return await _change(lambda: self._chats.replace(chat, message_id, answer_entry(body)))

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        return await _change(lambda: self._chats.remove(chat, message_id))

    async def check(self) -> Outcome:
        """There are no credentials that could be wrong, so this needs no store."""
        return Done()

    async def _add(
        self, chat: Address, origin: Origin, content: str, file: bytes | None = None
    ) -> Outcome:
        if chat.thread:
            return Permanent("a web chat has no threads")
        try:
            await self._chats.add(chat, origin.key, content, file, turn=origin.turn)
        except Unavailable:
            return Unknown("Redis is unavailable")
        return Done(origin.key)


async def _change(write: Callable[[], Awaitable[bool]]) -> Outcome:
    try:
        return Done() if await write() else Gone()
    except Unavailable:
        return Unknown("Redis is unavailable")
