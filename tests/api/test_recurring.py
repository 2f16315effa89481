"""Turns that recur. No test waits for a minute: each puts the next time into the past."""

import asyncio
import itertools
import json
import time
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import lastword
from lastword import File
from lastword.cli.doctor import examine
from lastword.local.stack import running
from lastword.platform.testing.waiting import until
from lastword_shared.model.address import Address
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import Full
from lastword_shared.store import Store
from lastword_shared.store.people.accounts import REMOVED
from lastword_shared.store.people.erasure import forget_chat, forget_person
from lastword_shared.store.turns.shedding import stored_turns
from tests.api.test_scheduling import CHAT, LASTWORD, TOMORROW
from tests.support.models import ModelServer, Say
from tests.support.operating import stored
from tests.support.sharding import on_key

SELDOM = "0 9 29 2 *"


@pytest.fixture
def come_due(store):
    """Puts a turn's next time into the past, and has a watchdog look. Returns its firings."""
    past = itertools.count(int(time.time() - 86_400) * 1000, 60_000)

    async def come_due(turn, look=True):
        record = await store.turns.get(turn)
        link, at = store.shards.of_chat(record.chat), next(past)
        await link.command("HSET", link.key("turn", turn), "scheduled_for", at)
        await link.command("ZADD", link.key("scheduled"), at, turn)
        if look:
            await store.schedule.start_due(link)
        return await firings(store, turn, record.chat)

    return come_due


async def firings(store, schedule, chat=CHAT):
    names = await on_key(store, "ZRANGE", "turns", chat, 0, -1)
    turns = [await store.turns.get(name) for name in names]
    return [turn for turn in turns if turn and turn.firing_of == schedule]


async def settled(store, turn):
    async def record():
        return (found := await store.turns.get(turn.id)).settled and found

    return await until(record)


async def is_due(client):
    (waiting,) = await client.scheduled()
    return waiting.at < datetime.now(UTC)


async def test_each_firing_is_a_turn_under_an_id_that_stays(client, start, store, come_due):
    await start("agent", "delivery")
    asked = await client.ask("api:ann", "Any news?", cron=SELDOM, key="k")
    listed = await client.scheduled()
    for count in (1, 2):
        fired = await come_due(asked.id)
        assert len(fired) == count
        turn = await settled(store, fired[-1])
        assert "Any news?" in turn.final.text and turn.may_stay_silent
    assert (await client.ask("api:ann", "Any news?", cron=SELDOM, key="k")).id == asked.id
    assert await client.scheduled() == listed
    assert await client.cancel(asked.id)
    assert await client.scheduled() == []


async def test_an_outage_gives_one_late_run_whatever_the_watchdogs(client, start, store, come_due):
    sent = await client.deliver(CHAT, "Tick.", cron="* * * * *")
    await come_due(sent.id, look=False)  # That was a day ago.
    await asyncio.gather(start("watchdog"), start("watchdog"))
    await until(lambda: firings(store, sent.id))
    (waiting,) = await client.scheduled()
    assert len(await firings(store, sent.id)) == 1
    assert abs(waiting.at.timestamp() - time.time()) <= 60


async def test_a_watchdog_that_stalls_between_its_steps_neither_loses_nor_repeats_a_time(
    client, start, store, come_due, monkeypatch
):
    sent = await client.deliver(CHAT, "Tick.", cron=SELDOM)
    link, stalled = store.shards.of_chat(CHAT), []

    async def stall(self, *arguments):
        stalled.append(arguments)

    with monkeypatch.context() as patch:
        patch.setattr(type(store.schedule), "_fire", stall)
        assert await come_due(sent.id) == []
    assert await link.command("ZADD", link.key("scheduled"), "XX", "CH", 0, sent.id)  # 5 s later.
    await store.schedule.start_due(link)
    await start("delivery")
    await settled(store, (await firings(store, sent.id))[0])
    await store.schedule._fire(*stalled[0])
    assert len(await firings(store, sent.id)) == 1


async def test_firings_do_not_pile_up_behind_one_that_waits(client, come_due):
    asked = await client.ask(CHAT, "Any news?", cron=SELDOM)
    assert [len(await come_due(asked.id)) for _ in range(3)] == [1, 1, 1]
    assert not await is_due(client)


@pytest.mark.parametrize("sections", [{"limits": {"inbox_depth": 1}}])
async def test_a_full_inbox_puts_a_question_off(client, start, store, come_due):
    waiting = [await client.ask("api:ann", text) for text in ("One?", "Two?")]
    asked = await client.ask("api:ann", "Any news?", cron=SELDOM)
    assert (await come_due(asked.id), await is_due(client)) == ([], True)
    await start("agent", "delivery")
    await waiting[-1].delivered(30)
    assert len(await come_due(asked.id)) == 1


async def test_a_full_redis_puts_it_off_and_holds_up_no_other(client, store, come_due, monkeypatch):
    sent = await client.deliver(CHAT, "Tick.", cron=SELDOM)
    once = await client.deliver(CHAT, "Once.", at="2020-01-01T00:00Z")

    async def is_full(link):
        raise Full

    with monkeypatch.context() as patch:
        patch.setattr(Link, "check_room", is_full)
        assert (await come_due(sent.id), await is_due(client)) == ([], True)
    assert (await store.turns.get(once.id)).state == "finished"
    assert len(await come_due(sent.id)) == 1


async def test_a_dead_chat_keeps_only_the_latest_dead_letters(
    client, delivery, store, telegram, come_due
):
    sent = await client.deliver(CHAT, "Tick.", cron=SELDOM)
    letters = []
    for _ in range(4):
        telegram.refuse(403, "Forbidden: bot was blocked")
        letters.append((await settled(store, (await come_due(sent.id))[-1])).id)
    assert [each.turn.id for each in await store.inspector.latest_dead(10)] == letters[-2:]


async def test_a_question_is_asked_ever_less_often_until_its_chat_is_reached_again(
    client, start, store, telegram, come_due
):
    async def fires():
        earlier, fired = await firings(store, asked.id), await come_due(asked.id)
        latest = await settled(store, fired[-1])
        return latest.id not in [each.id for each in earlier]

    await start("agent", "delivery")
    asked = await client.ask(CHAT, "Any news?", cron=SELDOM)
    blocked = telegram.refuse(403, "Forbidden: bot was blocked", times=1000)
    assert [time for time in range(10) if await fires()] == [0, 1, 2, 4, 8]
    blocked.times = 0
    await (await client.deliver(CHAT, "Hello again.")).delivered(30)
    assert await fires() and await fires()


async def test_a_firing_on_its_way_keeps_its_files_if_the_rest_is_cancelled(
    client, start, store, telegram, come_due
):
    async def schedule_a_file(data):
        async with client.turn(CHAT, cron=SELDOM, key="menu") as turn:
            await turn.file(File("menu.bin", data))
        return turn

    sent = await schedule_a_file(b"old")
    (firing,) = await come_due(sent.id)
    assert await client.cancel(sent.id)
    await schedule_a_file(b"new")
    await start("delivery")
    await settled(store, firing)
    assert [m.file for m in telegram.chats[1001].values()] == [("menu.bin", b"old")]
    assert await on_key(store, "PTTL", "files", firing.id) > 0


async def test_the_doctor_names_an_entry_whose_account_is_mistyped(make_settings, telegram):
    chats = {"news": "telegarm:1001", "tea": CHAT, "log": "api:ann"}
    entries = {name: {"chat": c, "cron": "@daily", "message": "Tea."} for name, c in chats.items()}
    report = await examine(make_settings(schedules=entries, telegram=telegram.account()))
    found = {
        each["level"]: each["detail"] for each in report["checks"] if each["check"] == "schedules"
    }
    assert found == {
        "problem": "telegarm:1001 is on no known account: correct the chat of schedules.news",
        "ok": f"{CHAT} can be reached",
    }


@pytest.mark.parametrize("sections", [{"limits": {"user_file_bytes": 30_000}}])
async def test_its_files_are_stored_once_and_outlast_retention_and_shedding(
    client, delivery, store, telegram, come_due
):
    async def schedule_a_file(data):
        async with client.turn(CHAT, cron=SELDOM) as turn:
            await turn.file(File("menu.bin", data))
        return turn

    sent, link = await schedule_a_file(data := b"x" * 20_000), store.shards.of_chat(CHAT)
    for _ in range(2):
        await on_key(store, "DEL", "quota", "telegram")  # That has expired meanwhile.
        await settled(store, (await come_due(sent.id))[-1])
        async for turns in stored_turns(link):
            for turn in turns:
                await link.script("shed", turns=[turn], age=0, whole=True)
    assert [m.file for m in telegram.chats[1001].values() if m.file] == [("menu.bin", data)] * 2
    for kind in ("turn", "files"):
        assert await link.command("PTTL", link.key(kind, sent.id)) == -1
    with pytest.raises(lastword.LimitExceeded, match="no room"):
        await schedule_a_file(data)
    await client.cancel(sent.id)
    await schedule_a_file(data)


@pytest.mark.parametrize("sections", [{"limits": {"scheduled_turns": 1}}])
async def test_it_counts_as_a_scheduled_turn(client):
    await client.ask(CHAT, "Any news?", cron="@daily")
    with pytest.raises(lastword.InboxFull):
        await client.deliver(CHAT, "Tick.", cron="@daily")


@pytest.mark.parametrize("sections", [{"time_zone": "Asia/Tokyo"}])
async def test_the_default_zone_is_the_fleets(client, start, http):
    await start("agent")
    await client.ask(CHAT, "From a program with no settings.", cron="0 9 * * *")
    await http.post(f"/v1/chats/{CHAT}/turns?cron=0+9+*+*+*", data="As text.")
    await http.post(f"/v1/chats/{CHAT}/messages?cron=0+9+*+*+*", json={"text": "In the query."})
    times = [
        (e.time_zone, e.at.astimezone(ZoneInfo("Asia/Tokyo"))) for e in await client.scheduled()
    ]
    assert [(zone, at.hour) for zone, at in times] == [("Asia/Tokyo", 9)] * 3


async def test_an_empty_cron_is_not_taken_for_none(http, final_of):
    assert (await http.post(f"/v1/chats/{CHAT}/turns?cron=", data="Now?")).status == 400
    assert await final_of(CHAT) is None


async def test_forgetting_its_owner_or_its_chat_erases_it(client, store, come_due):
    group = "telegram:-5"
    hers = await client.ask(group, "About her quinsy.", cron=SELDOM, owner="4711")
    await client.deliver(group, "Her quinsy, once.", at=TOMORROW, owner=4711)
    his = await client.deliver(group, "His tea.", cron=SELDOM, owner="4712")
    await come_due(hers.id)
    await forget_person(store, "telegram", "4711")
    assert [each.turn for each in await client.scheduled()] == [his.id]
    assert "quinsy" not in str(await stored(store.shards.of_chat(group)))
    await forget_chat(store, Address.parse(group))
    assert await client.scheduled() == []


async def test_it_goes_at_its_next_time_if_an_erasure_or_a_removal_broke_off(
    client, store, come_due
):
    hers = await client.deliver(CHAT, "Hers.", cron=SELDOM, owner="4711")
    removed = await client.deliver("shop:1", "The shop's.", cron=SELDOM)
    await store.erasures.mark_person("telegram", "4711")
    await store.identities.put("shop", REMOVED)
    assert (await come_due(hers.id), await come_due(removed.id)) == ([], [])
    assert await client.scheduled() == []


async def test_the_question_of_an_owner_who_is_denied_reaches_neither_agent_nor_chat(
    client, start, store, telegram, come_due
):
    asked = await client.ask(CHAT, "Any news?", cron=SELDOM, owner="4711")
    await store.access.set_rule("telegram", "4711", "deny")
    await start("agent", "delivery")
    turn = await settled(store, (await come_due(asked.id))[0])
    assert (turn.state, turn.final.text, telegram.shown()) == ("delivered", "", [])


async def test_the_message_of_an_owner_who_is_denied_is_skipped_until_the_rule_is_cleared(
    client, store, come_due
):
    sent = await client.deliver("telegram:-5", "Buy my tea.", cron=SELDOM, owner="4711")
    await store.access.set_rule("telegram", "4711", "deny")
    assert (await come_due(sent.id), await is_due(client)) == ([], False)
    await store.access.set_rule("telegram", "4711", None)
    assert [each.final.text for each in await come_due(sent.id)] == ["Buy my tea."]


@pytest.mark.parametrize("sections", [{"limits": {"user_tokens_per_day": 1}}])
async def test_a_question_past_the_cap_tells_its_chat_once_a_day(
    client, start, store, telegram, come_due
):
    async def has_nothing_open():
        return not await store.intake.open_turns(Address.parse(CHAT))

    async def fire():
        turn = await settled(store, (await come_due(asked.id))[-1])
        await until(has_nothing_open)
        return turn.final.text

    asked = await client.ask(CHAT, "Any news?", cron=SELDOM, owner="4711")
    await start("agent", "delivery")
    assert "Any news?" in await fire()
    assert [await fire() for _ in range(3)] == ["", "", ""]
    _, notice = telegram.shown()
    assert "midnight" in notice


async def test_the_settings_add_change_and_remove_entries_at_a_start(
    client, make_settings, start, store, come_due
):
    async def deploy(**schedules):
        """Two replicas start at once."""
        given = make_settings(schedules=schedules, time_zone="Europe/Berlin")
        await asyncio.gather(
            *(store.schedule.configure(link, given) for link in [*store.shards] * 2)
        )
        return {each.setting: each for each in await client.scheduled()}

    news = {"chat": CHAT, "cron": SELDOM, "question": "Any news?"}
    tea = {"chat": "api:ann", "cron": "@daily", "time_zone": "UTC", "message": "Tea."}
    await client.deliver(CHAT, "A program's.", cron=SELDOM)
    first = await deploy(news=news, tea=tea)
    assert (len(await client.scheduled()), first["news"].time_zone) == (3, "Europe/Berlin")
    with pytest.raises(lastword.Conflict, match="entry tea of `schedules`"):
        await client.cancel(first["tea"].turn)

    await come_due(turn := first["news"].turn, look=False)  # It is missed during the deploy.
    second = await deploy(news=news | {"question": "What is new?"})
    assert (second.keys(), second["news"].turn) == ({"news", None}, turn)
    await store.schedule.start_due(store.shards.of_chat(CHAT))
    assert [each.question for each in await firings(store, turn)] == ["What is new?"]

    third = await deploy(news=news | {"cron": "@daily"})
    assert third["news"].at < first["news"].at
    assert len(await come_due(turn)) == 1  # It still knows of the firing that waits.

    await start("watchdog")  # Its settings have none.

    async def is_only_the_programs_left():
        return [each.setting for each in await client.scheduled()] == [None]

    await until(is_only_the_programs_left)


async def test_the_commands_schedule_and_list_it(spawn):
    async def command(*words, stdin=b""):
        process = await spawn(LASTWORD, *words)
        output, errors = await process.communicate(stdin)
        assert process.returncode == 0, errors
        return output.decode().strip()

    timing = "--cron", "0 9 * * mon", "--time-zone", "europe/berlin", "--owner", "1001"
    turn = await command("send", CHAT, *timing, stdin=b"Stand up.")
    (listed,) = json.loads(await command("scheduled", "--json"))["scheduled"]
    assert (listed["turn"], listed["owner"]) == (turn, "1001")
    assert "0 9 * * mon in Europe/Berlin" in await command("scheduled")


@pytest.mark.parametrize("sections", [{"secret_key": "the key that seals this test's accounts"}])
async def test_removing_an_account_removes_what_recurs_on_it(client, http):
    added = await http.put("/v1/accounts/shop", json={"platform": "web", "enabled": True})
    assert added.status == 200, await added.text()
    await client.ask("shop:ann:thread", "Any news?", cron="@daily")
    other = await client.ask("shop2:ann", "Any news?", cron="@daily")
    assert (await http.delete("/v1/accounts/shop")).status == 200
    assert [each.turn for each in await client.scheduled()] == [other.id]


async def test_the_next_time_waits_for_a_decision_on_the_last(
    client, make_settings, start, store, come_due
):
    asked = await client.ask("api:ann", "Write a note.", cron=SELDOM)
    async with ModelServer(
        Say(calls=[("write_note", {"title": "A", "text": "B"})]), "Ok."
    ) as model:
        agent = {"tools": str(Path(__file__).parents[2] / "examples/tools.py"), "approve": "*"}
        settings = make_settings(agent=agent, providers=[model.provider()])
        await start("agent", "delivery", settings=settings)
        first = await settled(store, (await come_due(asked.id))[0])
        assert (len(await come_due(asked.id)), await is_due(client)) == (1, True)
        await client.decide(first.prompts[0].id, "deny")
        await settled(store, await store.turns.get((await store.turns.get(first.id)).resumed_as))
        await settled(store, first)
        assert len(await come_due(asked.id)) == 2


async def test_a_terminals_watchdog_leaves_the_fleets_entries_alone(make_settings):
    entry = {"chat": CHAT, "cron": "@daily", "message": "Tea."}
    settings = make_settings(schedules={"tea": entry})
    settings = settings.with_private_prefix(f"{settings.prefix}.chat.me")
    async with aclosing(Store(settings)) as store:
        turn = await store.schedule.add_question(Address("terminal", "me"), "Now?", "k", 0)
        async with running(settings, ["watchdog"], http=False):
            await until(lambda: on_key(store, "ZSCORE", "turns", "terminal:me", turn))
        assert await store.schedule.count_waiting(None) == 0
