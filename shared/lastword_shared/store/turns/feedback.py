"""People's ratings of answers."""

from dataclasses import dataclass

from lastword_shared import clock
from lastword_shared.errors import NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.offers import Rating
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards

LATEST_TURNS = 10


@dataclass(frozen=True)
class Feedback:
    shards: Shards

    async def give(self, turn: TurnRecord, person: str, rating: Rating, heard_at: float) -> bool:
        """False if it changes nothing, as a repeat does. Raises NotFound if the turn is gone."""
        counted = await self.shards.of_chat(turn.chat).admit(
            "rate_turn",
            chat=turn.chat,
            turn=turn.id,
            person=person,
            rating=rating,
            age=ms(clock.now() - heard_at),
        )
        if counted is None:
            raise NotFound("the turn has expired")
        return bool(counted)

    async def latest_turns(self, chat: Address) -> list[str]:
        """The chat's last few turns, the latest first."""
        link = self.shards.of_chat(chat)
        turns = link.key("turns", str(chat))
        return list(await link.command("ZRANGE", turns, -LATEST_TURNS, -1))[::-1]
