"""Chooses how much of a conversation is sent. What is stored never changes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from lastword_producer.providers.base import ModelRequest
from lastword_shared.protocol.messages import Message

_MESSAGE_CHARS = 20  # A chat template spends a few tokens on each message.
_FILE_CHARS = 4000  # An image costs about as much as this much text.
_SHORTEST_RESULT = 200

_Turns = Sequence[Sequence[Message]]


def size(request: ModelRequest) -> int:
    """Roughly how much of a model's context the conversation takes, in characters."""
    return sum(map(_size, chain(*request.earlier, request.messages)))


def window(request: ModelRequest, room: int | None) -> ModelRequest:
    """The request within `room`, as far as cutting results and leaving out turns can do that.

    Whole turns are left out, so no call is parted from its result. A question is never cut.
    """
    if room is None:
        return replace(request, earlier=_from_a_block(request.earlier))
    results = sum((m.role == "tool") + sum(bool(f.text) for f in m.files) for m in request.messages)
    longest = max(room // 2 // _power_of_two(max(2 * results - 1, 1)), _SHORTEST_RESULT)
    messages = [_cut(message, longest) for message in request.messages]
    room -= sum(map(_size, messages))
    newest_first = []
    for whole in reversed(request.earlier):
        turn = [_cut(message, longest) for message in whole]
        if (room := room - sum(map(_size, turn))) < 0:
            break
        newest_first.append(turn)
    return replace(request, messages=messages, earlier=_from_a_block(newest_first[::-1]))


def room_below(characters: int) -> int:
    """A round figure, so that the turns of a growing chat are cut alike and the cache matches."""
    return _power_of_two(characters * 4 // 5)


def _from_a_block(turns: _Turns) -> _Turns:
    """A window that slid by one turn each time would never match the provider's prompt cache.

    So it starts at a turn whose number is round, which costs less than a quarter of it.
    """
    block = _power_of_two(len(turns) // 4) or 1
    starts = (at for at, turn in enumerate(turns[:block]) if turn[0].turn_number % block == 0)
    return turns[next(starts, 0) :]


def _power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() >> 1


def _size(message: Message) -> int:
    arguments = sum(len(call.arguments) for call in message.calls)
    files = sum(len(file.text) or _FILE_CHARS for file in message.files)
    return _MESSAGE_CHARS + len(message.text) + arguments + files


def _cut(message: Message, longest: int) -> Message:
    # A document that is cut loses its data, or it would be sent whole.
    files = tuple(
        replace(file, data=b"", text=_start_of(file.text, longest))
        if len(file.text) > longest
        else file
        for file in message.files
    )
    text = _start_of(message.text, longest) if message.role == "tool" else message.text
    return replace(message, text=text, files=files)


def _start_of(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{text[:longest]}\n[Cut to fit: the first {longest:,} of {len(text):,} characters.]"
