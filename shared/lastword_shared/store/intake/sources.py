"""What ingress keeps for an account: its lease, how far it has read, its pastes and refusals."""

from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.model.request import PartEnd
from lastword_shared.model.turn import turn_id
from lastword_shared.redis.link import as_dict
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from .spool import Spool

LONG_POST_SECONDS = 60
MOST_SEEN = 20_000
"""A room that remembers this much notes no further refusal."""


@dataclass(frozen=True, slots=True)
class LongPost:
    """The latest part of a paste, and the thread that it went to."""

    chat: Address
    key: str
    ending: PartEnd


@dataclass(frozen=True)
class Sources:
    shards: Shards

    @property
    def spool(self) -> Spool:
        return Spool(self.shards)

    async def cursors(self, account: str) -> dict[str, str]:
        link = self.shards.of_account(account)
        return as_dict(await link.command("HGETALL", link.key("cursors", account)))

    async def save_cursor(self, account: str, name: str, value: str | None) -> None:
        link = self.shards.of_account(account)
        key = link.key("cursors", account)
        words = ("HDEL", key, name) if value is None else ("HSET", key, name, value)
        await link.command(*words)

    async def note_left_out(self, chat: Address, key: str) -> None:
        """Remembers a refused message for two days, since a source may read it back.

        The room remembers it, as each mention there may name a thread of its own.
        """
        await self.shards.of_chat(chat).script(
            "note_left_out", room=chat.room, turn=turn_id(str(chat), key), most=MOST_SEEN
        )

    async def was_left_out(self, chat: Address, key: str) -> bool:
        link = self.shards.of_chat(chat)
        seen, turn = link.key("seen", chat.room), turn_id(str(chat), key)
        return await link.command("ZSCORE", seen, turn) is not None

    async def note_long_post(self, room: Address, sender: str, post: LongPost) -> None:
        link = self.shards.of_chat(room)
        key = link.key("long_post", turn_id(str(room), sender))
        await link.command("SET", key, codec.dump(post), "PX", ms(LONG_POST_SECONDS))

    async def long_post(self, room: Address, sender: str) -> LongPost | None:
        link = self.shards.of_chat(room)
        found = await link.command("GET", link.key("long_post", turn_id(str(room), sender)))
        return codec.load(LongPost, found) if found else None

    async def forget_cursors(self, account: str) -> None:
        """Another bot under the same name must not read on from where this one was."""
        link = self.shards.of_account(account)
        await link.command("DEL", link.key("cursors", account))

    async def unpark(self, account: str) -> None:
        """New credentials need not wait out the pause that the old ones earned."""
        await self.shards.ask_reachable(
            lambda link: link.command("DEL", link.key("parked", account))
        )

    async def claim_leadership(self, name: str) -> bool:
        """Takes or renews the lease of a job that one replica at a time may do."""
        return await self._lead(name, resign=False)

    async def resign_leadership(self, name: str) -> None:
        await self._lead(name, resign=True)

    async def _lead(self, name: str, resign: bool) -> bool:
        """Every primary keeps the lease, and the first of them that answers decides. So an account
        is still read while one is away, and the one that decides next knows the leader already."""
        verdicts = await self.shards.ask_reachable(
            lambda link: link.script(
                "claim_leadership", name=name, worker=link.worker, resign=resign or None
            ),
            await self.shards.locate_primaries(),
        )
        return bool(next(iter(verdicts.values())))
