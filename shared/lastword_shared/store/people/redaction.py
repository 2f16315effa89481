"""Takes one person, single turns or only their answers out of a chat that goes on. Each step is
safe to repeat.

A turn is tainted if its model read a quotation of someone who is erased. Its answer may repeat
that, so it is kept out of the history, and listed until its chat has it and it can be erased.
"""

import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import orjson

from lastword_shared import clock, codec
from lastword_shared.model import history
from lastword_shared.model.address import Person
from lastword_shared.model.checkpoints import NO_CHANGE, change_fields
from lastword_shared.model.events import Final, Segment
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.offers import Offers
from lastword_shared.model.prompts import SOMEONE_ERASED, Decision, Prompt, read_prompt_id
from lastword_shared.model.receipts import key_prefix
from lastword_shared.model.request import ERASED, StoredMessage
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.store import Store
from .index import StoredChat, StoredTurn, copies_of, decider_of

TAINTED_AT_ONCE = 1000


async def end_turn(store: Store, chat: StoredChat, turn: str) -> bool:
    """Stops a turn and cancels its prompts, so that its chat keeps no cursor and no button.

    Tells whether it is ready to be erased. Nothing resumes from it.
    """
    if not (stored := await chat.turn(turn)) or stored.record.state in ("scheduled", "queued"):
        return True
    if stored.record.state == "running":
        await store.intake.stop(chat.address, turn=turn)
    await chat.link.command("HDEL", chat.link.key("turn", turn), "saved")
    waiting = [prompt for prompt in stored.record.prompts if not prompt.decision]
    for prompt in waiting:
        await store.prompts.decide(prompt.id, Decision("cancelled", "command"))
    return stored.record.settled and not waiting


async def erase_turn(store: Store, chat: StoredChat, turn: str) -> bool:
    """Erases a turn in any state, with its pages in a hosted chat. False if it was gone."""
    if not (stored := await chat.turn(turn)):
        return False
    await store.erasures.mark_answers(chat.address, stored.record.delivery.message_ids)
    erased = await chat.link.script("erase_turn", chat=chat.name, turn=turn, pages=key_prefix(turn))
    return bool(erased)


async def hosted_pages(chat: StoredChat, turn: TurnRecord) -> list[str]:
    """An entry's id is the key of its send, so this also finds one that has no receipt yet."""
    entries = await chat.link.command("ZRANGE", chat.key("hosted_order"), 0, -1)
    return [entry for entry in entries if entry.startswith(key_prefix(turn.id))]


async def sift_events(chat: StoredChat, dropped_type: str | None = None) -> None:
    """Leaves the chat's stream only the events of turns that are still there."""
    sift = partial(chat.link.script, "sift_events", chat=chat.name, token=secrets.token_hex(8))
    sift = partial(sift, dropped_type=dropped_type)
    place = await sift(after="0", erased_at="")
    while place:
        place = await sift(**vars(named(place)))


async def rewrite_turn(chat: StoredChat, turn: StoredTurn, changes: Mapping[str, str]) -> bool:
    """False if the turn has changed or moved on since it was read, and nothing was written."""
    unchanged = {name: turn.fields[name] for name in ("state", "attempt") if name in turn.fields}
    changes = unchanged | dict(changes)
    values = (text for name, new in changes.items() for text in (turn.fields.get(name, ""), new))
    names = list(changes)
    return bool(await chat.link.script("rewrite_fields", *values, turn=turn.record.id, names=names))


async def show_again(store: Store, chat: StoredChat, turn: TurnRecord) -> None:
    """Has delivery write a turn's pages in a hosted chat again, as the turn now reads."""
    for page in await hosted_pages(chat, turn):
        await store.chats.report_late_write(turn.id, chat.address, page)


async def taint(link: Link, turn: str) -> bool:
    """False if it was tainted already."""
    return bool(await link.command("ZADD", link.key("tainted"), "NX", ms(clock.now()), turn))


async def list_tainted(link: Link) -> list[str]:
    return list(await link.command("ZRANGE", link.key("tainted"), 0, TAINTED_AT_ONCE - 1))


async def erase_answers(store: Store, link: Link, turns: Iterable[str]) -> tuple[bool, list[str]]:
    """Erases the answers of those of a shard's tainted turns that have ended.

    Tells whether it erased anything, and returns the turns that it has yet to wait for.
    """
    chats: set[StoredChat] = set()
    waiting: list[str] = []
    done: list[str] = []
    for name in (turns := list(turns)):
        chat_name = await link.command("HGET", link.key("turn", name), "chat")
        chat = StoredChat(store.shards, chat_name or "")
        if not (chat_name and (turn := await chat.turn(name))):
            done.append(name)
            continue
        if (later := turn.record.resumed_as) and later not in turns:
            await taint(link, later)
            turns.append(later)
        is_whole = turn.record.settled and await _erase_answer(store, chat, turn, chats)
        (done if is_whole else waiting).append(name)
    for chat in chats:
        await sift_events(chat)
    for name in done:
        await link.command("ZREM", link.key("tainted"), name)
    return bool(chats), waiting


async def _erase_answer(
    store: Store, chat: StoredChat, turn: StoredTurn, changed: set[StoredChat]
) -> bool:
    """Adds the chats that it changes to `changed`. False while a prompt must still be shown."""
    record = turn.record
    changes = _without_answer(turn, keeps_prompts=record.has_open_prompts)
    if changes := {name: new for name, new in changes.items() if new != turn.fields[name]}:
        await store.files.drop(record.id, [m.ref for m in (record.final or Final()).media])
        if not await rewrite_turn(chat, turn, changes | {"erased_at": str(ms(clock.now()))}):
            return False
        changed.add(chat)
        await show_again(store, chat, record)
    if record.has_open_prompts:
        return False
    changed.add(chat)
    for copy in copies_of(record):
        approvers = StoredChat(store.shards, copy.chat)
        if not await end_turn(store, approvers, copy.turn):
            return False
        await erase_turn(store, approvers, copy.turn)
        changed.add(approvers)
    return True


def _without_answer(turn: StoredTurn, keeps_prompts: bool) -> dict[str, str]:
    """The fields that hold what a model wrote. Each text leaves a note, so the pages keep apart."""
    note = Notice("answer.erased")

    def blank(prompt: Prompt) -> Prompt:
        return replace(prompt, text=ERASED, says=note, detail="")

    record, final = turn.record, codec.load(Final, turn.fields["final"])
    segments = tuple(Segment(each.text and ERASED, tools=each.tools) for each in final.segments)
    prompts = final.prompts if keeps_prompts else tuple(map(blank, final.prompts))
    final = replace(final, segments=segments, media=(), prompts=prompts, offers=Offers(), says=note)
    changes: dict[str, object] = {"final": final.as_json()}
    for name, decided in turn.decisions.items():
        if name == "decided" or not keeps_prompts:  # The others have yet to run.
            changes[name] = [(blank(prompt), made) for prompt, made in decided]
    for place, prompt in enumerate(() if keeps_prompts else record.prompts):
        changes[f"prompt:{place}"] = replace(blank(prompt), decision=None)
    return {name: codec.dump(value) for name, value in changes.items()}


@dataclass
class Findings:
    """What one look through a chat has found of the person."""

    own_turns: list[str] = field(default_factory=list)
    """These are their questions and schedules, the notices for them and their prompts' copies."""
    decided_for: set[str] = field(default_factory=set)
    """These chats had asked for a decision that the person made here."""
    tainted: set[str] = field(default_factory=set)
    """These turns of others had given a model a quotation of the person."""
    was_changed: bool = False
    """Whether anything else of theirs was there, which is gone by now."""


@dataclass(frozen=True)
class Redaction:
    store: Store
    chat: StoredChat
    account: str
    person: str
    tainted_elsewhere: Collection[str]
    """The history of a group that has moved holds turns of the chat that it was before."""

    async def sift(self) -> Findings:
        """Removes all of the person but their own turns, which must end first, and lists those."""
        found = Findings()
        quoting: dict[str, list[tuple[TurnRecord, StoredMessage] | None]] = {}
        async for turn in self.chat.turns():
            if self._is_own(turn.record, found):
                found.own_turns.append(turn.record.id)
                continue
            is_resent = turn.record.source == "retry" and turn.record.retry_of in found.tainted
            if is_resent or await self._was_read_as_missed(turn.record, quoting):
                await self._taint(turn.record.id, found)
            for prompt in filter(self._has_decided, turn.record.prompts):
                if original := await self._turn_of(prompt.copy_of):
                    await self.store.index.add(self.account, self.person, original.chat)
                    found.decided_for.add(original.chat)
            message = await self._without_the_person(turn.record.message)
            is_done = await self._redact_turn(turn, message, found)
            if message != turn.record.message:
                quoting.setdefault(turn.record.request.id, []).append(
                    (turn.record, message) if is_done else None
                )
        # A request goes last, since only it tells which of its turns the next look must mend.
        for turns in quoting.values():
            found.was_changed = True
            if turns[0] and all(turns):
                await self._redact_request(*turns[0], found)
        if self._is_at_home:
            found.was_changed |= await self._erase_history(found)
            found.was_changed |= await self._erase_talk()
        for author in [f"for {self._name}", *[self.person] * self._is_at_home]:
            found.was_changed |= bool(
                await self.store.hosted.erase_author(self.chat.address, author)
            )
        return found

    async def outdate(self) -> None:
        """Takes what was removed out of the chat's running turns and its agent's state."""
        link, key = self.chat.link, self.chat.key("state")
        await link.script("outdate_attempts", chat=self.chat.name)
        while self._is_at_home and (kept := await link.command("HGET", key, "kept")):
            after = codec.dump(history.kept_after_erasure(orjson.loads(kept)))
            if await link.script(
                "rewrite_fields", kept, after, chat=self.chat.name, names=["kept"]
            ):
                break

    @property
    def _name(self) -> str:
        return f"{self.account}:{self.person}"

    @property
    def _is_at_home(self) -> bool:
        """In another account's chat, the same id is someone else's."""
        return self.chat.address.account == self.account

    def _is_own(self, turn: TurnRecord, found: Findings) -> bool:
        has_asked = self._is_at_home and turn.request.sender == self.person
        is_resent = turn.source == "retry" and turn.retry_of in found.own_turns
        return has_asked or is_resent or turn.about == self._name

    async def _was_read_as_missed(self, turn: TurnRecord, quoting: Iterable[str]) -> bool:
        """Whether the turn's model may have been given the person's words from a pause, or one of
        the questions that are `quoting` an answer to them."""
        missed = set(turn.request.missed.split())
        has_an_answer = turn.progress.attempt and not (turn.missed_at or turn.progress.erased_at)
        if not (missed and has_an_answer and self._is_at_home):
            return False
        has_read = partial(self.chat.link.script, "has_read_person", turn=turn.id)
        return not missed.isdisjoint(quoting) or bool(await has_read(person=self.person))

    def _has_decided(self, prompt: Prompt) -> bool:
        return decider_of(prompt, self.chat.name) == (self.account, self.person)

    async def _turn_of(self, prompt: str) -> TurnRecord | None:
        found = read_prompt_id(prompt)
        return await self.store.turns.get(found[0]) if found else None

    async def _without_the_person(self, message: StoredMessage) -> StoredMessage:
        if not self._is_at_home:
            return message
        answers = await self.store.erasures.of_answers(self.chat.address, message)
        return message.without(
            lambda each: each.id in answers if each.by_bot else each.author.id == self.person
        )

    async def _redact_turn(self, turn: StoredTurn, message: StoredMessage, found: Findings) -> bool:
        """Takes the person out of someone else's turn, whose question is to become `message`.

        Returns False if the turn has moved on meanwhile, so that the next look must try again.
        """
        record, fields = turn
        if message != record.message and (record.progress.attempt or record.progress.checkpoint):
            await self._taint(record.id, found)
        if message != record.message and record.remark_on:  # That turn may have heard it.
            await self._taint(record.remark_on, found)
        changes = self._without_decisions(turn) | self._unquoted_checkpoints(turn, message)
        changes |= self._without_mentions(turn)
        if not (changes := {name: new for name, new in changes.items() if new != fields.get(name)}):
            return True
        found.was_changed = True
        is_done = await rewrite_turn(self.chat, turn, changes)
        if any(name.startswith(("decision:", "prompt:", "mentions")) for name in changes):
            await show_again(self.store, self.chat, record)
        return is_done

    async def _redact_request(
        self, turn: TurnRecord, message: StoredMessage, found: Findings
    ) -> None:
        request = turn.request
        refs = [file.ref for file in turn.message.files if file not in message.files]
        await self.store.files.drop(request.id, refs)
        texts = request.message_json, codec.dump(message)
        found.tainted.update(
            await self.chat.link.script("redact_request", *texts, request=request.id)
        )

    async def _taint(self, turn: str, found: Findings) -> None:
        found.was_changed |= await taint(self.chat.link, turn)
        found.tainted.add(turn)

    def _unquoted_checkpoints(self, turn: StoredTurn, message: StoredMessage) -> dict[str, str]:
        """A checkpoint is rewritten whole, so the changes to it are emptied."""
        record, changes = turn.record, {}
        stored = {"checkpoint": record.progress.checkpoint, "saved": record.prompting.saved}
        for name, text in stored.items():
            if text and self._is_at_home:
                changes[name] = self._unquoted_checkpoint(text, record.message, message)
        if changes.get("checkpoint", stored["checkpoint"]) == stored["checkpoint"]:
            return {name: new for name, new in changes.items() if name == "saved"}
        return changes | dict.fromkeys(change_fields(turn.fields), NO_CHANGE)

    def _unquoted_checkpoint(self, stored: str, before: StoredMessage, after: StoredMessage) -> str:
        checkpoint = orjson.loads(stored)
        messages = codec.convert(list[ModelMessage], checkpoint["messages"])
        unquoted = history.unquoted(messages, [self.person], before, after)
        kept = history.kept_after_erasure(checkpoint.get("kept", {}))
        if (unquoted, kept) == (messages, checkpoint.get("kept", {})):
            return stored
        return codec.dump(checkpoint | {"messages": unquoted, "kept": kept})

    def _without_decisions(self, turn: StoredTurn) -> dict[str, str]:
        def anonymous(prompt: Prompt, decision: Decision) -> Decision:
            if not self._has_decided(replace(prompt, decision=decision)):
                return decision
            outcome = "cancelled" if decision.text else decision.outcome
            return replace(decision, by=SOMEONE_ERASED, text="", outcome=outcome)

        changes = {
            f"decision:{place}": codec.dump(anonymous(prompt, prompt.decision))
            for place, prompt in enumerate(turn.record.prompts)
            if prompt.decision and self._has_decided(prompt)
        }
        for name, before in turn.decisions.items():
            if (after := [(prompt, anonymous(prompt, made)) for prompt, made in before]) != before:
                changes[name] = codec.dump(after)
        return changes

    def _without_mentions(self, turn: StoredTurn) -> dict[str, str]:
        """A program's turn stays, and no longer alerts or names the person."""

        def others(people: tuple[Person, ...]) -> tuple[Person, ...]:
            return tuple(p for p in people if not (self._is_at_home and p.id == self.person))

        def unmentioned(prompt: Prompt) -> Prompt:
            return prompt if prompt.ask_in else replace(prompt, mentions=others(prompt.mentions))

        record, changes = turn.record, dict[str, object]()
        if others(mentions := record.delivery.mentions) != mentions:
            changes["mentions"] = others(mentions)
        for place, prompt in enumerate(record.prompts):
            if unmentioned(prompt) != prompt:
                changes[f"prompt:{place}"] = replace(unmentioned(prompt), decision=None)
                final = codec.load(Final, turn.fields["final"])
                prompts = tuple(map(unmentioned, final.prompts))
                changes["final"] = replace(final, prompts=prompts).as_json()
        return {name: codec.dump(value) for name, value in changes.items()}

    async def _erase_history(self, found: Findings) -> bool:
        """An exchange goes whole, since the answer may repeat what the person wrote."""
        erased, tainted = 0, {*found.tainted, *await list_tainted(self.chat.link)}
        tainted.update(self.tainted_elsewhere)
        for entry, messages in (await self.chat.history()).items():
            if self.person in history.people_of(messages) or messages[0].turn in tainted:
                erased += await self.chat.link.command("LREM", self.chat.key("history"), 0, entry)
        return erased > 0

    async def _erase_talk(self) -> bool:
        """Erases what `group_context` keeps, and the note of when the person last asked."""
        command = self.chat.link.command
        erased = await command("ZREM", self.chat.key("seen"), f"asker:{self.person}")
        for entry, passage in (await self.chat.overheard()).items():
            if passage.author.id == self.person:
                erased += await command("ZREM", self.chat.key("overheard"), entry)
        return bool(erased)
