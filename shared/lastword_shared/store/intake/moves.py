"""A group that its platform has given a new id goes on under that, with all that it had."""

from dataclasses import dataclass, replace

from lastword_shared import codec
from lastword_shared.model import history
from lastword_shared.model.address import Address
from lastword_shared.redis.shards import Shards
from lastword_shared.settings.schema import Routing
from lastword_shared.store.people.index import StoredChat
from .pauses import Pauses

CARRIED_BYTES = 800_000
"""The latest exchanges that fit into this go along, which is more than a model is given."""
MOST_NAMES = 20
_PREFERENCES = ("stream", "reasoning", "language")


@dataclass(frozen=True)
class Moves:
    shards: Shards
    pauses: Pauses
    routing: Routing
    has_bound_chats: bool
    """Whether any entry of `agents` names chats."""

    async def was_carried(self, old: Address) -> bool:
        return bool(await self._read(old, "to"))

    async def carry(self, old: Address, new: Address) -> None:
        """Gives the new name the old one's history, preferences, pause and agent.

        A chat that has a conversation of its own by then keeps that.
        """
        if old.room == new.room:
            return
        if pause := await self.pauses.get(old):
            await self.pauses.pause(new, pause.means, pause.token)
        source = StoredChat(self.shards, old.room)
        names = (*_PREFERENCES, "kept", "only_person")
        values = await source.link.command("HMGET", source.key("state"), *names)
        state = {name: value for name, value in zip(names, values, strict=True) if value}
        former, entries, room = await self._former_names(old), [], CARRIED_BYTES
        for text, messages in (await source.history()).items():
            if (room := room - len(text.encode())) < 0:
                break
            entries.append((text, sorted(history.people_of(messages))))
        if not (state or entries or former or pause or self.routing.bound_to(old)):
            return
        entries.reverse()
        async with (link := self.shards.of_chat(new)).confirming():
            await link.script(
                "carry_chat",
                *(text for text, _ in entries),
                chat=new.room,
                old=old.room,
                former=codec.dump([old.chat, *former][:MOST_NAMES]),
                people=[people for _, people in entries],
                kept=state.pop("kept", None),
                only_person=state.pop("only_person", ""),
                preferences=state,
            )
        await source.link.command("HSETNX", source.link.key("move", old.room), "to", new.chat)

    async def name_in_settings(self, chat: Address) -> Address:
        """The name by which `agents` knows a chat: its own, or else the latest that it once had."""
        if self.routing.bound_to(chat) or not self.has_bound_chats:
            return chat
        former = (replace(chat, chat=name) for name in await self._former_names(chat))
        return next(filter(self.routing.bound_to, former), chat)

    async def other_names(self, group: Address) -> list[Address]:
        """The names that a group had before this one, and those that it got after it."""
        names, latest = await self._former_names(group), group
        for _ in range(MOST_NAMES):
            if not (later := await self._read(latest, "to")) or later in (*names, group.chat):
                break
            names.append(later)
            latest = replace(group, chat=later)
        return [replace(group, chat=name) for name in names]

    async def forget_account(self, account: str) -> None:
        for link in self.shards:
            for room in await link.scan_names("move", f"{account}:*"):
                await link.command("DEL", link.key("move", room))

    async def _former_names(self, chat: Address) -> list[str]:
        """The latest comes first."""
        return codec.load(list[str], await self._read(chat, "from") or "[]")

    async def _read(self, chat: Address, field: str) -> str | None:
        link = self.shards.of_chat(chat)
        value: str | None = await link.command("HGET", link.key("move", chat.room), field)
        return value
