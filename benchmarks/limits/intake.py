"""Scenes of questions that arrive and wait."""

import time

from lastword_shared.model.address import PERSON_ID_CHARACTERS, Address, Person
from lastword_shared.model.events import Final, Segment
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.recurrence import Recurrence
from lastword_shared.model.request import Passage, StoredMessage
from lastword_shared.model.turn import turn_id
from lastword_shared.settings import Settings
from lastword_shared.store.intake.questions import OpenQuestion, Part, PlainQuestion
from lastword_shared.store.intake.schedule import ScheduleOptions
from lastword_shared.store.intake.spool import SHARES, Spool, SpoolEntry
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.people.erasure import forget_person
from lastword_shared.store.people.index import StoredChat
from lastword_shared.store.people.redaction import erase_turn, rewrite_turn
from lastword_shared.store.turns.attempts import Closing
from .steps import CHAT, LIMITS, SETTINGS, WIDE, ack_all, claim_writer, finish, open_writer


async def full_history_and_inbox(store):
    agent, question = SETTINGS.agent, PlainQuestion(WIDE * LIMITS.question_chars)
    said = [ModelMessage("user", WIDE * (agent.history_chars // agent.history_turns))]
    for _ in range(agent.history_turns):
        await (await open_writer(store)).finish(Closing(Final(), said))
    for _ in range(LIMITS.inbox_depth):
        turn = await store.intake.accept(CHAT, question)
    await store.turns.load(turn, agent.history_turns, agent.history_chars)
    await store.intake.unfinished(CHAT)
    await store.deletions.take_out(CHAT, "1")
    await store.moves.carry(CHAT, Address(CHAT.account, "moved"))


async def fullest_schedule(store):
    """A chat has all the scheduled answers that it may, of which ten are as wide as a turn may be,
    and 1,000 other chats have a question each. They are all due at once, and every other recurs."""
    scheduling = ScheduleOptions(), ScheduleOptions(Recurrence("0 9 * * *", "Europe/Berlin"))
    for n in range(LIMITS.scheduled_turns):
        final = Final((Segment(WIDE * (LIMITS.turn_chars if n < 10 else 1)),))
        turn = turn_id(str(CHAT), str(n))
        await store.schedule.add_answer(CHAT, turn, 0, final, {}, True, scheduling[n % 2])
    for n in range(1000):
        await store.schedule.add_question(
            Address("some", str(n)), WIDE * 200, "key", 0, scheduling[n % 2]
        )
    await store.schedule.list_waiting(None, ListQuery(1000))
    while await store.schedule.start_due(store.link):
        pass


async def widest_entry_of_schedules(store):
    """An entry of the settings has the widest message, and is stored, changed and taken out."""
    entry = {"chat": "api:chat", "cron": "0 9 * * *", "message": WIDE * LIMITS.turn_chars}
    for schedules in ({"entry": entry}, {"entry": entry | {"cron": "0 10 * * *"}}, {}):
        await store.schedule.configure(store.link, Settings(schedules=schedules))


def _widest_message(sender, *quoted):
    """It has the widest text, and as much again in quotations of these people."""
    share = LIMITS.question_chars // max(1, len(quoted))
    thread = [Passage("thread", WIDE * share, author=Person(each), id=each) for each in quoted]
    own = Passage("own", WIDE * LIMITS.question_chars, id=sender)
    return StoredMessage((*thread, own), 0, Person(sender))


async def _accept(store, message):
    part = Part(key := message.sender.id, key, {}, hold=60)
    await store.intake.accept_message(CHAT, message, part, reply_to="", language="")
    return turn_id(str(CHAT), key)


async def busiest_group(store):
    """It has all the talk that it may keep, and a full inbox of questions that quote 100 people.
    One is edited and deleted, and then someone whom all of them quote is erased."""
    people = [str(n).zfill(PERSON_ID_CHARACTERS) for n in range(100)]
    await store.erasures.mark_person(CHAT.account, "another")
    for person in [*people, "last"]:
        talk = Passage("overheard", WIDE * 1000, author=Person(person), id=person)
        await store.intake.overhear(CHAT, talk, 100)
    await store.intake.overheard(CHAT, 100)
    await store.intake.accept(CHAT, PlainQuestion("Sum it up."))
    for n in range(LIMITS.inbox_depth):
        turn = await _accept(store, message := _widest_message(f"asker{n}", *people))
    await store.erasures.of_people(CHAT, people)
    await store.intake.lookup(CHAT, "asker0", "edit", "asker0", edited=True)
    assert await store.intake.correct(CHAT, OpenQuestion(turn, 0, message))
    await store.deletions.take_out(CHAT, message.sender.id)
    await store.retries.find_last(CHAT, "nobody")
    await forget_person(store, CHAT.account, people[0])


async def longest_pause(store):
    """500 people write to a paused group before /new, and 500 after it. It is then handed back,
    and the first answer is erased."""
    await store.pauses.pause(CHAT, "api", reason=WIDE * 500)
    for n in range(1000):
        await _accept(store, StoredMessage((Passage("own", "Hello?"),), 0, Person(str(n))))
        await ack_all(store)
        if n == 499:
            await store.intake.accept(CHAT, PlainQuestion(kind="new"))
            await finish(await claim_writer(store))
    await store.retries.find_last(CHAT, "nobody")
    await store.pauses.resume(CHAT, "api")
    writer = await claim_writer(store)
    writer.text("Hello.")
    await writer.finish(Closing(Final(writer.segments), has_caught_up=True))
    await store.link.script("has_read_person", turn=writer.attempt.turn, person="0")
    chat = StoredChat(store.shards, str(CHAT))
    stored = await chat.turn(writer.attempt.turn)
    assert await rewrite_turn(chat, stored, {"final": WIDE * LIMITS.turn_chars})
    await erase_turn(store, chat, writer.attempt.turn)


async def fullest_spool(store):
    """An account has all the messages waiting for their files that it may have."""
    spool, most = Spool(store.shards), SHARES[-1]
    payload = "x" * (most["bytes"] // most["count"])
    now, key = time.time(), store.link.key("spooled")
    # Each addition reads all the rows, so only the last two go through the script.
    for n in range(most["count"] - 1):
        row = f"some:{n % 1000}", int(now * 1000), f"{n:032x}", len(payload), now, n
        await store.link.command("ZADD", key, 0, "\t".join(map(str, row)))
    chat = Address("some", "0")
    for name, verdict in (("a", "stored"), ("b", "account")):
        assert (await spool.add(SpoolEntry(chat, name, now, ["ann"], payload)))[0] == verdict
    await spool.abandoned()
    await spool.take_next(chat, "token", await spool.take_next(chat, "token", None))
    await spool.renew(chat, "token")


SCENES = [
    full_history_and_inbox,
    fullest_schedule,
    widest_entry_of_schedules,
    busiest_group,
    longest_pause,
    fullest_spool,
]
