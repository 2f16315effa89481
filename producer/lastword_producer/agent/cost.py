"""Charges a turn to its person and its account, and holds both to their daily caps."""

import asyncio
from collections.abc import Sequence
from functools import partial

from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.backends.responder import Checkpoint, add_estimate
from lastword_producer.writing.writer import LATE_SECONDS, in_time
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.model.events import Segment
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.turn import TurnRecord
from lastword_shared.model.usage import Cost, next_midnight, today
from lastword_shared.notices import Notice
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway, require, unless_away
from lastword_shared.settings import Settings
from lastword_shared.settings.terms import Terms
from lastword_shared.store import Store


class Meter:
    def __init__(
        self, store: Store, settings: Settings, turn: TurnRecord, state: Checkpoint
    ) -> None:
        self._store, self._settings, self._turn, self._state = store, settings, turn, state
        self._chat = Address.parse(turn.chat)

    async def cap_notice(self, terms: Terms) -> Notice | None:
        """Says which cap keeps the turn from starting. With no cap set, Redis is not asked.

        A turn that has begun is finished, since what it has cost would otherwise be wasted.
        """
        turn, limits, zone = self._turn, terms.caps(self._settings.limits), self._settings.time_zone
        own_cap = limits.user_tokens_per_day if turn.request.sender else None
        shared_cap = limits.account_tokens_per_day
        has_begun = turn.progress.checkpoint or turn.resumes or turn.progress.first_text_at
        if not (own_cap or shared_cap) or has_begun or self._chat.account == TERMINAL:
            return None
        own, shared = await retry_redis(
            lambda: require(self._store.shards, self._chat, self._read), unless=FactAway
        )
        if own_cap and own.tokens >= own_cap:
            return Notice("attempt.person_cap", tokens=own_cap, when=next_midnight(zone))
        if shared_cap and shared.tokens >= shared_cap:
            return Notice("attempt.account_cap", when=next_midnight(zone))
        return None

    async def tell_once_a_day(self, cap_notice: Notice) -> None:
        """Posts the notice for a recurring question, unless another of its firings has today."""
        turn = self._turn
        key = f"cap:{turn.firing_of}:{today(self._settings.time_zone)}"
        await self._store.intake.notify(
            self._chat, cap_notice, key, about=turn.request.sender, language=turn.language
        )

    async def charge(self) -> None:
        """Counts the turn as far as it has come. The answer does not wait for a ledger that is
        away on another primary, and the charge is then repeated behind it."""
        turn, state = self._turn, self._state
        cost = Cost(
            turns=0 if turn.resumes else 1,  # One that goes on after a decision is no new question.
            input_tokens=state.input_tokens + state.estimated_input_tokens,
            output_tokens=state.output_tokens + state.estimated_output_tokens,
            cached_tokens=state.cached_tokens,
            estimated_tokens=state.estimated_input_tokens + state.estimated_output_tokens,
        )
        charge, sender = self._store.usage.charge, turn.message.sender
        once = partial(charge, turn.id, self._chat, sender, cost, turn.first_asked_at)
        try_once = partial(unless_away, self._store.shards, self._chat, partial(retry_redis, once))
        await in_time(try_once, LATE_SECONDS)

    async def _read(self) -> tuple[Cost, Cost]:
        usage, account, day = self._store.usage, self._chat.account, today(self._settings.time_zone)
        own = usage.of_person(account, self._turn.request.sender, day)
        return await asyncio.gather(own, usage.of_account(account, day))


def estimate_if_uncounted(
    state: Checkpoint, earlier: Sequence[Sequence[ModelMessage]], segments: Sequence[Segment]
) -> None:
    """Counts an answer for which its responder has counted nothing, as an outside agent may."""
    text = "".join(segment.reasoning + segment.text for segment in segments)
    if text and not (state.input_tokens or state.output_tokens or state.estimated_input_tokens):
        request = ModelRequest("", state.messages[:1], earlier=earlier)
        add_estimate(state, request, ModelMessage("assistant", text))
