"""Writes what the stream readers of `lastword_client` find to a turn in Redis."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import assert_never

from lastword_client.streams import Source, Stream, read_stream
from lastword_client.streams.pieces import PAUSED, Piece, Reasoning, Text, ToolStatus, Unfinished
from lastword_client.values import Approval, UnreadableStream
from lastword_producer.writing.program_turn import ProgramEnding, ProgramTurn
from lastword_shared.errors import InvalidInput
from lastword_shared.model.events import Tool

_ENDED_EARLY = "its stream ended without a whole answer"


@asynccontextmanager
async def open_source(stream: Stream) -> AsyncIterator[Source]:
    try:
        async with Source(stream) as source:
            yield source
    except UnreadableStream as error:
        raise InvalidInput(str(error)) from None


async def copy_stream(source: Source, turn: ProgramTurn) -> None:
    ending = ProgramEnding("done")

    async def take(piece: Piece) -> None:
        nonlocal ending
        match piece:
            case Text(delta, from_model):
                (turn.raw_text if from_model else turn.text)(delta)
            case Reasoning(delta):
                turn.reasoning(delta)
            case ToolStatus(name, state, call):
                turn.tool(Tool(call or name, name, state))
            case Approval():
                ending = ProgramEnding("truncated", PAUSED)
            case Unfinished(status):
                ending = ProgramEnding(status, cause=_ENDED_EARLY if status == "failed" else "")
            case _:
                assert_never(piece)

    await read_stream(source, take)
    turn.end(ending)
