"""Takes a message that its platform has deleted out of all that a model has yet to read."""

from dataclasses import dataclass, replace

from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.model.request import StoredMessage
from lastword_shared.store.files.files import Files
from lastword_shared.store.people.index import StoredChat
from .questions import Intake, OpenQuestion, asked_mark
from .sources import MOST_SEEN

MISSED_LOOK_BACK = 50


@dataclass(frozen=True)
class Deletions:
    intake: Intake

    async def take_out(self, chat: Address, message_id: str) -> None:
        """It is safe to repeat, and also keeps the message out if that is still on its way."""
        link, mark = self.intake.shards.of_chat(chat), asked_mark(message_id)
        await link.script("note_left_out", room=chat.room, turn=f"deleted:{mark}", most=MOST_SEEN)
        threads = await link.command("ZRANGE", link.key("threaded", chat.room), 0, -1)
        names = {each.partition("\t")[0] for each in threads if each.endswith(f"\t{mark}")}
        for name in {str(chat), chat.room, *names}:
            stored = StoredChat(self.intake.shards, name)
            for entry, passage in (await stored.overheard()).items():
                if passage.id == message_id:
                    await link.command("ZREM", stored.key("overheard"), entry)
            waiting = [each.turn for each in await self.intake.unfinished(stored.address)]
            missed = await link.command("ZRANGE", stored.key("missed"), -MISSED_LOOK_BACK, -1)
            for turn in [*waiting, *missed]:
                await self._take_out_of(stored, turn, message_id)

    async def _take_out_of(self, chat: StoredChat, turn: str, message_id: str) -> None:
        """Tries again only while others change the question, and not once it is too late."""
        key, tried = chat.link.key("request", turn), None
        while True:
            revision, kind, text = await chat.link.command(
                "HMGET", key, "revision", "kind", "message"
            )
            if revision in (None, tried):
                return None
            before, tried = codec.load(StoredMessage, text), revision
            if (after := _without(before, message_id)) == before:
                return None
            if not any(passage.kind == "own" for passage in after.passages):
                empty = codec.dump(replace(after, passages=()))
                await chat.link.script(
                    "withdraw", chat=chat.name, turn=turn, revision=int(revision), message=empty
                )
                continue
            question = OpenQuestion(turn, int(revision), after, kind == "too long")
            if await self.intake.correct(chat.address, question):
                refs = [file.ref for file in before.files if file not in after.files]
                return await Files(chat.shards).drop(turn, refs)


def _without(question: StoredMessage, message_id: str) -> StoredMessage:
    """A part of the question goes with what it forwards, which follows its own passage."""
    kept, is_gone = [], False
    for passage in question.passages:
        if passage.kind != "forward":
            is_gone = passage.id == message_id
        if not is_gone:
            kept.append(passage)
    return replace(question, passages=tuple(kept))
