"""The one set of stream readers, which `lastword.connect()` uses too."""

import asyncio
from collections.abc import Awaitable, Callable

from . import frameworks, models
from .pieces import Piece, Reader, Reasoning, Text, Unfinished
from .source import END, Source, Stream

__all__ = ["Source", "Stream", "read_stream"]

_CUT_SHORT = ("LengthFinishReasonError", "ContentFilterFinishReasonError")
"""openai's `.stream()` raises these in place of the last chunk, if it has something to parse."""


async def read_stream(source: Source, take: Callable[[Piece], Awaitable[None]]) -> None:
    item = await source.next()
    reader = _reader_for(source.stream if item is END else item)
    try:
        while item is not END:
            for piece in reader.read(item):
                if not isinstance(piece, Text | Reasoning) or piece.delta:
                    await take(piece)
            await asyncio.sleep(0)  # a stream that never waits must not starve other tasks
            item = await source.next()
    except Exception as error:
        if type(error).__name__ not in _CUT_SHORT:
            raise
        return await take(Unfinished("truncated"))
    for piece in reader.finish():
        await take(piece)


def _reader_for(item: object) -> Reader:
    module = type(item).__module__
    match module.partition(".")[0]:
        case "anthropic":
            return models.AnthropicMessages()
        case "openai" | "litellm":
            is_response = "responses" in module or hasattr(item, "response")
            return models.Responses() if is_response else models.ChatCompletions()
        case "pydantic_ai":
            return frameworks.PydanticAi()
        case "agents":
            return frameworks.OpenAiAgents()
        case _ if isinstance(item, tuple | dict) or frameworks.is_message(item):
            return frameworks.LangGraph()
    return Reader()
