"""Prompts while they wait, and their decisions.

A prompt that is asked in another chat has a copy there. The two chats may be in different shards,
so the copy follows its original in steps of their own. Each step is safe to repeat, and the
watchdog completes those that a lost process left undone.
"""

import asyncio
import heapq
import secrets
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lastword_shared.errors import InboxFull, NotFound, Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.asking import check_decision, ready_to_ask
from lastword_shared.protocol.events import Final
from lastword_shared.protocol.prompts import Decision, Prompt, prompt_id, read_prompt_id
from lastword_shared.protocol.turn import read_prompt
from lastword_shared.store.link import Link
from lastword_shared.store.outage import Closed
from lastword_shared.store.records import Closing, turn_id
from lastword_shared.store.shards import Shards
from lastword_shared.store.turns import Turns
from lastword_shared.text.literal import literal

OPEN_IN_A_CHAT = 100
"""A program may have this many prompts open in one chat."""
PAGE = 50
EXPIRED = Decision("expired", "expiry")


@dataclass(frozen=True, slots=True)
class Asked:
    """A prompt, with where and when it was asked."""

    prompt: Prompt
    chat: str
    turn: str
    asked_at: float
    resumed_as: str = ""
    """It names the turn that went on, once all the prompts of this one's turn were decided."""


@dataclass(frozen=True)
class Prompts:
    shards: Shards

    async def get(self, prompt: str) -> Asked | None:
        if not (found := read_prompt_id(prompt)):
            return None
        turn, place = found
        link = await self.shards.of_turn(turn)
        names = f"prompt:{place}", f"decision:{place}", "chat", "finished_at", "resumed_as"
        stored, decision, chat, finished_at, resumed_as = await link.command(
            "HMGET", link.key("turn", turn), *names
        )
        if not stored:
            return None
        asked_at = int(finished_at) / 1000
        return Asked(read_prompt(stored, decision), chat, turn, asked_at, resumed_as or "")

    async def require(self, prompt: str) -> Asked:
        if asked := await self.get(prompt):
            return asked
        raise NotFound(f"there is no prompt {prompt[:60]!r}, or it is no longer kept")

    async def open_in(self, chat: Address) -> list[Asked]:
        """The latest prompts that wait in a chat, oldest first. Copies are among them."""
        link = self.shards.of_chat(chat)
        key = link.key("asking", str(chat))
        return await self._open(link, await link.command("ZRANGE", key, -OPEN_IN_A_CHAT, -1))

    async def waiting(
        self, chat: Address | None = None, offset: int = 0, limit: int = 100
    ) -> list[Asked]:
        """The open prompts of one chat, oldest first, or of all chats, soonest to expire first."""
        read = partial(self._list_open, chat=chat, count=offset + limit)
        if chat:
            found = await read(self.shards.of_chat(chat))
        else:
            lists = await self.shards.ask_all(read)
            found = list(heapq.merge(*lists, key=lambda asked: asked.prompt.expires_at))
        return found[offset : offset + limit]

    async def offer(self, chat: Address, prompt: Prompt, key: str | None = None) -> str:
        """Shows a program's prompt, once for each key, and returns its id. Nothing resumes."""
        link = self.shards.of_chat(chat)
        turn = turn_id(str(chat), key)
        (ready,) = ready_to_ask([prompt], str(chat), turn, "", time.time())
        verdict = await link.admit(
            "post_prompt", limit=OPEN_IN_A_CHAT, **self._posting(str(chat), turn, ready, "outside")
        )
        if verdict == "full":
            raise InboxFull(
                f"{OPEN_IN_A_CHAT} prompts already wait in this chat, which is the limit"
            )
        return ready.id

    async def decide(self, prompt: str, decision: Decision) -> tuple[bool, Asked]:
        """Tells whether this is the decision that counts, and returns the prompt as it now is.

        The caller has checked who decides. Give the decision a key if the call may be repeated.
        """
        asked = await self.require(prompt)
        check_decision(asked.prompt, decision)
        decision = replace(decision, key=decision.key or secrets.token_hex(10))
        original = asked.prompt.copy_of
        await self._store(original or prompt, decision)
        if original or asked.prompt.ask_in:
            await self.relay(original or prompt)
        if original and not await self.get(original):  # The chat that asked was forgotten.
            await self._store(prompt, Decision("cancelled", decision.means))
        asked = await self.require(prompt)
        stored = asked.prompt.decision
        return stored is not None and stored.key == decision.key, asked

    async def cancel_own(self, chat: Address, person: str) -> int:
        """Cancels what a new question from this person would, and returns how many that was."""
        link = self.shards.of_chat(chat)
        return int(await link.script("cancel_prompts", chat=str(chat), person=person))

    async def cancel_copies(self, chat: Address) -> None:
        """Takes the buttons off what a chat has asked in others, before that chat is erased."""
        for asked in await self.open_in(chat):
            if asked.prompt.ask_in:
                copy = prompt_id(self._turn_of_copy(asked.prompt), 0)
                await self._store(copy, Decision("cancelled", "command"))

    async def cancel_asked_elsewhere(self, chat: Address, turns: Sequence[str]) -> None:
        """Cancels what these turns have asked in other chats, and the copies there with it."""
        for asked in await self.open_in(chat):
            if asked.prompt.ask_in and asked.turn in turns:
                with suppress(NotFound):
                    await self.decide(asked.prompt.id, Decision("cancelled", "command"))

    async def wait(self, prompt: str) -> Asked:
        """Waits, through any outage, until the prompt has its decision."""
        pause = 0.02
        while True:
            try:
                if (asked := await self.require(prompt)).prompt.decision:
                    return asked
            except Closed:
                raise
            except Unavailable:
                pass
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.5)

    async def relay(self, prompt: str, link: Link | None = None) -> None:
        """Brings the copy of a prompt up to date with it, and makes the copy if there is none.

        `link` is the shard that lists the prompt, which matters once its turn is gone.
        """
        asked = await self.get(prompt)
        if asked:
            turn = self._turn_of_copy(asked.prompt)
            if asked.prompt.decision is None:
                await self._post_copy(asked, turn)
            # A decision that came meanwhile may have been relayed before the copy was there.
            asked = await self.get(prompt)
        if asked and asked.prompt.decision:
            await self._store(prompt_id(turn, 0), asked.prompt.decision)
        home, place = read_prompt_id(prompt) or ("", 0)
        was_decided = asked is None or asked.prompt.decision is not None
        await (link or await self.shards.of_turn(home)).script(
            "end_relay", prompt=prompt, turn=home, place=str(place), was_decided=was_decided
        )

    async def catch_up(self, link: Link) -> bool:
        """Expires and relays some of a shard's prompts that are due. Tells whether more may be.

        One whose other chat is in a shard that is away stays due, and holds up nothing else.
        """
        expired, unrelayed = await link.script("due_prompts", count=PAGE)
        have_expired = await asyncio.gather(*(_gets_done(self._expire(p, link)) for p in expired))
        are_relayed = await asyncio.gather(*(_gets_done(self.relay(p, link)) for p in unrelayed))
        return PAGE in (sum(have_expired), sum(are_relayed))

    async def _expire(self, prompt: str, link: Link) -> None:
        try:
            await self.decide(prompt, EXPIRED)
        except NotFound:  # Its turn is gone, so this only unlists it.
            await link.script("decide", prompt=prompt, decision=EXPIRED)

    async def _list_open(self, link: Link, chat: Address | None, count: int) -> list[Asked]:
        key = link.key("asking", str(chat)) if chat else link.key("prompts")
        found: list[Asked] = []
        start = 0
        while len(found) < count:
            if not (page := await link.command("ZRANGE", key, start, start + PAGE - 1)):
                break
            asked = await self._open(link, page)
            found += [each for each in asked if chat or not each.prompt.copy_of]
            start += PAGE
        return found

    async def _open(self, link: Link, prompts: Sequence[str]) -> list[Asked]:
        for prompt in prompts:
            self.shards.remember(_turn_of(prompt), link)
        found = await asyncio.gather(*map(self.get, prompts))
        return [asked for asked in found if asked and not asked.prompt.decision]

    async def _store(self, prompt: str, decision: Decision) -> None:
        link = await self.shards.of_turn(_turn_of(prompt))
        # A decision ends work that was already taken on, so a full Redis does not refuse it.
        async with link.confirming():
            await link.script("decide", prompt=prompt, decision=decision)

    def _turn_of_copy(self, prompt: Prompt) -> str:
        turn = turn_id(prompt.ask_in, f"prompt:{prompt.id}")
        self.shards.remember(turn, self.shards.of_chat(prompt.ask_in))
        return turn

    async def _post_copy(self, asked: Asked, turn: str) -> None:
        link = self.shards.of_chat(asked.prompt.ask_in)
        asking = await Turns(self.shards).get(asked.turn)
        sender = asking.message.sender if asking else None
        who = f"{literal(sender.name)} ({literal(sender.id)})" if sender and sender.name else ""
        who = who or literal(sender.id if sender and sender.id else "A program")
        original = asked.prompt
        copy = replace(
            original,
            id=prompt_id(turn, 0),
            text=f"{who} asked in {literal(asked.chat)}.\n\n{original.text}",
            ask_in="",
            copy_of=original.id,
        )
        async with link.confirming():
            await link.script("post_prompt", **self._posting(original.ask_in, turn, copy, "notice"))

    def _posting(self, chat: str, turn: str, prompt: Prompt, source: str) -> dict[str, Any]:
        closing = Closing(Final(prompts=(prompt,))).as_argument()
        worker = self.shards.worker
        return {"chat": chat, "turn": turn, "source": source, "worker": worker, "closing": closing}


async def _gets_done(step: Awaitable[None]) -> bool:
    with suppress(Unavailable):
        await step
        return True
    return False


def _turn_of(prompt: str) -> str:
    return prompt.rpartition("-")[0]
