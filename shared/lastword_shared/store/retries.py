"""Asking a question again, and the failed turns for which that is worth doing."""

from dataclasses import dataclass

from lastword_shared.errors import InboxFull, InvalidInput, NotFound
from lastword_shared.protocol.turn import QUESTION_FIELDS, TurnRecord
from lastword_shared.settings import Limits
from lastword_shared.store.files import Files
from lastword_shared.store.ranking import list_ranked
from lastword_shared.store.records import turn_id
from lastword_shared.store.shards import Shards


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

    async def ask_again(self, turn: TurnRecord, key: str) -> tuple[str, bool]:
        """Puts the turn's question and files at the end of its chat's inbox, once for each key.

        Returns the new turn, and whether this call made it. The history is left as it is.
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
            question_fields=QUESTION_FIELDS,
            depth=self.limits.inbox_depth,
        )
        if verdict == "gone":
            raise NotFound(f"turn {turn.id} has expired")
        if verdict == "full":
            raise InboxFull(
                f"{self.limits.inbox_depth} messages already wait in this chat, which is the limit"
            )
        return again, verdict == "accepted"

    async def _copy_files(self, turn: TurnRecord, again: str) -> None:
        link = self.shards.of_chat(turn.chat)
        files = Files(self.shards)
        for media in (attachment.media for attachment in turn.message.files):
            if not (file := await files.load(turn.id, media)):
                raise NotFound(f"the files of turn {turn.id} have expired, so they must be resent")
            await link.check_room()
            await files.stage(turn.chat, again, media.ref, file.data)
