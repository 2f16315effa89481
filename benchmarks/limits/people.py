"""Scenes of accounts, their people and what is kept of those."""

import random
import time
from dataclasses import replace
from itertools import islice

from benchmarks.fleet import SECRET_KEY
from lastword_shared.model import notes as note_limits
from lastword_shared.model.address import PERSON_ID_CHARACTERS, Address, PassHolder, Person
from lastword_shared.model.model_text import NAME_CHARACTERS
from lastword_shared.model.notes import Note
from lastword_shared.model.usage import Cost
from lastword_shared.settings import Settings
from lastword_shared.store.files.files import drop_copy, list_copies
from lastword_shared.store.hosted.chats import MOST_ENTRIES, Changes
from lastword_shared.store.hosted.passes import MOST_PASSES
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.notes.notes import AccountNotes, reseal_notes
from lastword_shared.store.people.access import MOST_RULES, Stranger
from lastword_shared.store.people.accounts import AccountRecord
from lastword_shared.store.people.askers import AskerEntry
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.store.people.ignored import MOST_IGNORED, IgnoredMessage
from lastword_shared.store.people.index import StoredChat
from lastword_shared.store.people.redaction import Redaction, sift_events
from lastword_shared.store.tokens.tokens import MOST_TOKENS, Token
from .steps import CHAT, LIMITS, LONGEST_CHAT, WIDE, finish, open_writer


async def erasure_in_a_group(store):
    """One of 20,000 people is erased from a chat that has the longest stream."""
    members = (word for n in range(20_000) for word in (0, f"{CHAT.account}\t{n}\t{CHAT}"))
    for _ in range(20):
        await store.link.command("ZADD", store.link.key("person_index"), *islice(members, 2000))
    writer = await open_writer(store)
    for _ in range(int(LIMITS.turn_seconds * 20)):
        writer.text("word " * 4)
        writer.batch()
    await finish(writer)
    redaction = Redaction(store, StoredChat(store.shards, str(CHAT)), CHAT.account, "1", ())
    await redaction.sift()
    await redaction.outdate()
    await sift_events(redaction.chat)
    await store.index.prune_account(store.link, CHAT.account)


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
    await store.people.drop_expired()
    await store.usage.forget(lambda row: row.person.id == "1")


async def fullest_hosted_chat(store):
    """It has all the entries, files and passes that it may keep, and more come."""
    data = random.Random(0).randbytes(LIMITS.file_bytes)
    for n in range(MOST_ENTRIES + 1):
        await store.hosted.add(CHAT, str(n), WIDE * 8000)
    for n in range(LIMITS.files_per_turn + 1):
        await store.hosted.add(CHAT, f"q_file_{n}", "{}", data)
    changes = Changes(has_more=True)
    while changes.has_more:
        changes = await store.hosted.read(CHAT, changes)
    await drop_copy(store.link, (await list_copies(store.link, CHAT))[0])
    await store.hosted.drop_sent_files(CHAT, ["q_file"])
    for n in range(LIMITS.files_per_turn):
        await store.hosted.add(CHAT, f"file{n}", "{}", data)
    for _ in range(MOST_PASSES + 1):
        token, _ = await store.passes.issue(PassHolder(CHAT, Person("ann")), 3600)
    assert await store.passes.holder_of(token)
    await forget_chat(store, CHAT)


async def fullest_notes(store):
    """A platform writes as many and as long notes as it may at once, each about another chat and
    person, just after an erasure. They are then read, sealed anew and erased."""
    count = note_limits.NOTES_AT_ONCE
    value = "x" * (note_limits.BYTES_AT_ONCE // count)
    made = {
        str(n).zfill(note_limits.NAME_CHARACTERS): Note(
            value,
            60,
            replace(LONGEST_CHAT, chat=str(n).zfill(len(LONGEST_CHAT.chat))),
            str(n).zfill(PERSON_ID_CHARACTERS),
            is_secret=True,
            made_at=time.time() - 60,
        )
        for n in range(count)
    }
    notes = AccountNotes(store.shards, Settings(secret_key=SECRET_KEY), CHAT.account)
    await store.erasures.mark_person(CHAT.account, "another")
    assert await notes.put(made, dict.fromkeys(made))
    await notes.get(*made)
    await reseal_notes(store.shards, notes.settings)
    await notes.forget(chats=[str(note.chat) for note in made.values()])


async def most_rules(store):
    """An account has all the rules that it may, and full lists of who was refused and ignored.
    It is then removed and erased."""
    name = CHAT.account
    await store.accounts.put(name, AccountRecord("web", None, "x" * 43_000))
    await store.access.announce(name, [str(n) for n in range(MOST_RULES)])
    for n in range(MOST_RULES):
        await store.access.set_rule(name, str(n), "allow")
    for n in range(2 * MOST_IGNORED + 2):
        person = Person(str(n).zfill(PERSON_ID_CHARACTERS), WIDE * NAME_CHARACTERS)
        reason = "not_addressed" if n % 2 else "not_allowed"
        await store.ignored.note(IgnoredMessage(str(LONGEST_CHAT), person, reason), time.time())
        await store.access.note_refused(name, Stranger(person.id, person.name, str(LONGEST_CHAT)))
    await store.ignored.of_account(name)
    await store.access.refused(name)
    await store.accounts.remove(name)
    await store.identities.release(name)


async def most_tokens(store):
    """An account has all the tokens that it may, each for 100 accounts, and is taken from them."""
    accounts = tuple(str(n).rjust(32, "a") for n in range(100))
    for n in range(MOST_TOKENS):
        await store.tokens.add(f"lwt_{n}", Token(str(n), ("read",), accounts, "", 0), accounts)
    turn = await finish(await open_writer(store))
    await store.tokens.note_origin(str(CHAT), turn, "0")
    await store.tokens.read_origin(turn)
    await store.tokens.withdraw_account(accounts[0])
    (entry,) = await store.link.command("ZRANGE", store.link.key("tokens"), 0, 0)
    await store.tokens.revoke(entry)


SCENES = [
    erasure_in_a_group,
    most_people,
    fullest_hosted_chat,
    fullest_notes,
    most_rules,
    most_tokens,
]
