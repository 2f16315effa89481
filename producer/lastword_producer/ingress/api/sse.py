"""A chat's events as server-sent events."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import assert_never

import orjson

from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import (
    Decided,
    Event,
    Finished,
    MediaAdded,
    Postponed,
    ReasoningAdded,
    SegmentClosed,
    SegmentReset,
    Started,
    TextAdded,
    ToolChanged,
    Unrecognised,
)
from lastword_shared.store.follow import Followers, Position

KEEP_ALIVE_SECONDS = 10
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # or nginx holds the events back
}
_KEEP_ALIVE = b": keep-alive\n\n"


async def relay(
    followers: Followers, chat: Address, after: Position, send: Callable[[bytes], Awaitable[None]]
) -> None:
    """Runs until a write finds that the client has left."""
    await send(_KEEP_ALIVE)
    while True:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                events, after = await followers.read(chat, after)
        except TimeoutError:
            events = []
        await send(b"".join(map(_frame, events)) or _KEEP_ALIVE)


def _frame(event: Event) -> bytes:
    fields: dict[str, object] = {
        name: getattr(event, name) for name in ("v", "turn", "attempt", "seq", "type")
    }
    match event:
        case TextAdded() | ReasoningAdded() | Postponed() | Unrecognised():
            fields |= {"text": event.text} if event.text else {}
        case ToolChanged():
            fields |= asdict(event.tool) | ({"progress": event.progress} if event.progress else {})
        case MediaAdded():
            fields |= asdict(event.media)
        case Finished():
            fields["final"] = event.final.as_json()
        case Decided():
            fields |= {"prompt": event.prompt, "decision": event.decision}
        case SegmentReset():
            fields |= {} if event.keep is None else {"keep": event.keep}
        case Started() | SegmentClosed():
            pass
        case _:
            assert_never(event)
    if event.first:
        fields["first"] = True
    name = event.type if event.type.isidentifier() else "message"
    return f"id: {event.id}\nevent: {name}\ndata: ".encode() + orjson.dumps(fields) + b"\n\n"
