"""Asking a question again, and the failed turns for which that is worth doing."""

from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.errors import InboxFull, InvalidInput, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.turn import QUESTION_FIELDS, TurnRecord
from lastword_shared.model.wording import own_words
from lastword_shared.redis.shards import Shards, list_ranked
from lastword_shared.settings import Limits
from lastword_shared.store.files.files import Files
from lastword_shared.store.files.quota import Quota
from lastword_shared.store.turns.attempts import Turns, turn_id


@dataclass(frozen=True)
class Retries:
    shards: Shards
    limits: Limits

    async def list_failed(self, count: int) -> list[str]:
        """The latest questions whose answer failed and that were not asked again, oldest first."""
        return await list_ranked(self.shards, "failed", -count)

    async def retry_failed(self, turn: TurnRecord) -> tuple[str, bool]:
        """Asks a failed turn again, once. Returns the new turn, and whether this call made it."""
        if turn.status != "failed":
            stands = f"ended as {turn.status}" if turn.status else f"is {turn.state}"
            raise InvalidInput(f"turn {turn.id} has not failed: it {stands}")
        if turn.asked_again_as:
            return turn.asked_again_as, False
        first = turn  # The turn that was first asked has the files, and the history names it.
        while first.resumes and (earlier := await Turns(self.shards).get(first.resumes)):
            first = earlier
        return await self.ask_again(first, f"asking {turn.id} again")

    async def find_last(self, chat: Address, sender: str) -> TurnRecord | None:
        """The turn of the sender's last question."""
        link = self.shards.of_chat(chat)
        turn = await link.script("last_question", chat=str(chat), sender=sender)
        return await Turns(self.shards).get(turn) if turn else None

    async def ask_again(
        self, turn: TurnRecord, key: str, by_asker: bool = False
    ) -> tuple[str, bool]:
        """Puts the turn's question and files at the end of its chat's inbox, once for each key.

        It stops the earlier answer and cancels its prompts. `by_asker`, it also cancels what any
        question of theirs would. Returns the new turn, and whether this call made it.
        """
        link = self.shards.of_chat(turn.chat)
        if turn.kind != "question":
            raise InvalidInput(f"turn {turn.id} holds no question that could be asked again")
        again = turn_id(turn.chat, key)
        await self._copy_files(turn, again)
        verdict = await link.admit(
            "ask_again",
            earlier=turn.id,
            turn=again,
            question_fields=(*QUESTION_FIELDS, "sent"),
            remarks="".join(f"{remark} " for remark in await self._remarks_to(turn)) or None,
            by_asker=by_asker,
            depth=self.limits.inbox_depth,
        )
        if verdict == "gone":
            raise NotFound(f"turn {turn.id} has expired")
        if verdict == "full":
            raise InboxFull(
                f"{self.limits.inbox_depth} messages already wait in this chat, which is the limit"
            )
        return again, verdict == "accepted"

    async def forget_replaced(
        self, retry: TurnRecord, history: list[list[ModelMessage]]
    ) -> list[list[ModelMessage]]:
        """Removes from the history the exchange that a retry replaces, and returns the rest."""
        link, earlier = self.shards.of_chat(retry.chat), retry.retry_of
        for place in reversed(range(len(history))):
            question = history[place][0]
            # The watchdog and version 1 do not name the turn, so there the words must do.
            has_its_words = own_words(question.text) == own_words(retry.question)
            if question.turn == earlier or (
                not question.turn and retry.attempt == 1 and has_its_words
            ):
                key = link.key("history", retry.chat)
                entry = await link.command("LINDEX", key, place - len(history))
                if entry and codec.load(list[ModelMessage], entry) == history[place]:
                    await link.command("LREM", key, -1, entry)
                return history[:place] + history[place + 1 :]
        return history

    async def _remarks_to(self, turn: TurnRecord) -> list[str]:
        """The messages that steered the turn, and those that resumed it after prompts."""
        heard = dict(turn.heard)
        while turn.resumed_as and (later := await Turns(self.shards).get(turn.resumed_as)):
            heard, turn = heard | later.heard, later
        return list(heard)

    async def _copy_files(self, turn: TurnRecord, again: str) -> None:
        link = self.shards.of_chat(turn.chat)
        files, quota = Files(self.shards), Quota(self.shards, self.limits)
        for media in (attachment.media for attachment in turn.message.files):
            if not (file := await files.load(turn.id, media)):
                raise NotFound(f"the files of turn {turn.id} have expired, so they must be resent")
            await link.check_room()
            sizes = {media.ref: len(file.data)}
            async with quota.storing(Address.parse(turn.chat), turn.sender, again, sizes):
                await files.stage(turn.chat, again, media.ref, file.data)
