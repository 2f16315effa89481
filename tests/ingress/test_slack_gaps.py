"""What was said while the bot could not hear, and Slack has stopped repeating."""

import math

import pytest

from lastword.local.stack import running
from lastword.platform.testing.stored import spooled, turns
from lastword.platform.testing.waiting import until
from lastword_platforms.slack import gaps
from lastword_platforms.slack import gaps as history
from lastword_shared import tasks
from lastword_shared.model.address import Address
from lastword_shared.store.people.erasure import forget_chat
from tests.support.heard import spool_emptied, texts
from tests.support.operations import operate
from tests.support.slack import APP_TOKEN, BOT, CHANNEL, DM, SECRET, USER, Slack

DIRECT = f"slack:{DM}"


@pytest.fixture
async def slack(monkeypatch):
    monkeypatch.setattr(tasks, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(gaps, "SAVE_SECONDS", 0.01)
    async with Slack() as slack:
        yield slack


@pytest.fixture
def way_in():
    return {"app_token": APP_TOKEN}


@pytest.fixture
def settings(make_settings, slack, way_in):
    return make_settings(slack=slack.account(allowed_users=USER, **way_in))


@pytest.fixture
def ingress(settings):
    return lambda: running(settings, ["ingress"], http=False)


@pytest.fixture
def caught_up(store):
    async def is_past(event):
        await spool_emptied(store)
        return float((await store.sources.cursors("slack")).get("heard", 0)) > float(event["ts"])

    return lambda event: until(lambda: is_past(event))


async def say(slack, *arguments, **fields):
    await until(lambda: slack.sockets and not slack.sockets[-1].closed)
    envelope = await slack.push(event := slack.add(*arguments, **fields))
    await until(lambda: envelope in slack.acks)
    return event


def thread_of(event):
    return f"slack:{event['channel']}:{event['ts']}"


@pytest.mark.parametrize("way_in", [{"app_token": APP_TOKEN}, {"signing_secret": SECRET}])
async def test_direct_messages_and_mentions_are_read_back(slack, ingress, store, caught_up):
    before = slack.add("From before the first start", DM)
    async with ingress():
        await caught_up(before)
    slack.page_size, slack.channels["D0STRANGER"] = 2, {}
    stranger = slack.add("Hello?", "D0STRANGER", user="U0STRANGER")
    for text in ("one", "two", "tree"):
        last = slack.add(text, DM)
    slack.change(last, "three")
    mention, talk = slack.add(f"<@{BOT}> buried"), [slack.add("Lunch?") for _ in range(5)]
    slack.refuse("ratelimited", ["conversations.history"], status=429)
    slack.refuse("internal_error", ["users.conversations"])
    async with ingress():
        await caught_up(talk[-1])
    assert await texts(store, DIRECT) == ["one", "two", "three"]
    assert await texts(store, thread_of(mention)) == ["buried"]
    assert await turns(store, thread_of(talk[0])) == []
    assert await turns(store, f"slack:{stranger['channel']}") == []


async def test_what_was_missed_comes_before_what_is_new_and_also_in_threads(
    slack, ingress, store, caught_up
):
    async with ingress():
        await say(slack, "before", DM)
        await caught_up(root := await say(slack, f"<@{BOT}> first"))
    slack.add("missed", DM)
    slack.add("and then?", CHANNEL, thread_ts=root["ts"], parent_user_id=USER)
    async with ingress():
        await caught_up(await say(slack, "new", DM))
    assert await texts(store, DIRECT) == ["before", "missed", "new"]
    assert await texts(store, thread_of(root)) == ["first", "and then?"]


async def test_a_throttled_gap_loses_no_page_and_waits_for_no_other_thread(
    slack, ingress, store, caught_up, monkeypatch
):
    async with ingress():
        await caught_up(await say(slack, "before", DM))
    monkeypatch.setattr(history, "PACE_SECONDS", 0)
    roots = [slack.add(text, DM) for text in ("one", "two")]
    for root in roots:
        slack.add("aside", DM, thread_ts=root["ts"])
    last = slack.add("again", DM, thread_ts=roots[0]["ts"], subtype="thread_broadcast")
    slack.page_size = 2
    slack.hold_response(["conversations.history"]).set()
    slack.refuse("ratelimited", ["conversations.history"], status=429)
    release = slack.hold_response(["conversations.replies"])

    async def has_the_top_level():
        return await texts(store, DIRECT) == ["before", "one", "two"]

    async with ingress():
        await until(has_the_top_level, within=5)
        release.set()
        await caught_up(last)
    threads = [await texts(store, thread_of(root)) for root in roots]
    assert threads == [["aside", "again"], ["aside"]]


async def test_an_app_that_may_not_list_reads_back_where_people_have_asked(
    slack, ingress, store, caught_up, caplog
):
    slack.optional_scopes = set()
    async with ingress():
        await caught_up(await say(slack, "before", DM))
    missed = slack.add("missed", DM)
    async with ingress():
        await caught_up(missed)
    assert await texts(store, DIRECT) == ["before", "missed"]
    assert caplog.text.count("lacks the scope im:read") == 1


async def test_a_broken_socket_leaves_a_gap_too(slack, ingress, store, caught_up, monkeypatch):
    monkeypatch.setattr(gaps, "BRIEF_SECONDS", 0)
    async with ingress():
        await caught_up(await say(slack, "before", DM))
        slack.refuse("internal_error", ["apps.connections.open"], times=2)
        await slack.sockets[-1].close()
        await caught_up(slack.add("missed", DM))
    assert await texts(store, DIRECT) == ["before", "missed"]


async def test_the_cursor_stays_while_the_history_cannot_be_read(slack, ingress, store, caught_up):
    async with ingress():
        await caught_up(await say(slack, "before", DM))
    cursors, _ = await store.sources.cursors("slack"), slack.add("missed", DM)
    slack.refuse("fatal_error", ["conversations.history"], times=math.inf)
    async with ingress():
        await until(lambda: slack.calls.count("conversations.history") > 3)
    assert await store.sources.cursors("slack") == cursors


async def test_what_was_erased_is_not_read_back(slack, ingress, store, caught_up):
    async with ingress():
        await caught_up(await say(slack, "my diagnosis", DM))
    await forget_chat(store, Address.parse(DIRECT))
    async with ingress():
        await caught_up(slack.add("Lunch?"))
    assert await turns(store, DIRECT) == []


async def test_erasing_the_account_leaves_the_next_gap_to_be_read(slack, ingress, store, caught_up):
    async with ingress():
        await caught_up(await say(slack, "my diagnosis", DM))
        await operate(store, "erase_account", name="slack")
        await caught_up(await say(slack, "after", DM))
    missed = slack.add("missed", DM)
    async with ingress():
        await caught_up(missed)
    assert await texts(store, DIRECT) == ["after", "missed"]


async def test_what_a_denied_person_said_is_not_asked_later(slack, ingress, store, caught_up):
    await store.access.set_rule("slack", USER, "deny")
    async with ingress():
        await say(slack, "while denied", DM)
        await caught_up(mention := await say(slack, f"<@{BOT}> while denied"))
    await store.access.set_rule("slack", USER, None)
    async with ingress():
        await caught_up(slack.add("Lunch?"))
    assert await texts(store, DIRECT) == await texts(store, thread_of(mention)) == []


async def test_what_a_full_inbox_left_out_is_not_asked_later(
    make_settings, slack, way_in, ingress, store, caught_up
):
    account = slack.account(allowed_users=USER, **way_in)
    narrow = make_settings(slack=account, limits={"inbox_depth": 1})
    async with running(narrow, ["ingress"], http=False):
        for text in ("one", "two", "three"):
            await caught_up(await say(slack, text, DM))
    async with ingress():
        await caught_up(slack.add("Lunch?"))
    assert await texts(store, DIRECT) == ["one", "two"]


async def test_a_new_question_has_its_conversation_read_ahead_of_the_pace(
    slack, ingress, store, caught_up, monkeypatch
):
    async with ingress():
        await caught_up(await say(slack, "before", DM))
    monkeypatch.setattr(history, "BURST", 0)
    monkeypatch.setattr(history, "PACE_SECONDS", 3600)
    slack.add("missed", DM)
    async with ingress():
        await say(slack, "new", DM)
        await spool_emptied(store)
    assert await texts(store, DIRECT) == ["before", "missed", "new"]


async def test_a_stored_event_holds_no_token(slack, ingress, store):
    release = slack.hold_response(["download"])
    file = slack.attachment("a.txt", b"a") | {"permalink_public": "https://example.org/s3cret"}
    async with ingress():
        await say(slack, "Read it", DM, files=[file], assistant_thread={"action_token": "s3cret"})
        (payload,) = await spooled(store, DIRECT)
        release.set()
    assert "Read it" in payload and "s3cret" not in payload
