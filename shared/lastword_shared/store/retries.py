"""Asking a question again, and the failed turns for which that is worth doing."""

from collections.abc import Sequence
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.errors import InboxFull, InvalidInput, NotFound
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.turn import QUESTION_FIELDS, TurnRecord
from lastword_shared.protocol.wording import own_words
from lastword_shared.settings import Limits
from lastword_shared.store.files import Files
from lastword_shared.store.ranking import list_ranked
from lastword_shared.store.records import turn_id
from lastword_shared.store.shards import Shards
from lastword_shared.store.turns import Turns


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
        return await self.ask_again(turn, f"asking {turn.id} again")

    async def find_last(self, chat: Address, sender: str) -> list[TurnRecord]:
        """The turn of the sender's last question, and then those that resumed it after prompts."""
        turn = await self.shards.of_chat(chat).script(
            "last_question", chat=str(chat), sender=sender
        )
        found = []
        while turn and (record := await Turns(self.shards).get(turn)):
            found.append(record)
            turn = record.resumed_as
        return found

    async def ask_again(
        self, turn: TurnRecord, key: str, remarks: Sequence[str] = ()
    ) -> tuple[str, bool]:
        """Puts the turn's question and files at the end of its chat's inbox, once for each key.

        Returns the new turn, and whether this call made it. It will hear `remarks` first.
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
            remarks="".join(f"{remark} " for remark in remarks) or None,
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
        self, retry: TurnRecord, history: list[list[Message]]
    ) -> list[list[Message]]:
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
                if entry and codec.load(list[Message], entry) == history[place]:
                    await link.command("LREM", key, -1, entry)
                return history[:place] + history[place + 1 :]
        return history

    async def _copy_files(self, turn: TurnRecord, again: str) -> None:
        link = self.shards.of_chat(turn.chat)
        files = Files(self.shards)
        for media in (attachment.media for attachment in turn.message.files):
            if not (file := await files.load(turn.id, media)):
                raise NotFound(f"the files of turn {turn.id} have expired, so they must be resent")
            await link.check_room()
            await files.stage(turn.chat, again, media.ref, file.data)
