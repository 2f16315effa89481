"""Scenes of turns that are written and delivered."""

import random
import time

from lastword_producer.ingress.pipeline import REASON_CHARACTERS
from lastword_shared import codec
from lastword_shared.model.address import PERSON_ID_CHARACTERS, Address
from lastword_shared.model.checkpoints import CHANGED_CHARACTERS, MOST_CHANGES, CheckpointLog
from lastword_shared.model.events import Final
from lastword_shared.model.messages import File
from lastword_shared.model.receipts import LateFailure
from lastword_shared.notices import Notice
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.store.turns.follow import Followers
from lastword_workers.watchdog import Watchdog
from .steps import CHAT, LIMITS, SETTINGS, WIDE, ack_all, finish, open_writer


async def widest_turn(store):
    writer = await open_writer(store)
    writer.reasoning(WIDE * LIMITS.turn_chars)
    writer.text(WIDE * LIMITS.turn_chars)
    await writer.save({"checkpoint": "x" * SETTINGS.agent.max_steps * LIMITS.tool_result_chars})
    await store.turns.load(writer.attempt.turn, 1, 1)
    turn = await finish(writer)
    await store.inspector.snapshot(turn)
    await ack_all(store, dead="blocked")
    await store.inspector.retry(turn)


async def longest_job(store):
    """A checkpoint of 1 MB with as many changes as it may have."""
    writer, log = await open_writer(store), CheckpointLog()
    messages = ["x" * 1_000_000]
    for _ in range(2 * MOST_CHANGES):
        messages.append("x" * (CHANGED_CHARACTERS // MOST_CHANGES - 50))
        await writer.save(log.fields_for({"messages": messages}))
    await store.turns.load(writer.attempt.turn, 1, 1)
    await finish(writer)


async def longest_stream(store):
    """A turn has an event for each tick of its time limit, and Redis was away for them all."""
    writer = await open_writer(store)
    for _ in range(int(LIMITS.turn_seconds * 20)):
        writer.text("word " * 4)
        writer.batch()
    turn = await finish(writer)
    await store.sweeper.events_of(await store.turns.get(turn))
    await ack_all(store)
    await forget_chat(store, CHAT)


async def most_files(store):
    data = random.Random(0).randbytes(LIMITS.file_bytes)
    photos = [File("a.png", data, "image/png")] * LIMITS.files_per_turn
    await store.intake.accept(Address("some", "asker"), PlainQuestion(files=photos))
    await forget_chat(store, Address("some", "asker"))
    asked = await store.intake.accept(Address("some", "editor"), PlainQuestion(files=photos))
    await store.files.drop(asked, [f"in{n}" for n in range(len(photos))])
    writer = await open_writer(store)
    for photo in photos:
        await writer.file(photo)
    turn = await finish(writer)
    await ack_all(store, dead="blocked")
    again, _ = await store.inspector.retry(turn)
    await ack_all(store)
    await store.link.script("shed", turns=[again], age=0, whole=True)
    await forget_chat(store, CHAT)


async def deepest_backlog(store):
    """The chat is full of open turns, of which 200 are as long as a turn may be."""
    for n in range(LIMITS.open_turns):
        writer = await open_writer(store)
        writer.text("x" * (LIMITS.turn_chars if n < 200 else 1))
        await finish(writer)
    watchdog, followers = Watchdog(store, SETTINGS), Followers(store.shards)
    await watchdog.sweep()
    await store.intake.stop(CHAT)
    await store.intake.notify(CHAT, Notice.verbatim("Noted."))
    await followers.beginning(CHAT)
    await followers.read(CHAT, (0, 0))
    await followers.close()
    await store.chats.read(await store.chats.take(CHAT), pending=True, listen=False)
    await store.link.command("XTRIM", store.link.key("events", str(CHAT)), "MAXLEN", 0)
    await watchdog.sweep()
    await forget_chat(store, CHAT)


async def oldest_chat(store):
    """It has had 100,000 turns."""
    clone = """
    for n = ARGV[3], ARGV[3] + 999 do
      redis.call('COPY', ARGV[1], ARGV[1] .. n)
      redis.call('ZADD', KEYS[1], n, ARGV[2] .. n)
      redis.call('ZADD', KEYS[2], n, n)
    end"""
    turn, key = await finish(await open_writer(store)), store.link.key
    lists = key("turns", str(CHAT)), key("seen", str(CHAT))
    for first in range(0, 100_000, 1000):
        await store.link.command("EVAL", clone, 2, *lists, key("turn", turn), turn, first)
    await store.intake.stop(CHAT, key="once")
    await forget_chat(store, CHAT)


async def lost_turn(store):
    """The widest turn loses its producer, and the watchdog closes it."""
    writer = await open_writer(store)
    writer.text(WIDE * LIMITS.turn_chars)
    await writer.save({"checkpoint": "{}"})
    await store.turns.give_back(writer.attempt)
    turn = await store.turns.get(writer.attempt.turn)
    assert await store.sweeper.abandon(turn, Closing(Final(writer.segments)), "It was lost.")
    await ack_all(store, dead="blocked")
    await store.inspector.drop(turn.id)


async def latest_reports(store):
    """The widest turn is delivered. The platform then reports 500 of its messages as undelivered,
    and 500 people rate it."""
    writer = await open_writer(store)
    writer.text(WIDE * LIMITS.turn_chars)
    turn = await finish(writer)
    lease = await store.chats.take(CHAT)
    rated = await store.turns.get(turn)
    pages = [{"message_id": "m" * 100, "digest": "d" * 32}] * 1000
    await store.chats.save(lease, turn, codec.dump({"pages": pages}))
    await store.chats.release(lease)
    await ack_all(store)
    for n in range(500):
        failure = LateFailure(f"{n:0100}", WIDE * REASON_CHARACTERS, 1)
        assert await store.chats.report_late_failure(CHAT.account, turn, failure)
    await store.chats.report_late_write(turn, CHAT, "1")
    await ack_all(store)
    for n in range(500):
        await store.feedback.give(rated, str(n).zfill(PERSON_ID_CHARACTERS), "up", time.time())


SCENES = [
    widest_turn,
    longest_job,
    longest_stream,
    most_files,
    deepest_backlog,
    oldest_chat,
    lost_turn,
    latest_reports,
]
