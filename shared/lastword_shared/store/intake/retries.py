"""Asking a question again, because it failed or because its asker wants another answer."""

from dataclasses import dataclass
from functools import partial

from lastword_shared import codec
from lastword_shared.errors import Conflict, InboxFull, InvalidInput, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.redis.link import in_steps
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Limits
from lastword_shared.store.turns.attempts import Turns


@dataclass(frozen=True)
class Retries:
    shards: Shards
    limits: Limits

    async def retry_failed(self, turn: TurnRecord) -> tuple[str, bool]:
        """Asks a failed turn again, once. Returns the new turn, and whether this call made it."""
        if turn.progress.status != "failed":
            stands = (
                f"ended as {turn.progress.status}" if turn.progress.status else f"is {turn.state}"
            )
            raise InvalidInput(f"turn {turn.id} has not failed: it {stands}")
        if turn.asked_again_as:
            return turn.asked_again_as, False
        # The history names the turn from before any prompts.
        first = (await Turns(self.shards).with_earlier(turn))[-1]
        return await self.ask_again(first, f"asking {turn.id} again")

    async def find_last(self, chat: Address, sender: str) -> TurnRecord | None:
        """The turn of the sender's last question."""
        link = self.shards.of_chat(chat)
        turn = await link.script("last_question", chat=str(chat), sender=sender)
        return await Turns(self.shards).get(turn) if turn else None

    async def ask_again(
        self, turn: TurnRecord, key: str, by_asker: bool = False
    ) -> tuple[str, bool]:
        """Puts the turn's request at the end of its chat's inbox, once for each key.

        It stops the earlier answer and cancels its prompts. `by_asker`, it also cancels what any
        question of theirs would. Returns the new turn, and whether this call made it.
        """
        link = self.shards.of_chat(turn.chat)
        if turn.request.kind != "question":
            raise InvalidInput(f"turn {turn.id} holds no question that could be asked again")
        again = turn_id(turn.chat, key)
        ask = partial(
            link.admit,
            "ask_again",
            earlier=turn.id,
            turn=again,
            refs=[file.ref for file in turn.message.files],
            remarks="".join(f"{remark} " for remark in await self._remarks_to(turn)) or None,
            by_asker=by_asker,
            depth=self.limits.inbox_depth,
        )
        verdict = await in_steps(ask)
        if verdict == "gone":
            raise NotFound(f"turn {turn.id} has expired")
        if verdict == "files gone":
            raise NotFound(f"the files of turn {turn.id} have expired, so they must be resent")
        if verdict == "paused":
            raise Conflict(f"{turn.chat} is paused, so its agent answers nothing: resume it first")
        if verdict == "full":
            raise InboxFull.at(self.limits.inbox_depth, "messages already wait")
        return again, verdict == "accepted"

    async def forget_replaced(
        self, retry: TurnRecord, history: list[list[ModelMessage]]
    ) -> list[list[ModelMessage]]:
        """Removes from the history the exchange that a retry replaces, and returns the rest."""
        link, earlier = self.shards.of_chat(retry.chat), retry.retry_of
        for place in reversed(range(len(history))):
            if history[place][0].turn == earlier:
                key = link.key("history", retry.chat)
                entry = await link.command("LINDEX", key, place - len(history))
                if entry and codec.load(list[ModelMessage], entry) == history[place]:
                    await link.command("LREM", key, -1, entry)
                return history[:place] + history[place + 1 :]
        return history

    async def _remarks_to(self, turn: TurnRecord) -> list[str]:
        """The messages that steered the turn, and those that resumed it after prompts."""
        heard = dict(turn.progress.heard)
        while turn.resumed_as and (later := await Turns(self.shards).get(turn.resumed_as)):
            heard, turn = heard | later.progress.heard, later
        return list(heard)
