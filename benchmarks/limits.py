"""How long one command can hold up Redis, with each limit at its default maximum."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from itertools import islice

from benchmarks.fleet import fleet
from lastword_producer.writing.publisher import Publisher
from lastword_shared.model.address import Address, Person
from lastword_shared.model.checkpoints import CHANGED_CHARACTERS, MOST_CHANGES, CheckpointLog
from lastword_shared.model.events import Final, Segment, Tool
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.model.model_text import NAME_CHARACTERS
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    MOST_PROMPTS,
    PROMPT_CHARACTERS,
    Prompt,
    ready_to_ask,
)
from lastword_shared.model.recurrence import Recurrence
from lastword_shared.model.turn import turn_id
from lastword_shared.model.usage import Cost
from lastword_shared.notices import Notice
from lastword_shared.platform.adapter import Budget, Priority
from lastword_shared.redis.scripts import compile_script, script_paths
from lastword_shared.settings import Settings
from lastword_shared.store.hosted.chats import MOST_ENTRIES, Changes
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.intake.schedule import Terms
from lastword_shared.store.journal.journal import trim_journal
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.people.askers import AskerEntry
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.store.people.index import StoredChat
from lastword_shared.store.people.redaction import Redaction, sift_events
from lastword_shared.store.prompts.prompts import OPEN_IN_A_CHAT
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.store.turns.follow import Followers
from lastword_workers.watchdog import Watchdog

TARGET_MS = 20
ROUNDS = 3
SETTINGS = Settings()
LIMITS = SETTINGS.limits
CHAT = Address("some", "chat")
WIDE = "🦊"
"""No character takes more bytes."""


async def _writer(store, chat=CHAT):
    # The publisher has no ticker here, so each scene says when to write.
    publisher = Publisher(store, SETTINGS)
    writer = await publisher.open(chat, turn_id(str(chat), None))
    await publisher.close()
    return writer


async def _finish(writer):
    await writer.finish(Closing(Final(writer.segments, media=tuple(writer.media))))
    return writer.attempt.turn


async def _ack_all(store, dead=None):
    lease, entries = await store.chats.take(CHAT), defaultdict(list)
    for event in await store.chats.read(lease, pending=True, listen=False):
        entries[event.turn].append(event.id)
    for turn, ids in entries.items():
        await store.chats.renew([lease])
        await store.chats.ack(lease, turn, ids, dead=dead)
    await store.chats.release(lease)


async def widest_turn(store):
    writer = await _writer(store)
    writer.reasoning(WIDE * LIMITS.turn_chars)
    writer.text(WIDE * LIMITS.turn_chars)
    await writer.save({"checkpoint": "x" * SETTINGS.agent.max_steps * LIMITS.tool_result_chars})
    await store.turns.load(writer.attempt.turn, 1, 1)
    turn = await _finish(writer)
    await store.inspector.snapshot(turn)
    await _ack_all(store, dead="blocked")
    await store.inspector.retry(turn)


async def longest_job(store):
    """A checkpoint of 1 MB with as many changes as it may have."""
    writer, log = await _writer(store), CheckpointLog()
    messages = ["x" * 1_000_000]
    for _ in range(2 * MOST_CHANGES):
        messages.append("x" * (CHANGED_CHARACTERS // MOST_CHANGES - 50))
        await writer.save(log.fields_for({"messages": messages}))
    await store.turns.load(writer.attempt.turn, 1, 1)
    await _finish(writer)


async def longest_stream(store):
    """A turn has an event for each tick of its time limit, and Redis was away for them all."""
    writer = await _writer(store)
    for _ in range(int(LIMITS.turn_seconds * 20)):
        writer.text("word " * 4)
        writer.batch()
    turn = await _finish(writer)
    await store.sweeper.events_of(await store.turns.get(turn))
    await _ack_all(store)
    await forget_chat(store, CHAT)


async def erasure_in_a_group(store):
    """One of 20,000 people is erased from a chat that has the longest stream."""
    members = (word for n in range(20_000) for word in (0, f"{CHAT.account}\t{n}\t{CHAT}"))
    for _ in range(20):
        await store.link.command("ZADD", store.link.key("traces"), *islice(members, 2000))
    writer = await _writer(store)
    for _ in range(int(LIMITS.turn_seconds * 20)):
        writer.text("word " * 4)
        writer.batch()
    await _finish(writer)
    redaction = Redaction(store, StoredChat(store.shards, str(CHAT)), CHAT.account, "1", ())
    await redaction.sift()
    await redaction.outdate()
    await sift_events(redaction.chat)
    await store.index.prune_account(store.link, CHAT.account)


async def most_files(store):
    data = random.Random(0).randbytes(LIMITS.file_bytes)
    photos = [File("a.png", data, "image/png")] * LIMITS.files_per_turn
    await store.intake.accept(Address("some", "asker"), PlainQuestion(files=photos))
    await forget_chat(store, Address("some", "asker"))
    writer = await _writer(store)
    for photo in photos:
        await writer.file(photo)
    turn = await _finish(writer)
    await _ack_all(store, dead="blocked")
    again, _ = await store.inspector.retry(turn)
    await _ack_all(store)
    await store.link.script("shed", turns=[again], age=0, whole=True)
    await forget_chat(store, CHAT)


async def full_history_and_inbox(store):
    agent, question = SETTINGS.agent, PlainQuestion(WIDE * LIMITS.question_chars)
    said = [ModelMessage("user", WIDE * (agent.history_chars // agent.history_turns))]
    for _ in range(agent.history_turns):
        await (await _writer(store)).finish(Closing(Final(), said))
    for _ in range(LIMITS.inbox_depth):
        turn = await store.intake.accept(CHAT, question)
    await store.turns.load(turn, agent.history_turns, agent.history_chars)
    await store.intake.unfinished(CHAT)
    await store.deletions.take_out(CHAT, "1")
    await store.moves.carry(CHAT, Address(CHAT.account, "moved"))


async def deepest_backlog(store):
    """The chat is full of open turns, of which 200 are as long as a turn may be."""
    for n in range(LIMITS.open_turns):
        writer = await _writer(store)
        writer.text("x" * (LIMITS.turn_chars if n < 200 else 1))
        await _finish(writer)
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
    turn, key = await _finish(await _writer(store)), store.link.key
    lists = key("turns", str(CHAT)), key("seen", str(CHAT))
    for first in range(0, 100_000, 1000):
        await store.link.command("EVAL", clone, 2, *lists, key("turn", turn), turn, first)
    await store.intake.stop(CHAT, key="once")
    await forget_chat(store, CHAT)


async def fullest_workers(store):
    """An agent has as many turns as it may, and a delivery worker as many chats."""
    chats = [Address("some", str(n)) for n in range(SETTINGS.delivery.max_chats)]
    await asyncio.gather(*(store.intake.accept(chat, PlainQuestion("Hello?")) for chat in chats))
    publisher, writers, leases = Publisher(store, SETTINGS), [], []
    while attempts := (await store.turns.claim(SETTINGS.agent.max_turns, 5))[0]:
        writers += map(publisher.writer, attempts)
    for writer in writers:
        writer.text("word " * 200)
    await asyncio.sleep(1.5)
    await publisher.close()
    while claimed := (await store.chats.claim(50, len(leases))).leases:
        leases += claimed
    await store.chats.renew(leases)
    for lease in leases:
        await store.chats.permit_call(lease, CHAT, [Budget("bot", 1)], Priority.FINAL, "", "{}")
    await store.fleet.backlog()
    await Watchdog(store, SETTINGS).sweep()


async def fullest_schedule(store):
    """A chat has all the scheduled answers that it may, of which ten are as wide as a turn may be,
    and 1,000 other chats have a question each. They are all due at once, and every other recurs."""
    terms = Terms(), Terms(Recurrence("0 9 * * *", "Europe/Berlin"))
    for n in range(LIMITS.scheduled_turns):
        final = Final((Segment(WIDE * (LIMITS.turn_chars if n < 10 else 1)),))
        turn = turn_id(str(CHAT), str(n))
        await store.schedule.add_answer(CHAT, turn, 0, final, {}, True, terms[n % 2])
    for n in range(1000):
        await store.schedule.add_question(
            Address("some", str(n)), WIDE * 200, "key", 0, terms[n % 2]
        )
    await store.schedule.list_waiting(None, ListQuery(1000))
    while await store.schedule.start_due(store.link):
        pass


async def most_prompts(store):
    """Turns end with as many and as long prompts as they may, and one question cancels them."""
    prompt = Prompt(WIDE * PROMPT_CHARACTERS, (APPROVE, DENY))
    saved = "x" * SETTINGS.agent.max_steps * LIMITS.tool_result_chars
    for _ in range(OPEN_IN_A_CHAT // MOST_PROMPTS):
        writer = await _writer(store)
        turn = writer.attempt.turn
        prompts = ready_to_ask([prompt] * MOST_PROMPTS, str(CHAT), turn, "ann", time.time())
        await writer.save({"saved": saved, "resume_as": turn_id(str(CHAT), turn)})
        await writer.finish(Closing(Final(prompts=prompts), asker="ann"))
    await store.prompts.waiting(CHAT)
    while await store.prompts.cancel_own(CHAT, "ann"):
        pass
    await forget_chat(store, CHAT)


async def most_people(store):
    """5,000 people have asked on one day. They are searched, and their usage is read."""
    for n in range(5000):
        chat, person = Address("some", str(n)), Person(str(n), WIDE * NAME_CHARACTERS)
        asker = AskerEntry(str(chat), person.id, person.name, time.time())
        await store.link.command(
            "ZADD", store.link.key("people"), asker.asked_at * 1000, asker.member
        )
        await store.usage.charge(str(n), chat, person, Cost(1, 1000, 1000))
    await store.people.list_chats("1", ListQuery(10))
    await store.people.forget("some", "1")
    await store.usage.forget(lambda row: row.person.id == "1")


async def fullest_hosted_chat(store):
    """It has all the entries and files that it may keep, and more come."""
    data = random.Random(0).randbytes(LIMITS.file_bytes)
    for n in range(MOST_ENTRIES + 1):
        await store.hosted.add(CHAT, str(n), WIDE * 8000)
    for n in range(LIMITS.files_per_turn + 1):
        await store.hosted.add(CHAT, f"file{n}", "{}", data)
    changes = Changes(has_more=True)
    while changes.has_more:
        changes = await store.hosted.read(CHAT, changes)
    await forget_chat(store, CHAT)


async def fullest_journal(store):
    """Ten sinks are behind by 1,000 turns, ten as wide as a turn may be, and 2,000 lines wait."""
    readers = [SinkReader(store.link, f"hook:{n}", 30 * 86_400) for n in range(10)]
    for reader in readers:
        await reader.acquire()
    for n in range(1000):
        writer = await _writer(store)
        writer.text(WIDE * (LIMITS.turn_chars if n < 10 else 1))
        for call in range(1000 if n == 10 else 0):
            writer.tool(Tool(str(call), "look"))
        await _finish(writer)
        await _ack_all(store)
    for _ in range(2000):
        await store.journal.record_action("set_rule", token="ci", chat=str(CHAT), subject="1")
    await store.journal.record_erasure(CHAT.account, person="1")
    for reader in readers:
        while await reader.acquire() and (entries := await reader.read(1000)):
            await reader.load(entries)
            await reader.ack(entries)
    await trim_journal(store.link, needs_room=True)


SCENES = [
    widest_turn,
    longest_job,
    longest_stream,
    erasure_in_a_group,
    most_files,
    full_history_and_inbox,
    deepest_backlog,
    oldest_chat,
    fullest_workers,
    fullest_schedule,
    most_prompts,
    most_people,
    fullest_hosted_chat,
    fullest_journal,
]


async def _play(running, scene, names):
    """Returns the longest run of each script and of each plain command, in milliseconds."""
    await running.redis("FLUSHALL")
    await running.redis("SLOWLOG", "RESET")
    await scene(running.store)
    longest = defaultdict(float)
    for _, _, microseconds, words, client, _ in await running.redis("SLOWLOG", "GET", -1):
        # These four only set a scene up, and a command with no client is one inside a script.
        if words[0] not in ("EVAL", "XTRIM", "HSET", "SLOWLOG") and client != "?:0":
            name = names[words[1]] if words[0] == "EVALSHA" else words[0]
            longest[name] = max(longest[name], microseconds / 1000)
    return longest


async def longest_script():
    """The longest script or command in SLOWLOG, with each limit at its maximum."""
    logging.disable(logging.WARNING)  # The watchdog reports each repair that a scene provokes.
    # SLOWLOG does not count the time that Redis takes to sync, so the scenes do without it.
    async with fleet(appendfsync="no") as running:
        for setting in (
            ("slowlog-log-slower-than", 200),
            ("slowlog-max-len", 100_000),
            ("auto-aof-rewrite-percentage", 0),
        ):
            await running.redis("CONFIG", "SET", *setting)
        names = {}
        for name in script_paths():
            link = running.store.link
            _, source = compile_script(name, link.key, SETTINGS.retention_seconds, link.is_role)
            names[await running.redis("SCRIPT", "LOAD", source)] = name
        worst = 0
        for scene in SCENES:
            rounds = [await _play(running, scene, names) for _ in range(ROUNDS)]
            # SLOWLOG counts the time for which Redis had no core, which only ever adds to a figure.
            best = {name: min(each[name] for each in rounds) for name in list(rounds[0])}
            top = sorted(best, key=best.get, reverse=True)[:4]
            print(
                f"  {scene.__name__}: {', '.join(f'{n} {best[n]:.1f} ms' for n in top)}", flush=True
            )
            worst = max(worst, *best.values())
    print(f"  longest: {worst:.1f} ms, of {TARGET_MS} allowed")
    return worst <= TARGET_MS
