"""Every list has pages, and a token that is limited to accounts finds only theirs in them."""

import itertools
import json
import random
from datetime import timedelta

import pytest

from lastword.settings import CATALOG
from lastword_producer.ingress.pipeline import Pipeline
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import Caller, Forbidden
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import Final
from lastword_shared.model.usage import Cost, today
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import Message
from lastword_shared.store import Store
from lastword_shared.store.fleet.providers import name_for
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.store.lists import paging
from lastword_shared.store.lists.paging import ListQuery, SortedList
from lastword_shared.store.people.access import Stranger
from lastword_shared.store.turns.attempts import Batch, Closing

PEOPLE = 5
LISTS = {
    "list_dead": ("turns", {}),
    "list_failed": ("turns", {}),
    "list_scheduled": ("scheduled", {}),
    "find_chats": ("chats", {}),
    "find_chats by name": ("chats", {"sender": "ada"}),
    "find_turns": ("turns", {"sender": "ada"}),
    "list_refused": ("refused", {}),
    "get_usage": ("rows", {}),
    "get_usage by chat": ("rows", {"by": "chat"}),
}


class Fleet:
    def __init__(self, store):
        self.store, self._leases, self._numbers = store, {}, itertools.count()

    async def run(self, name, accounts=None, **arguments):
        caller = Caller("reader", accounts=accounts and frozenset(accounts))
        context = Context.of(self.store, CATALOG, caller)
        return await OPERATIONS[name.split()[0]].run(context, **arguments)

    async def pages(self, name, rows, accounts=None, **arguments):
        found, after = [], None
        while after or not found:
            report = await self.run(name, accounts, after=after, **arguments)
            found.append(report[rows])
            after = report["next"]
        return found

    async def ask(self, chat, person="1", name="Ada", text="Where is it?"):
        sender, number = Person(person, name), str(next(self._numbers))
        message = Message(chat=chat, id=number, sender=sender, text=text, sent_at=1000)
        assert await Pipeline(chat.account, (person,), self.store, self.store.settings).hand_in(
            message
        )

    async def end(self, status, dead=None):
        """Ends the one question that waits, and returns its attempt."""
        (attempt,), _ = await self.store.turns.claim(1, max_tries=3)
        await self.store.turns.publish([Batch(attempt, closing=Closing(Final((), status)))])
        chat = Address.parse((await self.store.turns.get(attempt.turn)).chat)
        self._leases[chat] = self._leases.get(chat) or await self.store.chats.take(chat)
        await self.store.chats.ack(self._leases[chat], attempt.turn, [], dead=dead)
        return attempt

    async def fill(self, account):
        """Each person has a failed turn, a dead one, a scheduled one and some usage."""
        for person in map(str, range(PEOPLE)):
            chat, name = Address(account, person), f"Ada of {account}"
            for ending in (("failed", None), ("done", "blocked")):
                await self.ask(chat, person, name)
                attempt = await self.end(*ending)
            await self.store.schedule.add_question(chat, "Later?", "key", 4_000_000_000)
            await self.store.usage.charge(attempt.turn, chat, Person(person, name), Cost(1, 5, 5))
            await self.store.access.set_rule(account, f"9{person}", "deny")
            stranger = Stranger(f"7{person}", f"Zoë {person}", f"{account}:7{person}")
            await self.store.access.note_refused(account, stranger)
        return attempt


@pytest.fixture
def fleet(make_settings, store, monkeypatch):
    monkeypatch.setattr(paging, "BATCH", 3)
    accounts = {
        name: {"platform": "telegram", "token": f"{number}:token", "allowed_users": "1"}
        for number, name in enumerate(("acme", "acme2"), 1)
    }
    return Fleet(Store(make_settings(accounts=accounts), store.shards))


def flat(pages):
    return sorted(json.dumps(row) for page in pages for row in page)


async def test_the_pages_of_each_list_are_full_and_add_up_to_it(fleet):
    await fleet.fill("acme"), await fleet.fill("acme2")
    for name, (rows, filters) in {
        **LISTS,
        "list_rules": ("rules", {"account": "acme"}),
        "find_turns of a chat": ("turns", {"chat": "acme:1"}),
        "list_scheduled of a chat": ("scheduled", {"chat": "acme:1"}),
    }.items():
        whole = await fleet.pages(name, rows, **filters)
        assert len(whole) == 1 and whole[0], name
        for limit in (1, 3):
            pages = await fleet.pages(name, rows, limit=limit, **filters)
            assert flat(pages) == flat(whole), name
            assert all(len(page) == limit for page in pages[:-1]) and pages[-1], name


async def test_no_list_of_a_narrow_token_changes_with_another_account(fleet):
    async def read_all():
        reports = {"status": await fleet.run("get_status", ["acme"])}
        for waiting in reports["status"]["latest_failed"]:
            del waiting["seconds"]
        for name, (_, filters) in LISTS.items():
            first = await fleet.run(name, ["acme"], limit=3, **filters)
            second = await fleet.run(name, ["acme"], limit=7, after=first["next"], **filters)
            reports[name] = first, second
            assert (len(first[LISTS[name][0]]), second["next"]) == (3, None)
        return reports

    await fleet.fill("acme")
    alone = await read_all()
    attempt = await fleet.fill("acme2")
    await fleet.ask(Address("acme2", "1"))
    await fleet.store.fleet.heartbeat(["agent"])
    for provider in ("shared", name_for("own", "acme2")):
        assert await fleet.store.providers.note_fault(provider, attempt, "overloaded", 9, 3)
    assert await read_all() == alone
    assert (alone["list_dead"][0]["total"], alone["status"]["backlog"]["dead"]) == (PEOPLE, PEOPLE)
    with pytest.raises(Forbidden):
        await fleet.run("get_trend", ["acme"])


async def test_a_narrow_status_counts_as_the_fleets_does_and_names_no_worker(fleet):
    attempt = await fleet.fill("acme")
    for chat in "12":
        await fleet.ask(Address("acme", chat))
    (running,), _ = await fleet.store.turns.claim(1, max_tries=3)
    await fleet.store.intake.notify(Address("acme", "3"), Notice.verbatim("Noted."))
    await fleet.store.providers.note_fault(name_for("own", "acme"), attempt, "overloaded", 9, 3)
    await fleet.store.fleet.heartbeat(["agent"])
    wide, narrow = [await fleet.run("get_status", accounts) for accounts in (None, ["acme"])]
    assert narrow["backlog"] == wide["backlog"]
    assert (narrow["backlog"]["jobs"], narrow["backlog"]["jobs_waiting"]) == (2, 1)
    assert narrow["oldest_unacked_final"]["id"] == wide["oldest_unacked_final"]["id"]
    assert [down["name"] for down in narrow["providers_down"]] == ["own"]
    timeline = await fleet.run("get_timeline", ["acme"], turn=running.turn)
    turns = await fleet.run("find_turns", ["acme"], sender="ada")
    worker = fleet.store.shards.worker
    assert (worker in str(wide), worker in str([narrow, timeline, turns])) == (True, False)


@pytest.mark.parametrize("is_descending", [False, True])
async def test_no_row_is_skipped_or_doubled_while_tied_rows_come_and_go(fleet, is_descending):
    shards, chance = fleet.store.shards, random.Random(1)
    chats = [f"acme:{letter}{number}" for letter in "aBé_" for number in range(30)]
    chance.shuffle(chats)
    coming, staying = chats[:40], set(chats[40:])

    async def write(command, *words):
        link = shards.of_chat(words[-1])
        await link.command(command, link.key("due"), *words)

    for chat in chats[40:]:
        await write("ZADD", chance.randrange(3), chat)
    due, seen, after = SortedList(shards, "due", is_descending=is_descending), [], None
    while after or not seen:
        page = await due.page(ListQuery(4, after))
        seen, after = seen + page.rows, page.next
        for gone in (page.rows[-1], chance.choice(chats[40:])):
            await write("ZREM", gone)
            staying.discard(gone)
        await write("ZADD", chance.randrange(3), coming.pop())
    assert len(staying) > 30
    assert (len(seen), staying - set(seen)) == (len(set(seen)), set())


async def test_someone_who_changed_their_name_is_on_one_page(fleet):
    link = fleet.store.shards.of_chat("acme:1")
    for at, person in enumerate(["1\tOld", "2\tBob", "3\tCy", "1\tNew"], 1):
        await link.command("ZADD", link.key("people"), at, f"acme:1\t{person}")
    pages = await fleet.pages("find_chats", "chats", limit=1)
    assert [row["name"] for (row,) in pages] == ["New", "Cy", "Bob"]


async def test_a_cursor_of_no_list_or_of_another_is_refused(fleet):
    await fleet.fill("acme")
    other = (await fleet.run("list_failed", limit=1))["next"]
    for cursor in (other, other[:-3], "é", "5", "W10"):
        with pytest.raises(InvalidInput, match="no cursor of this list"):
            await fleet.run("list_dead", after=cursor)
    assert await fleet.run("list_dead", after=paging.Position(True, "x").as_cursor("dead"))


async def test_a_command_says_how_to_get_its_next_page(fleet, cli):
    await fleet.fill("acme")
    first = (await cli("dead", "list", "--limit", "3")).out
    assert "These are 3 of 5 dead letters." in first
    last = (await cli("dead", "list", *first.split()[-2:])).out
    assert ("These are 2 of 5" in last, "--after" in last) == (True, False)


async def test_rows_name_the_person_and_the_question(fleet, cli):
    await fleet.fill("acme")
    for name, rows in [("list_dead", "turns"), ("list_failed", "turns")]:
        (row,) = (await fleet.run(name, limit=1))[rows]
        named = row["person"], row["person_name"], row["question"]
        assert named == ("4", "Ada of acme", "Where is it?")
    (row,) = (await fleet.run("list_scheduled", chat="acme:2"))["scheduled"]
    assert (row["person"], row["person_name"], row["preview"]) == ("2", "Ada of acme", "Later?")
    for command in ("dead list", "failed", "scheduled"):
        assert "Ada of acme" in (await cli(*command.split())).out


async def test_all_of_an_accounts_letters_are_retried_and_no_others(fleet):
    await fleet.fill("acme"), await fleet.fill("acme2")
    some = await fleet.run("retry_all_dead", ["acme"], limit=2)
    assert (some["retried"], some["left"], "do this again" in some["summary"]) == (2, 3, True)
    assert (await fleet.run("retry_all_dead", account=""))["retried"] == 0
    rest = await fleet.run("retry_all_dead", account="acme")
    assert rest == {"retried": 3, "refused": [], "left": 0, "summary": "Retried 3 dead letters."}
    left = (await fleet.run("list_dead"))["turns"]
    assert [turn["chat"] for turn in left] == [f"acme2:{person}" for person in range(PEOPLE)]


async def test_a_refused_stranger_is_found_by_id_or_name(fleet):
    await fleet.fill("acme")
    for wanted, ids in [("ZOE 3", ["73"]), ("acme:71", ["71"]), ("70", ["70"]), ("Bob", [])]:
        found = (await fleet.run("list_refused", sender=wanted))["refused"]
        assert [row["id"] for row in found] == ids


async def test_usage_tells_the_erased_from_programs(fleet, cli):
    for number, person in enumerate([Person(), Person("1", "Ada")], 1):
        await fleet.store.usage.charge(str(number), Address("acme", "1"), person, Cost(1, number))
    await fleet.run("forget_person", account="acme", person="1")
    rows = (await fleet.run("get_usage"))["rows"]
    assert [(r["person"], "is_erased" in r, r["tokens"]) for r in rows] == [
        ("", True, 2),
        ("", False, 1),
    ]
    shown = (await cli("usage")).out
    assert shown.index("(erased)") < shown.index("(a program)")


async def test_usage_takes_a_period_in_the_fleets_zone(store, make_settings, cli):
    zone = "Pacific/Kiritimati"
    fleet = Fleet(Store(make_settings(time_zone=zone, usage_days=5), store.shards))
    days = [str(today(zone) - timedelta(back)) for back in range(7)]
    for back, day in enumerate(days[:3]):
        charge = {"chat": "acme:1", "person": "1", "name": "", "lifetime": 60_000}
        await store.link.script("charge", turn=day, day=day, cost=[1, 10**back, 0, 0, 0], **charge)

    async def used(**period):
        report = await fleet.run("get_usage", **period)
        return report["total"]["tokens"], report["warning"]

    assert await used(from_=days[1]) == (11, None)
    assert await used(from_=days[2], to=f" {days[1]} ") == (110, None)
    assert await used(to=days[1], days=1) == (10, None)
    assert await used(from_=f"{days[1]}T10:00:00Z") == (1, None)
    assert await used(from_=f"{days[1]}T10:00:00 14:00") == (11, None)
    assert await used(from_="9999-12-31") == (0, None)
    warning = (
        f"Usage is kept for 5 days (usage_days), so the days before {days[4]} are not counted."
    )
    assert await used(from_=days[5]) == (111, warning)
    for period, cause in [
        ({"from_": days[0], "to": days[1]}, "ends before it begins"),
        ({"from_": days[0], "days": 1}, "either from or days"),
        ({"to": "31.12.2026"}, "to must be a day"),
        ({"to": "0001-01-01"}, "since 1970"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await used(**period)
    assert (
        "are not counted" in (await cli("usage", "--from", "2020-01-01", "--to", "2020-02-01")).out
    )


async def test_status_shows_the_sinks_to_a_wide_caller_alone(fleet, cli):
    store = fleet.store
    for link in store.shards:
        await store.journal.register(link, ["hook:crm"], 60)
    assert "hook:crm, up to date; NO WATCHDOG SERVES IT" in (await cli("status")).out
    await fleet.ask(Address("acme", "1"))
    for link in store.shards:
        reader = SinkReader(link, "hook:crm", 60)
        assert await reader.acquire()
        await reader.report("HTTP 503")
    assert " s behind; HTTP 503" in (await cli("status")).out
    assert (await fleet.run("get_status", ["acme"]))["sinks"] == []
