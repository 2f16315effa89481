"""Makes a conversation acceptable to a provider, whichever providers wrote it."""

import base64
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from lastword_producer.providers.base import ModelRequest
from lastword_producer.providers.loose import arguments_object
from lastword_shared.protocol.messages import File, Message, ToolCall

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_NO_IMAGE = "[The user attached an image that you cannot see.]"
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def tidy(request: ModelRequest, provider: str) -> ModelRequest:
    """Start with the user, leave no message blank, and never let one side speak twice running."""
    messages: list[Message] = []
    for message in _with_portable_calls(request, provider):
        if message.role == "user":
            message = _keep_images(message, _IMAGE_TYPES)
        if not (message.text.strip() or message.calls or message.files):
            if message.role == "assistant":
                continue
            message = replace(message, text="(empty)")
        if messages and message.role == messages[-1].role != "tool" and not message.native:
            earlier = messages.pop()
            message = replace(
                message,
                text=_paragraphs(earlier.text, message.text),
                files=earlier.files + message.files,
            )
        messages.append(message)
    if not messages or messages[0].role != "user":
        messages.insert(0, Message("user", "(start of the conversation)"))
    return replace(request, messages=messages, earlier=())


def without_images(request: ModelRequest) -> ModelRequest:
    return replace(request, messages=[_keep_images(message, ()) for message in request.messages])


def without_native(request: ModelRequest) -> ModelRequest:
    return replace(request, messages=[replace(each, native=None) for each in request.messages])


def base64_of(image: File) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: File) -> str:
    return f"data:{image.mime};base64,{base64_of(image)}"


def _keep_images(message: Message, types: tuple[str, ...]) -> Message:
    if not message.files:
        return message
    kept = tuple(image for image in message.files if image.mime in types)
    notes = [_NO_IMAGE] * (len(message.files) - len(kept))
    return replace(message, text=_paragraphs(message.text, *notes), files=kept)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _with_portable_calls(request: ModelRequest, provider: str) -> Iterator[Message]:
    """Hide other providers' native data, and replace those of their ids that an API may refuse."""
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    for message in chain(*request.earlier, request.messages):
        if message.native and message.native.provider != provider:
            message = replace(message, native=None)
        if message.calls:
            for call in message.calls:
                renamed[call.id] = call.id if message.native else _portable_id(call.id, taken)
                taken.add(renamed[call.id])
            calls = tuple(_well_formed(call, renamed[call.id]) for call in message.calls)
            message = replace(message, calls=calls)
        elif message.call_id in renamed:
            message = replace(message, call_id=renamed[message.call_id])
        yield message


def _portable_id(call_id: str, taken: set[str]) -> str:
    # Derived and not random, so that the provider's prompt cache still matches next time.
    while call_id in taken or not _PORTABLE_ID.fullmatch(call_id):
        call_id = "call_" + hashlib.sha256(f"{len(taken)}{call_id!a}".encode()).hexdigest()[:24]
    return call_id


def _well_formed(call: ToolCall, call_id: str) -> ToolCall:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64]
    malformed = arguments_object(call.arguments) is None
    return ToolCall(call_id, name, "{}" if malformed else call.arguments)
