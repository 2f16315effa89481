"""Erases single turns, or only their answers, from a chat that goes on. All is safe to repeat.

A turn is tainted if its model read a quotation of someone who is erased. Its answer may repeat
that, so it is kept out of the history and is erased once its chat has it. Until then it is listed.
"""

import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lastword_shared import codec
from lastword_shared.protocol.events import Final, Segment
from lastword_shared.protocol.ledger import Ledger, key_prefix
from lastword_shared.protocol.passages import ERASED
from lastword_shared.protocol.prompts import Decision, Prompt
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store import Store
from lastword_shared.store.link import Link, ms
from lastword_shared.store.stored_chat import StoredChat, StoredTurn, copies_of

TAINTED_AT_ONCE = 1000


async def end_turn(store: Store, chat: StoredChat, turn: str) -> bool:
    """Stops a turn and cancels its prompts, so that its chat keeps no cursor and no button.

    Tells whether it is ready to be erased. Nothing resumes from it.
    """
    if not (stored := await chat.turn(turn)) or stored.record.state == "queued":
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
    await store.erasures.mark_answers(chat.address, _pages_of(stored.record))
    erased = await chat.link.script("erase_turn", chat=chat.name, turn=turn, pages=key_prefix(turn))
    return bool(erased)


async def hosted_pages(chat: StoredChat, turn: TurnRecord) -> list[str]:
    """An entry's id is the key of its send, so this also finds one that has no receipt yet."""
    entries = await chat.link.command("ZRANGE", chat.key("hosted_order"), 0, -1)
    return [entry for entry in entries if entry.startswith(key_prefix(turn.id))]


def _pages_of(turn: TurnRecord) -> list[str]:
    """The platform's ids of the turn's messages."""
    pages = codec.load(Ledger, turn.receipts or "{}").pages
    return [page.message_id for page in pages if page.message_id]


async def sift_events(chat: StoredChat) -> None:
    """Leaves the chat's stream only the events of turns that are still there."""
    token, place = secrets.token_hex(8), ("0", "")
    while place:
        after, erased_at = place
        place = await chat.link.script(
            "sift_events", chat=chat.name, token=token, after=after, erased_at=erased_at
        )


async def rewrite_turn(chat: StoredChat, turn: StoredTurn, changes: Mapping[str, str]) -> bool:
    """False if the turn has changed or moved on since it was read, and nothing was written."""
    changes = {name: turn.fields[name] for name in ("state", "attempt")} | dict(changes)
    values = (text for name, new in changes.items() for text in (turn.fields.get(name, ""), new))
    names = list(changes)
    return bool(await chat.link.script("rewrite_fields", *values, turn=turn.record.id, names=names))


async def show_again(store: Store, chat: StoredChat, turn: TurnRecord) -> None:
    """Has delivery write a turn's pages in a hosted chat again, as the turn now reads."""
    for page in await hosted_pages(chat, turn):
        await store.chats.report_late_write(turn.id, chat.address, page)


async def taint(link: Link, turn: str) -> None:
    await link.command("ZADD", link.key("tainted"), "NX", ms(time.time()), turn)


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
    changes = _without_answer(turn, keeps_prompts=record.is_asking)
    if changes := {name: new for name, new in changes.items() if new != turn.fields[name]}:
        await store.files.drop(record.id, [m.ref for m in (record.final or Final()).media])
        if not await rewrite_turn(chat, turn, changes | {"erased_at": str(ms(time.time()))}):
            return False
        changed.add(chat)
        await show_again(store, chat, record)
    if record.is_asking:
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

    def blank(prompt: Prompt) -> Prompt:
        return replace(prompt, text=ERASED, detail="")

    record, final = turn.record, codec.load(Final, turn.fields["final"])
    segments = tuple(Segment(each.text and ERASED, tools=each.tools) for each in final.segments)
    prompts = final.prompts if keeps_prompts else tuple(map(blank, final.prompts))
    final = replace(final, segments=segments, media=(), prompts=prompts)
    changes: dict[str, object] = {"final": final.as_json()}
    for name, decided in turn.decisions.items():
        if name == "decided" or not keeps_prompts:  # The others have yet to run.
            changes[name] = [(blank(prompt), made) for prompt, made in decided]
    for place, prompt in enumerate(() if keeps_prompts else record.prompts):
        changes[f"prompt:{place}"] = replace(blank(prompt), decision=None)
    return {name: codec.dump(value) for name, value in changes.items()}
