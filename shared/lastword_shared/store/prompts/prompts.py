"""Prompts while they wait, and their decisions.

A prompt that is asked in another chat has a copy there. The two chats may be in different shards,
so the copy follows its original in steps of their own. Each step is safe to repeat, and the
watchdog completes those that a lost process left undone.
"""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lastword_shared import clock, codec
from lastword_shared.errors import InboxFull, NotFound, Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.composing import introduced
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import (
    Decision,
    Prompt,
    check_decision,
    prompt_id,
    read_prompt_id,
    ready_to_ask,
)
from lastword_shared.model.receipts import Receipts
from lastword_shared.model.turn import read_prompt, turn_id, turn_of_copy
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link, in_steps, named
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.lists.paging import Listing, ListQuery, SortedList
from lastword_shared.store.turns.attempts import Closing, Turns
from lastword_shared.text.fences import literal

OPEN_IN_A_CHAT = 100
"""A program may have this many prompts open in one chat."""
PAGE = 50
EXPIRED = Decision("expired", "expiry")
WITHDRAWN = Decision("cancelled", "rule")
UNREACHED = Notice("approval.chat_out_of_reach")


@dataclass(frozen=True, slots=True)
class AskedPrompt:
    """A prompt, with where and when it was asked."""

    prompt: Prompt
    chat: str
    turn: str
    asked_at: float
    resumed_as: str = ""
    """It names the turn that went on, once all the prompts of this one's turn were decided."""
    asker: str = ""
    agent: str | None = None
    """It names the agent that waits for the decision, if one does."""


@dataclass(frozen=True, slots=True)
class ShownPrompts:
    """What a chat shows of some prompts."""

    prompts: dict[str, str] = field(default_factory=dict)
    """The id of the prompt in each message, by the platform's id of that."""
    times: dict[str, float] = field(default_factory=dict)

    def since(self, prompt: str) -> float:
        """When the prompt came into the chat, which is never if it has not yet."""
        return self.times.get(prompt, math.inf)


@dataclass(frozen=True)
class Prompts:
    shards: Shards

    async def get(self, prompt: str) -> AskedPrompt | None:
        if not (found := read_prompt_id(prompt)):
            return None
        turn, place = found
        link = await self.shards.of_turn(turn)
        stored = named(await link.script("read_prompt", turn=turn, place=str(place)))
        # A dead letter that was sent again only shows the prompts of another turn.
        if not stored.prompt or (read := read_prompt(stored.prompt, stored.decision)).id != prompt:
            return None
        asked_at = int(stored.asked_at) / 1000
        return AskedPrompt(
            read, stored.chat, turn, asked_at, stored.resumed_as, stored.asker, stored.agent
        )

    async def require(self, prompt: str) -> AskedPrompt:
        if asked := await self.get(prompt):
            return asked
        raise NotFound(f"there is no prompt {prompt[:60]!r}, or it is no longer kept")

    async def open_in(self, chat: Address) -> list[AskedPrompt]:
        """The latest prompts that wait in a chat, oldest first. Copies are among them."""
        link = self.shards.of_chat(chat)
        key = link.key("asking", str(chat))
        return await self._open(link, await link.command("ZRANGE", key, -OPEN_IN_A_CHAT, -1))

    async def list_waiting(self, chat: Address | None, query: ListQuery) -> Listing[AskedPrompt]:
        """The open prompts of one chat, oldest first, or of all chats, soonest to expire first."""
        found: dict[str, AskedPrompt] = {}

        async def is_repeat(shown: Prompt) -> bool:
            """Whether it is the copy of a prompt that the list has too."""
            if chat or not shown.copy_of:
                return False
            if query.accounts is None:
                return True
            original = await self.get(shown.copy_of)
            return not original or original.chat.partition(":")[0] in query.accounts

        async def is_listed(prompt: str) -> bool:
            asked = await self.get(prompt)
            if asked and not asked.prompt.decision and not await is_repeat(asked.prompt):
                found[prompt] = asked
            return prompt in found

        kind, name = ("asking", str(chat)) if chat else ("prompts", None)
        page = await SortedList(self.shards, kind, name).page(query, is_listed)
        return Listing([found[prompt] for prompt in page.rows], page.next)

    async def waiting(
        self, chat: Address | None = None, offset: int = 0, limit: int = 100
    ) -> list[AskedPrompt]:
        return (await self.list_waiting(chat, ListQuery(offset + limit))).rows[offset:]

    async def all_open(self, link: Link) -> AsyncIterator[AskedPrompt]:
        """All of a shard's open prompts. It reads from the end, so deciding one skips no other."""
        key = link.key("prompts")
        for start in reversed(range(0, await link.command("ZCARD", key), PAGE)):
            page = await link.command("ZRANGE", key, start, start + PAGE - 1)
            for asked in await self._open(link, page):
                yield asked

    async def showing(self, prompts: Sequence[AskedPrompt]) -> ShownPrompts:
        """Reads from the receipts of their turns where and since when these prompts are shown."""
        showing = ShownPrompts()

        async def read(chat: str, turn: str, ids: list[str]) -> None:
            link = self.shards.of_chat(chat)
            stored, acked_at, resent = await link.command(
                "HMGET", link.key("turn", turn), "receipts", "acked_at", "retried_as"
            )
            receipts = codec.load(Receipts, stored or "{}")
            # A message may be answered before its receipt is stored.
            for page in (*receipts.pages, receipts.intent, receipts.unsure):
                if page and page.prompt:
                    showing.times.setdefault(page.prompt, page.at)
                    showing.prompts.update(
                        {page.message_id: page.prompt} if page.message_id else {}
                    )
            # A terminal keeps no receipts, so an ack counts too, unless the platform took it back.
            for prompt in ids if acked_at and not receipts.late_failures else ():
                showing.times.setdefault(prompt, int(acked_at) / 1000)
            if resent:
                await read(chat, resent, ids)

        turns: dict[tuple[str, str], list[str]] = {}
        for asked in prompts:
            turns.setdefault((asked.chat, asked.turn), []).append(asked.prompt.id)
        await asyncio.gather(*(read(chat, turn, ids) for (chat, turn), ids in turns.items()))
        return showing

    async def askers_since(self, chat: Address, since: float) -> set[str]:
        """Who has asked in the chat since then, as far as its next thousand updates tell."""
        link = self.shards.of_chat(chat)
        key = link.key("seen", str(chat))
        marks = await link.command(
            "ZRANGEBYSCORE", key, int(since * 1000), "+inf", "LIMIT", 0, 1000
        )
        return {mark.removeprefix("asker:") for mark in marks if mark.startswith("asker:")}

    async def last_closed_at(self, chat: Address) -> float:
        """When a prompt of the chat was last decided, cancelled or found expired, or else 0."""
        link = self.shards.of_chat(chat)
        at = await link.command("ZSCORE", link.key("seen", str(chat)), "prompt closed")
        return float(at or 0) / 1000

    async def is_hosted(self, chat: Address) -> bool:
        """Whether a prompt in this chat would be shown by lastword's own page."""
        link = self.shards.of_chat(chat)
        return bool(await link.command("EXISTS", link.key("hosted", str(chat))))

    async def note_handled(self, chat: Address, key: str) -> None:
        """Keeps a repeat of a message that was about a prompt from becoming a question."""
        link = self.shards.of_chat(chat)
        await link.script("note_handled", chat=str(chat), turn=turn_id(str(chat), key))

    async def offer(self, chat: Address, prompt: Prompt, key: str | None = None) -> str:
        """Shows a program's prompt, once for each key, and returns its id. Nothing resumes."""
        link = self.shards.of_chat(chat)
        turn = turn_id(str(chat), key)
        (ready,) = ready_to_ask([prompt], str(chat), turn, "", clock.now())
        verdict = await link.admit(
            "post_prompt",
            limit=OPEN_IN_A_CHAT,
            mentions=codec.dump(ready.mentions),
            **self._posting(str(chat), turn, ready, "outside"),
        )
        if verdict == "full":
            raise InboxFull.at(OPEN_IN_A_CHAT, "prompts already wait")
        return ready.id

    async def decide(self, prompt: str, decision: Decision) -> tuple[bool, AskedPrompt]:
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

    async def reassign(self, asked: AskedPrompt, prompt: Prompt) -> None:
        """Has an open prompt decided by those whom `prompt` allows, in the chat where it is."""
        await self._rewrite(asked, prompt)
        if prompt.ask_in:
            await self.relay(prompt.id)

    async def cancel_own(self, chat: Address, person: str, key: str | None = None) -> bool:
        """Cancels a person's own prompts and those that their questions wait for, once for each
        key of a stop. Tells whether there were any."""
        link = self.shards.of_chat(chat)
        update = f"stop:{turn_id(str(chat), key)}" if key else None
        cancel = partial(link.script, "cancel_prompts", chat=str(chat), person=person)
        async with link.confirming():
            return bool(await in_steps(partial(cancel, update=update)))

    async def cancel_copies(self, chat: Address) -> None:
        """Cancels what a chat has asked in others, and others in it, before that chat is erased."""
        for asked in await self.open_in(chat):
            if asked.prompt.ask_in:
                copy = prompt_id(self._turn_of_copy(asked.prompt), 0)
                await self._store(copy, Decision("cancelled", "command"))
            elif asked.prompt.copy_of:
                await self._store(asked.prompt.copy_of, Decision("cancelled", "command"))

    async def wait(self, prompt: str) -> AskedPrompt:
        """Waits, through any outage, until the prompt has its decision."""
        pause = 0.02
        while not (asked := await retry_redis(partial(self.require, prompt))).prompt.decision:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.5)
        return asked

    async def relay(self, prompt: str, link: Link | None = None) -> None:
        """Brings the copy of a prompt up to date with it, and makes the copy if there is none.

        A copy is itself listed for this once it is a dead letter, and the asker is then told.
        `link` is the shard that lists the prompt, which matters once its turn is gone.
        """
        asked = await self.get(prompt)
        if asked and asked.prompt.copy_of:
            await self._tell_unreached(asked.prompt.copy_of)
        elif asked:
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
        due = named(await link.script("due_prompts", count=PAGE))
        have_expired = await asyncio.gather(
            *(_gets_done(self._expire(p, link)) for p in due.expired)
        )
        are_relayed = await asyncio.gather(
            *(_gets_done(self.relay(p, link)) for p in due.unrelayed)
        )
        return PAGE in (sum(have_expired), sum(are_relayed))

    async def _expire(self, prompt: str, link: Link) -> None:
        try:
            await self.decide(prompt, EXPIRED)
        except NotFound:  # Its turn is gone, so this only unlists it.
            await link.script("decide", prompt=prompt, decision=EXPIRED)

    async def _open(self, link: Link, prompts: Sequence[str]) -> list[AskedPrompt]:
        for prompt in prompts:
            self.shards.remember(_turn_of(prompt), link)
        found = await asyncio.gather(*map(self.get, prompts))
        return [asked for asked in found if asked and not asked.prompt.decision]

    async def _store(self, prompt: str, decision: Decision) -> None:
        link = await self.shards.of_turn(_turn_of(prompt))
        # A decision ends work that was already taken on, so a full Redis does not refuse it.
        async with link.confirming():
            await link.script("decide", prompt=prompt, decision=decision)

    async def _rewrite(self, asked: AskedPrompt, prompt: Prompt) -> None:
        is_own = asked.agent is not None and not prompt.ask_in and prompt.allows(asked.asker)
        await self.shards.of_chat(asked.chat).script(
            "reassign_prompt",
            prompt=prompt.id,
            json=codec.dump(prompt),
            owner=asked.asker if is_own else None,
            is_relayed=bool(prompt.ask_in),
        )

    async def _tell_unreached(self, prompt: str) -> None:
        if (asked := await self.get(prompt)) and not asked.prompt.decision:
            asking = await Turns(self.shards).get(asked.turn)
            await self.shards.of_chat(asked.chat).script(
                "post",
                chat=asked.chat,
                turn=turn_id(asked.chat, f"unreached:{asked.turn}"),
                worker=self.shards.worker,
                closing=Closing(Final.saying(UNREACHED)).as_argument(),
                preferences={},
                language=(asking and asking.language) or None,
                about=_about(asked),
            )

    def _turn_of_copy(self, prompt: Prompt) -> str:
        turn = turn_of_copy(prompt)
        self.shards.remember(turn, self.shards.of_chat(prompt.ask_in))
        return turn

    async def _post_copy(self, asked: AskedPrompt, turn: str) -> None:
        link = self.shards.of_chat(asked.prompt.ask_in)
        if not (asking := await Turns(self.shards).get(asked.turn)):
            return  # It has just been erased.
        original = asked.prompt
        opening = Notice(
            "approval.asked_in", who=_named(asking.message.sender), chat=literal(asked.chat)
        )
        copy = replace(
            introduced(original, opening), id=prompt_id(turn, 0), ask_in="", copy_of=original.id
        )
        posting = self._posting(original.ask_in, turn, copy, "notice")
        at = ms(asking.first_asked_at)
        posting["origin"] = {"chat": asking.chat, "sender": asking.request.sender, "at": at}
        async with link.confirming():
            verdict = await link.script("post_prompt", about=_about(asked), **posting)
        if verdict == "repeat" and (shown := await self.get(copy.id)):
            current = replace(shown.prompt, approvers=copy.approvers, excluded=copy.excluded)
            current = replace(current, mentions=copy.mentions)
            await self._rewrite(shown, current)

    def _posting(self, chat: str, turn: str, prompt: Prompt, source: str) -> dict[str, Any]:
        closing = Closing(Final(prompts=(prompt,))).as_argument()
        worker = self.shards.worker
        return {"chat": chat, "turn": turn, "source": source, "worker": worker, "closing": closing}


async def _gets_done(step: Awaitable[None]) -> bool:
    with suppress(Unavailable):
        await step
        return True
    return False


def _named(sender: Person) -> Notice | str:
    if sender.name:
        return f"{literal(sender.name)} ({literal(sender.id)})"
    return literal(sender.id) if sender.id else Notice("approval.a_program")


def _about(asked: AskedPrompt) -> str | None:
    """The asker, as a turn that is erased with them names them."""
    return f"{Address.parse(asked.chat).account}:{asked.asker}" if asked.asker else None


def _turn_of(prompt: str) -> str:
    return prompt.rpartition("-")[0]
