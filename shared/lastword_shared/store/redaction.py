"""Takes one person out of a chat that others go on using. Each step is safe to repeat."""

from dataclasses import dataclass, field, replace

import orjson

from lastword_shared import codec
from lastword_shared.protocol import history
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.passages import StoredMessage
from lastword_shared.protocol.people import Person
from lastword_shared.protocol.prompts import Decision, Prompt, read_prompt_id
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.protocol.wording import is_worded, word_plainly
from lastword_shared.store import Store
from lastword_shared.store.stored_chat import StoredChat, StoredTurn, decider_of
from lastword_shared.store.turn_erasure import (
    list_tainted,
    rewrite_turn,
    show_again,
    taint,
)

SOMEONE_ERASED = Person(name="Someone who was erased")


@dataclass
class Findings:
    """What one look through a chat has found of the person."""

    own_turns: list[str] = field(default_factory=list)
    """These are their questions, the notices for them and the copies of their prompts."""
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

    async def sift(self) -> Findings:
        """Removes all of the person but their own turns, which must end first, and lists those."""
        found, others_questions = Findings(), set()
        async for turn in self.chat.turns():
            if self._is_own(turn.record, found):
                found.own_turns.append(turn.record.id)
                continue
            others_questions.add(turn.record.question)
            if turn.record.source == "retry" and turn.record.retry_of in found.tainted:
                await self._taint(turn.record.id, found)
            for prompt in filter(self._has_decided, turn.record.prompts):
                if original := await self._turn_of(prompt.copy_of):
                    await self.store.traces.add(self.account, self.person, original.chat)
                    found.decided_for.add(original.chat)
            found.was_changed |= await self._redact(turn, found)
        if self._is_at_home:
            found.was_changed |= await self._erase_history(found, others_questions)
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
        has_asked = self._is_at_home and turn.sender == self.person
        is_resent = turn.source == "retry" and turn.retry_of in found.own_turns
        return has_asked or is_resent or turn.about == self._name

    def _has_decided(self, prompt: Prompt) -> bool:
        return decider_of(prompt, self.chat.name) == (self.account, self.person)

    async def _turn_of(self, prompt: str) -> TurnRecord | None:
        found = read_prompt_id(prompt)
        return await self.store.turns.get(found[0]) if found else None

    async def _redact(self, turn: StoredTurn, found: Findings) -> bool:
        """Takes the person out of someone else's turn. Tells whether they were in it."""
        record, fields = turn
        message = record.message
        if self._is_at_home:
            answers = await self.store.erasures.of_answers(self.chat.address, message)
            message = message.without(
                lambda each: each.id in answers if each.by_bot else each.author.id == self.person
            )
        changes = self._without_decisions(turn) | self._without_quotations(turn, message)
        if not (changes := {name: new for name, new in changes.items() if new != fields.get(name)}):
            return False
        refs = [file.ref for file in record.message.files if file not in message.files]
        if message != record.message and (record.attempt or record.checkpoint):
            await self._taint(record.id, found)
        if message != record.message and record.remark_on:  # That turn may have heard it.
            await self._taint(record.remark_on, found)
        await self.store.files.drop(record.id, refs)
        await rewrite_turn(self.chat, turn, changes)  # If that fails, the next look finds it.
        if any(name.startswith("decision:") for name in changes):
            await show_again(self.store, self.chat, record)
        return True

    async def _taint(self, turn: str, found: Findings) -> None:
        await taint(self.chat.link, turn)
        found.tainted.add(turn)

    def _without_quotations(self, turn: StoredTurn, message: StoredMessage) -> dict[str, str]:
        record, fields = turn
        changes: dict[str, str] = {
            name: self._unquoted_checkpoint(fields[name], record.message, message)
            for name in ("checkpoint", "saved")
            if name in fields and self._is_at_home
        }
        if message == record.message:
            return changes
        changes |= {"message": codec.dump(message), "question": word_plainly(message, {})}
        if "attachments" in fields:
            left = {file.ref for file in message.files}
            changes["attachments"] = codec.dump([m for m in record.attachments if m.ref in left])
        if "revision" in fields and not record.settled:  # Ingress may be about to add a part.
            changes["revision"] = str(record.revision + 1)
        return changes

    def _unquoted_checkpoint(self, stored: str, before: StoredMessage, after: StoredMessage) -> str:
        checkpoint = orjson.loads(stored)
        messages = codec.convert(list[Message], checkpoint["messages"])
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

    async def _erase_history(self, found: Findings, others_questions: set[str]) -> bool:
        """An exchange goes whole, since the answer may repeat what the person wrote."""
        erased, tainted = 0, {*found.tainted, *await list_tainted(self.chat.link)}
        for entry, messages in (await self.chat.history()).items():
            question = messages[0].text
            may_be_theirs = not (is_worded(question) or question in others_questions)
            is_theirs = self.person in history.people_of(messages) or messages[0].turn in tainted
            if is_theirs or (found.own_turns and may_be_theirs):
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
