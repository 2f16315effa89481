"""What a turn leaves in its chat's history."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lastword_shared import codec
from .messages import ModelMessage, ToolCall
from .model_text import authors_in, shorten, without_quotations
from .request import ERASED, StoredMessage
from .turn import TurnRecord

CUT_OFF = "The turn ended before this call did. If it had begun, it may have had its effect."


def unanswered(messages: Sequence[ModelMessage]) -> list[ToolCall]:
    """The calls of the latest reply that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            return [call for call in message.calls if call.id not in answered]
        answered.add(message.call_id)
    return []


def entry(messages: Sequence[ModelMessage], partial: str, characters: int) -> list[ModelMessage]:
    """One turn's messages, in a form that any provider accepts and that leaves room for others.

    `partial` is the text of a reply that did not end.
    """
    cut_off = [
        ModelMessage("tool", CUT_OFF, call_id=c.id, is_error=True) for c in unanswered(messages)
    ]
    whole = [*messages, *cut_off]
    if partial.strip():
        whole.append(ModelMessage("assistant", partial))
    if len(codec.dump(whole)) <= characters // 2:
        return whole
    answer = "\n\n".join(m.text for m in whole if m.role == "assistant" and m.text.strip())
    asked = "\n\n".join(m.text for m in whole if m.role == "user")
    texts = replace(whole[0], text=asked), ModelMessage("assistant", answer)
    return [replace(m, text=shorten(m.text, characters // 4)) for m in texts if m.text]


def numbered(
    turn: list[ModelMessage], earlier: Sequence[Sequence[ModelMessage]]
) -> list[ModelMessage]:
    """The turn, marked with its place after the earlier ones."""
    number = earlier[-1][0].turn_number + 1 if earlier else 0
    return [replace(turn[0], turn_number=number), *turn[1:]]


def remembered(
    turn: TurnRecord,
    messages: Sequence[ModelMessage],
    partial: str,
    earlier: Sequence[Sequence[ModelMessage]],
    characters: int,
) -> list[ModelMessage]:
    """What a turn adds to the history, marked with its id, its place and its people."""
    people = {*people_in(turn.message), *(each for m in messages for each in m.people)}
    question, *rest = entry(messages, partial, characters) or [messages[0]]
    question = replace(question, turn=question.turn or turn.id, people=tuple(sorted(people)))
    return numbered([question, *rest], earlier)


def unquoted(
    messages: Sequence[ModelMessage],
    people: Iterable[str],
    before: StoredMessage,
    after: StoredMessage,
) -> list[ModelMessage]:
    """A turn's messages without what they quote of some people, or what its question has lost.

    What the model wrote after reading that goes too. Its calls stay, so that none is made again.
    """
    gone = [passage for passage in before.passages if passage not in after.passages]
    erased = {*people, *(passage.author.id for passage in gone if not passage.by_bot)}
    answers, refs = [each.text for each in gone if each.by_bot], {f.ref for f in after.files}

    def unquote(message: ModelMessage) -> ModelMessage:
        if message.role != "user":
            return message
        return replace(
            message,
            text=without_quotations(message.text, erased, answers),
            photos=tuple(each for each in message.photos if each.media.ref in refs),
            documents=tuple(each for each in message.documents if each.media.ref in refs),
            people=tuple(each for each in message.people if each not in erased),
        )

    if all(unquote(message).text == message.text for message in messages):
        return list(messages)
    return without_replies(map(unquote, messages))


def without_replies(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    """The messages with all that the model wrote erased, except for its calls."""
    return [
        replace(m, text=m.text and ERASED, native=None) if m.role == "assistant" else m
        for m in messages
    ]


def people_of(messages: Sequence[ModelMessage]) -> set[str]:
    """The ids of all whose words are among a turn's messages, as far as those say."""
    questions = [message for message in messages if message.role == "user"]
    return {each for m in questions for each in m.people or authors_in(m.text)}


def kept_after_erasure(kept: Mapping[str, str]) -> dict[str, str]:
    """What an outside agent keeps, without its thread and its state. Either may hold words."""
    rest = {name: value for name, value in kept.items() if not name.startswith("before ")}
    return rest | {"thread": "", "state": "{}"} if kept else {}


def people_in(question: StoredMessage) -> tuple[str, ...]:
    """The ids of its sender and of all whom it quotes."""
    quoted = (passage.author.id for passage in question.passages if not passage.by_bot)
    return tuple(sorted({question.sender.id, *quoted} - {""}))
