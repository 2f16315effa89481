"""What a turn leaves in its chat's history."""

from collections.abc import Sequence
from dataclasses import replace

from lastword_shared import codec
from lastword_shared.protocol.messages import Message, ToolCall
from lastword_shared.protocol.passages import StoredMessage
from lastword_shared.protocol.wording import shorten


def unanswered(messages: Sequence[Message]) -> list[ToolCall]:
    """The calls of the latest reply that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            return [call for call in message.calls if call.id not in answered]
        answered.add(message.call_id)
    return []


def entry(messages: Sequence[Message], partial: str, characters: int) -> list[Message]:
    """One turn's messages, in a form that any provider accepts and that leaves room for others.

    `partial` is the text of a reply that did not end.
    """
    whole = [
        *messages,
        *(
            Message("tool", "The turn ended before this call did.", call_id=call.id, is_error=True)
            for call in unanswered(messages)
        ),
    ]
    if partial.strip():
        whole.append(Message("assistant", partial))
    if len(codec.dump(whole)) <= characters // 2:
        return whole
    answer = "\n\n".join(m.text for m in whole if m.role == "assistant" and m.text.strip())
    asked = "\n\n".join(m.text for m in whole if m.role == "user")
    texts = replace(whole[0], text=asked), Message("assistant", answer)
    return [replace(m, text=shorten(m.text, characters // 4)) for m in texts if m.text]


def numbered(turn: list[Message], earlier: Sequence[Sequence[Message]]) -> list[Message]:
    """The turn, marked with its place after the earlier ones."""
    number = earlier[-1][0].turn_number + 1 if earlier else 0
    return [replace(turn[0], turn_number=number), *turn[1:]]


def people_in(question: StoredMessage) -> tuple[str, ...]:
    """The ids of its sender and of all whom it quotes."""
    quoted = (passage.author.id for passage in question.passages if not passage.by_bot)
    return tuple(sorted({question.sender.id, *quoted} - {""}))
