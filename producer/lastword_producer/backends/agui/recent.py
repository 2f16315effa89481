"""The messages that a turn keeps of its runs. A long job's earliest steps give way to a note, so
that each step costs the same."""

import secrets
from collections.abc import Sequence

import orjson

from lastword_producer.backends.responder import Exchange
from lastword_shared import codec
from lastword_shared.codec import as_object, dig
from lastword_shared.model.messages import ModelMessage, Native
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from .grammar import malformed
from .messages import MOST_MESSAGES, MessageBuilder, from_wire

STORED_CHARACTERS = 1_000_000
"""A turn's messages may come to this much, since a checkpoint is written in one step."""
KEPT_MESSAGES, KEPT_CHARACTERS = 400, 700_000
"""Past either, only the latest half is kept."""
LEFT_OUT = "[I had made {:,} earlier calls for this question, which are left out here.]"
_DRAFT_MESSAGES, _DRAFT_CHARACTERS = 16, 200_000
_COUNT = "lastword.left_out"


class RecentMessages:
    """Those from before a break, those that are settled, and the draft that events still change."""

    def __init__(
        self,
        earlier: Sequence[ModelMessage],
        draft: MessageBuilder,
        exchange: Exchange,
        agent: str,
        result_chars: int,
    ) -> None:
        self._earlier, self._draft, self._exchange = earlier, draft, exchange
        self._agent, self._result_chars = agent, result_chars
        self._room = KEPT_CHARACTERS - _size(earlier)
        self._settled: list[ModelMessage] = []
        self._settled_size = 0

    def start_afresh(self) -> None:
        """A snapshot has put all of the run's messages into the draft."""
        self._settled, self._settled_size = [], 0

    def settle(self) -> list[ModelMessage]:
        """Keeps the draft short, and returns what is left of it."""
        draft = self._read(self._draft.messages)
        if len(draft) <= _DRAFT_MESSAGES and _size(draft) <= _DRAFT_CHARACTERS:
            return draft
        self._add(self._read(self._draft.take_complete(but_last=2)))
        return self._read(self._draft.messages)

    def read(self) -> list[ModelMessage]:
        """Raises LimitExceeded if even the latest are too large."""
        draft = self.settle()
        if len(self._draft.waiting_calls()) > MOST_MESSAGES:
            raise malformed(f"over {MOST_MESSAGES:,} calls have no result")
        if KEPT_CHARACTERS - self._room + self._settled_size + _size(draft) > STORED_CHARACTERS:
            raise TurnLimit(Notice("turn_limit.messages", most=STORED_CHARACTERS))
        return [*self._earlier, *self._settled, *draft]

    def _read(self, wire: Sequence[codec.Json]) -> list[ModelMessage]:
        return from_wire(wire, self._agent, self._result_chars)

    def _add(self, messages: Sequence[ModelMessage]) -> None:
        self._settled += messages
        self._settled_size += _size(messages)
        if len(self._settled) > KEPT_MESSAGES or self._settled_size > self._room:
            self._settled = latest(self._settled, self._exchange, self._agent, self._room // 2)
            self._settled_size = _size(self._settled)


def latest(
    messages: Sequence[ModelMessage],
    exchange: Exchange,
    agent: str,
    characters: int = KEPT_CHARACTERS // 2,
    count: int = KEPT_MESSAGES // 2,
) -> list[ModelMessage]:
    """The last whole replies that fit, behind a note on the others if there are any. The exchange's
    count of results then leaves those out."""
    start = len(messages)
    for place in reversed(range(max(0, len(messages) - count), len(messages))):
        if (characters := characters - _size([messages[place]])) < 0:
            break
        start = place if messages[place].role != "tool" else start
    if not (dropped := messages[:start]):
        return list(messages)
    results = sum(message.role == "tool" for message in dropped)
    exchange.results = max(0, exchange.results - results)
    notes = (as_object(message.native.data) for message in dropped if message.native)
    calls = results + sum(dig(note, int, "metadata", _COUNT) for note in notes)
    native = Native(agent, {"id": f"left-out-{secrets.token_hex(8)}", "metadata": {_COUNT: calls}})
    return [ModelMessage("assistant", LEFT_OUT.format(calls), native=native), *messages[start:]]


def _size(messages: Sequence[ModelMessage]) -> int:
    try:
        return len(codec.dump(messages))
    except orjson.JSONEncodeError:
        raise TurnLimit(Notice("turn_limit.metadata", most=200)) from None
