"""Writes a stream's items to a turn: strings as they are, and an SDK's events by their meaning.

An SDK's event is turned back into the frame that it came from, so the parsers that read the
built-in agent's providers read it too. Neither SDK is imported.
"""

import asyncio
import json
import logging
from contextlib import suppress

from pydantic import BaseModel

from lastword.streams import END, Source
from lastword_producer.outside import Ending, OutsideTurn
from lastword_producer.providers import anthropic_messages, openai_chat, openai_responses
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.parser import Parser
from lastword_producer.providers.tags import TagFilter
from lastword_shared.errors import InvalidInput, LastwordError
from lastword_shared.settings.providers import ProviderSettings

log = logging.getLogger(__name__)

_SDKS = ("openai", "anthropic")
_CUT_SHORT = ("LengthFinishReasonError", "ContentFilterFinishReasonError")
"""What openai's `.stream()` raises in place of the last chunk, if it has something to parse."""


async def pour(source: Source, turn: OutsideTurn) -> None:
    item = await source.next()
    if _sdk_of(source.stream if item is END else item):
        return await _pour_events(item, source, turn)
    while item is not END:
        if not isinstance(item, str | None):  # an SDK's `delta.content` is often None
            raise _unreadable(item)
        turn.text(item or "")
        await asyncio.sleep(0)  # a stream that never waits must not starve the turn's lease
        item = await source.next()


async def _pour_events(item: object, source: Source, turn: OutsideTurn) -> None:
    output = TagFilter(turn)
    parser = _parser_for(item)(output)
    try:
        while item is not END:
            parser.feed(_frame(item))
            await asyncio.sleep(0)
            item = await source.next()
        if parser.finish(ProviderSettings(api="openai-chat", model="any")).truncated:
            turn.end(Ending("truncated"))
    except Exception as error:
        if not parser.ended:
            with suppress(LastwordError):
                output.finish(truncated=True)  # what was held back in case it became a tag
        kind = error.kind if isinstance(error, Failure) else None
        if kind in (Kind.CUT_OFF, Kind.DECLINED) or type(error).__name__ in _CUT_SHORT:
            turn.end(Ending("truncated"))
        elif kind:
            log.warning("the stream of turn %s failed: %s", turn.id, kind.value)
            turn.end(Ending("failed", cause=f"the SDK's stream failed: {kind.value}"))
        else:
            raise


def _sdk_of(thing: object) -> str | None:
    package = type(thing).__module__.partition(".")[0]
    return package if package in _SDKS else None


def _parser_for(event: object) -> type[Parser]:
    if _sdk_of(event) == "anthropic":
        return anthropic_messages.DIALECT.parser
    if "responses" in type(event).__module__:
        return openai_responses.DIALECT.parser
    return openai_chat.DIALECT.parser


def _frame(event: object) -> bytes:
    event = getattr(event, "chunk", event)  # as the chat helper wraps it
    if not isinstance(event, BaseModel):
        raise _unreadable(event)
    # The helpers add all the text so far to each delta.
    fields = event.model_dump(exclude={"snapshot", "parsed"}, exclude_unset=True, warnings=False)
    if isinstance(choices := fields.get("choices"), list):  # with n > 1, the first is the answer
        fields["choices"] = [c for c in choices if isinstance(c, dict) and not c.get("index")]
    return f"data: {json.dumps(fields, default=str)}\n\n".encode()


def _unreadable(item: object) -> InvalidInput:
    return InvalidInput(
        f"the stream gave a {type(item).__name__}: it must give only strings, or only the "
        "events of the openai or anthropic SDK"
    )
