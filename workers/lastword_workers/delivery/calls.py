"""Makes the one call that a step asks for, under a deadline."""

import asyncio
from dataclasses import replace

from lastword_shared.protocol.messages import File
from lastword_shared.seam.adapter import CALL_SECONDS, Adapter, Outcome, Unknown, Unsupported
from lastword_workers.delivery.plan import Act
from lastword_workers.delivery.turn import OwnedTurn

TYPING_SECONDS = 1
"""The first words wait behind the typing indicator, so it gets little time."""
FILE_SECONDS = 120


async def perform(adapter: Adapter, turn: OwnedTurn, act: Act, file: File | None) -> Outcome:
    usual = turn.rules.can.call_seconds or CALL_SECONDS
    seconds = TYPING_SECONDS if act.intent.call == "typing" else usual
    try:
        async with asyncio.timeout(FILE_SECONDS if act.media else seconds):
            return await _call(adapter, turn, act, file)
    except TimeoutError:
        return Unknown("the platform did not answer in time")


async def _call(adapter: Adapter, turn: OwnedTurn, act: Act, file: File | None) -> Outcome:
    chat, intent = turn.address, act.intent
    match intent.call:
        case "send" if act.media:
            if file is None:
                return Unsupported("the file has expired")
            if not intent.formatted:
                file = replace(file, mime="application/octet-stream")
            return await adapter.send_file(chat, file, turn.origin(intent))
        case "send":
            return await adapter.send(chat, act.body, turn.origin(intent))
        case "edit":
            return await adapter.edit(chat, intent.message_id or "", act.body)
        case "delete":
            return await adapter.delete(chat, intent.message_id or "")
        case "find":
            return await adapter.find(chat, turn.origin(intent))
        case "draft":
            return await adapter.draft(chat, act.body, turn.id)
        case "typing":
            return await adapter.typing(chat)
