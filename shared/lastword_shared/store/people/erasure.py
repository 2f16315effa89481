"""Erases a chat, a person or an account from everything that is stored. Each is safe to repeat.

Each begins with a mark, so that nothing which is under way can write the same again behind it.
Each ends with an entry in the journal, by which the archive and the hooks follow.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from lastword_shared import clock
from lastword_shared.errors import NotFound
from lastword_shared.model.address import Address, ignores_case, room_of, rooms_named_after
from lastword_shared.platform.aliases import aliases_of
from lastword_shared.redis.link import Link, named
from lastword_shared.store import Store
from .index import StoredChat, copies_of, scan_chats
from .redaction import Redaction, end_turn, erase_answers, erase_turn, sift_events

SETTLE_SECONDS = 10
"""Open turns in shared chats are stopped, and get this long to show that before they are erased."""
MOST_LOOKS = 10
"""A chat is looked through until nothing is found, which someone who writes on could put off."""


async def forget_chat(store: Store, chat: Address) -> dict[str, int]:
    """Erases a chat and its threads, or one thread. Returns how many turns each had.

    A group that has moved is one conversation, so it goes under all of its names. So does the
    chat of a person who has several ids.
    """
    ids = [] if chat.thread else await aliases_of(store.notes_of(chat.account), chat.chat)
    erased = await _forget_named(store, chat)
    for alias in (each for each in reversed(ids) if each != chat.chat):
        erased |= await _forget_named(store, Address.of(chat.account, alias))
    for other in () if chat.thread else await store.moves.other_names(chat):
        erased |= await _forget_named(store, other)
    return erased


async def _forget_named(store: Store, chat: Address) -> dict[str, int]:
    await store.erasures.mark_chat(chat)
    await store.sources.spool.erase_chat(chat)
    threads = () if chat.thread else await scan_chats(store.shards.of_chat(chat), f"{chat}:*:")
    erased = await _erase_chats(store, chat.account, [str(chat), *threads])
    if not chat.thread:
        await _erase_budgets(store, chat)
    await store.usage.forget(lambda row: f"{row.chat}:".startswith(f"{chat}:"))
    await store.quota.forget_chat(chat)
    await store.notes_of(chat.account).forget(chats=[str(chat)])
    for stranger, _ in await store.access.refused(chat.account):
        if stranger.chat == str(chat):
            await store.access.forget_refused(chat.account, stranger.id)
    await store.ignored.forget(chat.account, chat=str(chat))
    await store.journal.record_erasure(chat.account, chat=str(chat))
    return erased


async def forget_person(store: Store, account: str, person: str) -> "PersonErasure":
    """Erases a person from every chat, under each of their ids. A rule on them stays, or erasing
    would lift a deny.
    """
    whole = PersonErasure(store, account, person)
    # The first id goes last, since the notes that link the others go with it.
    for alias in reversed(await aliases_of(store.notes_of(account), person)):
        part = await _forget_id(store, account, alias)
        whole.chats |= part.chats
        whole.turns += part.turns
        whole.spooling |= part.spooling
        whole.unfinished = {*whole.unfinished, *part.unfinished}
        for link, turns in part.tainted.items():
            whole.tainted.setdefault(link, set()).update(turns)
    return whole


async def _forget_id(store: Store, account: str, person: str) -> "PersonErasure":
    await store.erasures.mark_person(account, person)
    await store.sources.spool.erase_person(account, person)
    chats = {chat for _, chat in await store.index.find(account, person)}
    own = await _own_chats(store, account, person, chats)
    rooms = [chat for chat in map(Address.parse, own) if not chat.thread]
    for room in rooms:
        await store.erasures.mark_chat(room)
    # The chats' turns say whose the chats are, so their notes go before them, and again after.
    await store.notes_of(account).forget(person=person, chats=own)
    erasure = PersonErasure(store, account, person, set(own))
    erasure.turns = sum((await _erase_chats(store, account, own)).values())
    for room in rooms:
        await store.quota.forget_chat(room)
        await _erase_budgets(store, room)
    for group in {Address.parse(room_of(chat)) for chat in chats - own}:
        chats.update(map(str, await store.moves.other_names(group)))
    await erasure.sift(chats - own)
    erasure.spooling = await _with_spools(store, chats - own)
    await store.ignored.forget(account, person=person)
    await store.usage.forget(lambda row: (row.account, row.person.id) == (account, person))
    await store.access.forget_refused(account, person)
    await store.people.forget(account, person)
    await store.quota.forget_person(account, person)
    await store.notes_of(account).forget(person=person, chats=own)
    await store.journal.record_erasure(account, person=person, rooms=list(map(str, rooms)))
    return erasure


async def forget_account(store: Store, account: str) -> dict[str, int]:
    """Erases an account's chats, and its people from others'. Returns how many turns each had."""
    await store.erasures.mark_account(account)
    await store.sources.spool.erase_account(account)
    chats = [chat for link in store.shards for chat in await scan_chats(link, f"{account}:")]
    erased = await _erase_chats(store, account, chats)
    for person, chat in await store.index.find(account):
        await PersonErasure(store, account, person).sift([chat])
    for link in store.shards:
        await store.index.prune_account(link, account)
    await store.quota.forget_account(account)
    await store.ignored.forget(account)
    await store.moves.forget_account(account)
    await store.notes_of(account).forget_all()
    await store.journal.record_erasure(account)
    return erased


@dataclass
class PersonErasure:
    """Takes one person out of chats that are not theirs alone, and counts what went."""

    store: Store
    account: str
    person: str
    chats: set[str] = field(default_factory=set)
    turns: int = 0
    unfinished: Collection[str] = ()
    spooling: set[str] = field(default_factory=set)
    """In these chats, another's reply to an answer of theirs may wait as its platform sent it."""
    tainted: dict[Link, set[str]] = field(default_factory=dict)
    ever_tainted: set[str] = field(default_factory=set)

    async def sift(self, chats: Collection[str]) -> None:
        give_up_at = clock.monotonic() + SETTLE_SECONDS
        for _ in range(MOST_LOOKS):
            chats = await self._look(chats, give_up_at)
        self.unfinished = chats
        while await self._erase_answers():
            if clock.monotonic() > give_up_at:
                break
            await asyncio.sleep(0.1)

    async def _erase_answers(self) -> bool:
        """Tells whether any that is left may end soon, as one that waits for a person does not."""
        is_running = False
        for link, turns in self.tainted.items():
            _, waiting = await erase_answers(self.store, link, turns)
            self.tainted[link] = set(waiting)
            records = [await self.store.turns.get(turn) for turn in waiting]
            is_running |= any(
                each and not (each.settled and each.has_open_prompts) for each in records
            )
        return is_running

    async def _look(self, chats: Collection[str], give_up_at: float) -> set[str]:
        """Erases what it finds in these chats. Returns those that need a further look."""
        store, who = self.store, (self.account, self.person)
        redactions, turns, again = [], [], set()
        for chat in sorted(chats):
            redaction = Redaction(store, StoredChat(store.shards, chat), *who, self.ever_tainted)
            # An erasure that was interrupted may have left only the steps below undone.
            is_first_look = chat not in self.chats
            found = await redaction.sift()
            if not (is_first_look or found.own_turns or found.was_changed):
                await store.index.remove(*who, chat)  # What comes from now on lists it again.
                found = await redaction.sift()
            if is_first_look or found.own_turns or found.was_changed:
                await store.index.add(*who, chat)
                await redaction.outdate()
                redactions.append(redaction)
                turns += [(redaction.chat, turn) for turn in found.own_turns]
                self.tainted.setdefault(redaction.chat.link, set()).update(found.tainted)
                self.ever_tainted |= found.tainted
                again |= {chat, *found.decided_for}
        self.turns += await _end_and_erase(store, turns, give_up_at)
        for redaction in redactions:
            await redaction.outdate()
            await sift_events(redaction.chat)
            self.chats.add(redaction.chat.name)
        return again


async def _with_spools(store: Store, chats: set[str]) -> set[str]:
    spool = store.sources.spool
    return {
        str(chat)
        for chat in map(Address.parse, chats)
        if await spool.find_fallbacks(chat) or await spool.has_any(chat)
    }


async def _own_chats(store: Store, account: str, person: str, listed: set[str]) -> set[str]:
    """The chats that are the person's alone.

    One in which nobody has asked is theirs if it has their name, or is a thread of one of theirs.
    An app names its hosted chats as it likes, so a name does not outweigh another's question.
    """
    own = {c for c in listed if await StoredChat(store.shards, c).only_person() == person}
    own = {chat for chat in own if chat.startswith(f"{account}:")}
    rooms = {chat for chat in own if not Address.parse(chat).thread}
    for room in rooms_named_after(account, person):
        rooms |= {room, *await _in_any_case(store, room)} if ignores_case(person) else {room}
    for room in rooms:
        if await StoredChat(store.shards, room).only_person() in (None, person):
            for chat in await scan_chats(store.shards.of_chat(room), f"{room}:"):
                if await StoredChat(store.shards, chat).only_person() is None:
                    own.add(chat)
    return own


async def _in_any_case(store: Store, room: str) -> set[str]:
    """The stored rooms whose names differ from this one at most in their case."""
    pattern = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in room)
    found = [await scan_chats(link, f"{pattern}:") for link in store.shards]
    return {room_of(chat) for chats in found for chat in chats}


async def _erase_chats(store: Store, account: str, chats: Iterable[str]) -> dict[str, int]:
    """Erases just these chats of one account. Returns how many turns each had."""
    erased: dict[str, int] = {}
    for link, some in store.shards.by_shard(chats, str).items():
        await _erase_copies(store, some)
        erased |= {name: await _erase_chat(store, name) for name in some}
        await store.people.forget_chats(link, some)
        await store.index.prune_account(link, account)
        # Only now, when no owner can charge a budget or join a line again.
        for each in {link, store.shards.of_account(account)}:
            for line in await each.scan_names("line", f"{account}:*"):
                for kind in ("line", "line_returns"):
                    await each.command("ZREM", each.key(kind, line), *some)
    return erased


async def _erase_budgets(store: Store, room: Address) -> None:
    """A budget is named after its room, and so often after a person."""
    link = store.shards.of_chat(room)
    for budget in await link.scan_names("budget", f"{room.account}:*:{room.chat}"):
        await link.command("DEL", link.key("budget", budget))


async def _erase_chat(store: Store, chat: str) -> int:
    """Erases one chat in short steps, so that others do not wait. Returns how many turns it had."""
    await store.prompts.cancel_copies(Address.parse(chat))
    await _stop_outside_run(store, StoredChat(store.shards, chat))
    turns, is_done = 0, False
    while not is_done:
        step = named(await store.shards.of_chat(chat).script("erase_chat", chat=chat))
        turns, is_done = turns + step.turns, step.is_done
    return turns


async def _stop_outside_run(store: Store, chat: StoredChat) -> None:
    """A run that goes on by itself is known only to its turn, so a worker must stop it first."""
    name = await chat.link.command("HGET", chat.key("state"), "answering")
    if not (name and await chat.link.command("HGET", chat.link.key("turn", name), "rejoinable")):
        return
    await store.intake.stop(chat.address, turn=name)
    give_up_at = clock.monotonic() + SETTLE_SECONDS
    while await store.turns.state(name) == "running":
        if clock.monotonic() > give_up_at:
            return
        await asyncio.sleep(0.1)


async def _erase_copies(store: Store, chats: Sequence[str]) -> None:
    """Erases what these chats have asked in approvers' chats, while they still say where."""
    copies = []
    for name in chats:
        chat = StoredChat(store.shards, name)
        async for turn, _ in chat.turns():
            if found := copies_of(turn):
                await end_turn(store, chat, turn.id)
                copies += [(StoredChat(store.shards, copy.chat), copy.turn) for copy in found]
    await _end_and_erase(store, copies, clock.monotonic() + SETTLE_SECONDS)
    for chat in {chat for chat, _ in copies}:
        await sift_events(chat)


async def _end_and_erase(
    store: Store, turns: Sequence[tuple[StoredChat, str]], give_up_at: float
) -> int:
    """Returns how many turns were erased. One that cannot end in time is erased as it is."""

    async def has_ended(chat: StoredChat, turn: str) -> bool:
        with suppress(NotFound):  # Another erasure may be at it.
            return await end_turn(store, chat, turn)
        return True

    waiting = turns
    while waiting := [each for each in waiting if not await has_ended(*each)]:
        if clock.monotonic() > give_up_at:
            break
        await asyncio.sleep(0.1)
    # A turn that delivers a dead one again is known only by that, so it goes first.
    return sum([await erase_turn(store, chat, turn) for chat, turn in reversed(turns)])
