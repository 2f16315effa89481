"""Makes a conversation acceptable to a strict server, whichever providers wrote it."""

import hashlib
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lastword_producer.backends.files import paragraphs
from lastword_producer.backends.loose import arguments_object
from lastword_shared.model.messages import ModelMessage, ToolCall
from lastword_shared.text.fences import code_block

_ID_LETTERS = string.ascii_letters + string.digits
_ID_LENGTH = 9  # Mistral takes nine letters and digits, and nothing else.
_NO_ANSWER = ModelMessage("assistant", "(no answer yet)")
_NO_QUESTION = ModelMessage("user", "(no message)")


def tidy(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    """The user starts, the sides take turns, the assistant follows its tools, and none is blank."""
    tidied: list[ModelMessage] = []
    for message in _with_portable_calls(messages):
        if not (message.text.strip() or message.calls or message.files):
            if message.role == "assistant":
                continue
            message = replace(message, text="(empty)")
        match tidied[-1].role if tidied else "assistant", message.role:
            case "user", "user":
                earlier = tidied.pop()
                text = paragraphs(earlier.text, message.text)
                message = ModelMessage("user", text, files=earlier.files + message.files)
            case "tool", "user":
                tidied.append(_NO_ANSWER)
            case "assistant", "assistant":
                tidied.append(_NO_QUESTION)
        tidied.append(message)
    return tidied


def calls_as_text(messages: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    """Retells calls and their results, for a model that knows nothing of tools."""
    calls: dict[str, ToolCall] = {}
    for message in messages:
        calls |= {call.id: call for call in message.calls}
        if message.role == "tool" and (call := calls.get(message.call_id)):
            heading = f"[The tool {call.name} was called with {call.arguments}, and returned:]"
            yield ModelMessage(
                "user", f"{heading}\n{code_block(message.text)}", files=message.files
            )
        else:
            yield replace(message, calls=(), native=None) if message.calls else message


def has_answer(turn: Sequence[ModelMessage]) -> bool:
    return turn[-1].role == "assistant"


def portable_id(seed: str) -> str:
    """The same seed gives the same id, so that the provider's prompt cache matches next time."""
    digest = hashlib.sha256(seed.encode()).digest()[:_ID_LENGTH]
    return "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in digest)


def _with_portable_calls(messages: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    """A call keeps its id only beside the native data of the provider that gave it."""
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    for message in messages:
        if message.calls:
            for call in message.calls:
                call_id = call.id if message.native else portable_id(call.id)
                while call_id in taken and not message.native:
                    call_id = portable_id(f"{call_id}{len(taken)}")
                renamed[call.id] = call_id
                taken.add(call_id)
            calls = tuple(_well_formed(call, renamed[call.id]) for call in message.calls)
            message = replace(message, calls=calls)
        elif message.call_id in renamed:
            message = replace(message, call_id=renamed[message.call_id])
        yield message


def _well_formed(call: ToolCall, call_id: str) -> ToolCall:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64]
    malformed = arguments_object(call.arguments) is None
    return ToolCall(call_id, name, "{}" if malformed else call.arguments)
