"""What staff see and do: over HTTP, with the clients, and on the command line."""

import json

import pytest

import lastword
from lastword.local.stack import running
from lastword_client import AsyncClient
from lastword_client.testing import FakeLastword
from lastword_producer.writing.timing import Timing
from lastword_shared.store import Store
from tests.operate.conftest import cli as cli
from tests.support.models import Say
from tests.support.operations import operate
from tests.support.pipeline import CHAT
from tests.support.web import API_TOKEN, OPEN, Visitor, call, site_is_up


@pytest.fixture
async def port(pipeline):
    async with running(pipeline.settings(**OPEN), ("ingress", "agent", "delivery")) as service:
        await site_is_up(service.port)
        yield service.port


@pytest.fixture
def api(port):
    async def api(method, path, token=API_TOKEN, status=200, **options):
        response = await call(method, f"http://127.0.0.1:{port}/v1{path}", token, **options)
        assert response.status == status, response.data
        return json.loads(response.data)

    return api


def said(transcript):
    return [(each["role"], each["name"], each["text"]) for each in transcript["messages"]]


async def test_a_web_visitor_is_taken_over_and_handed_back(api, port, desk):
    visitor = await Visitor.of(port)
    changes = [(await api("POST", "/chats/web:ann/pause"))["changed"] for _ in range(2)]
    assert changes == [True, False]
    await visitor.say("Help")
    assert await visitor.settled() == ["Help"]
    (row,) = (await api("GET", "/paused"))["paused"]
    assert (row["chat"], row["means"], row["last"]["text"]) == ("web:ann", "api", "Help")
    assert row["waiting_since"]

    await api("POST", "/chats/web:ann/turns?author=Zo%C3%AB", data="I am here.")
    (row,) = (await api("GET", "/paused"))["paused"]
    assert (row["waiting_since"], row["answered_by"]) == (None, "Zoë")
    await api("POST", "/chats/web:ann/resume")
    await desk.at_rest()
    assert await visitor.settled() == ["Help", "Zoë:\nI am here."]
    assert await api("GET", "/paused") == {"paused": [], "next": None}


async def test_bad_input_is_refused_with_its_cause_and_changes_nothing(api):
    refusals = {
        "an author is a name": [f"/turns?author={n}" for n in ("", "%20%0A", "\u200b", "x" * 65)],
        "reason": [{"reason": "x" * 501}],
        "seconds": [{"seconds": 0}, {"seconds": 1e9}, {"seconds": "soon"}],
    }
    for cause, inputs in refusals.items():
        for given in inputs:
            is_a_turn = isinstance(given, str)
            path, body = (given, {"data": "Hi"}) if is_a_turn else ("/pause", {"json": given})
            assert cause in str(await api("POST", f"/chats/web:ann{path}", status=400, **body))
    transcript = await api("GET", "/chats/web:ann/transcript")
    assert transcript == {"chat": "web:ann", "pause": None, "messages": [], "next": None}


async def test_the_paused_chats_come_in_pages_and_a_narrow_token_gets_its_own(api, store):
    chats = ["web:a", "telegram:1", "web:b", "telegram:2", "web:c"]
    for chat in chats:
        await api("POST", f"/chats/{chat}/pause")
    made = await operate(store, "create_token", name="t", scopes=["read"], accounts=["web"])
    first = await api("GET", "/paused?limit=2", made["token"])
    second = await api("GET", f"/paused?limit=2&after={first['next']}", made["token"])
    assert [row["chat"] for row in first["paused"] + second["paused"]] == chats[::2]
    assert second["next"] is None


async def test_a_token_that_only_sends_pauses_and_learns_nothing_of_the_pause(api, store):
    await api("POST", "/chats/web:ann/pause", json={"reason": "quinsy"})
    made = await operate(store, "create_token", name="t", scopes=["send"])
    reply = await api("POST", "/chats/web:ann/pause", made["token"])
    assert (reply["changed"], reply["pause"]) == (False, None)
    assert (await api("POST", "/chats/web:ann/resume", made["token"]))["changed"]


async def test_a_transcript_says_who_said_what(desk):
    desk.model.script(Say(calls=[("pay", {"to": "Eve"})]), "Paid.", "Yes.")
    await desk.start()
    await desk.say("Pay Eve")
    await desk.press(*await desk.shown())
    await desk.at_rest()
    await desk.write("Your receipt.", author=None)
    await desk.pause()
    await desk.write("Anything else?")
    await desk.ask("/stop")
    await desk.ask("Is it done?")
    await desk.resume()
    await desk.at_rest()
    whole = said(await desk.transcript())
    assert whole[1][0] == "agent"
    assert "Eve" in whole[1][2]
    assert [whole[0], *whole[2:]] == [
        ("person", "Ann", "Pay Eve"),
        ("decision", "Ann", "Approve"),
        ("agent", None, "Paid."),
        ("program", None, "Your receipt."),
        ("staff", "Dana", "Anything else?"),
        ("notice", None, "There is nothing to stop."),
        ("person", "Ann", "Is it done?"),
        ("agent", None, "Yes."),
    ]
    latest = await desk.transcript(limit=3)
    assert said(await desk.transcript(after=latest["next"])) + said(latest) == whole


@pytest.fixture(params=["http", "redis", "fake"])
async def client(request, port, settings):
    url = settings.redis_url.get_secret_value()
    clients = {
        "http": lambda: AsyncClient(f"http://127.0.0.1:{port}", API_TOKEN),
        "redis": lambda: lastword.connect(url, prefix=settings.prefix, shards=settings.shards),
        "fake": FakeLastword(lambda question: "ok").async_client,
    }
    async with clients[request.param]() as client:
        yield client


async def test_each_client_pauses_writes_as_staff_and_resumes(client):
    chat = str(CHAT)
    assert [await client.pause(chat, "Why", seconds=60), await client.pause(chat)] == [True, False]
    assert (await (await client.ask(chat, "Hello?")).delivered(10)).text == ""
    turn = await client.deliver(chat, "Hello.", author="Dana")
    assert (await turn.delivered(10)).text == "Hello."
    with pytest.raises(Exception, match="an author is a name"):
        await client.deliver(chat, "Hello.", author=" ")
    assert [await client.resume(chat), await client.resume(chat)] == [True, False]
    assert (await (await client.ask(chat, "Hello?")).delivered(10)).text == "ok"


async def test_staff_keep_their_name_on_a_turn_that_is_scheduled_or_sent_again(desk):
    blocked = desk.system.telegram.refuse(403, "Forbidden: bot was blocked by the user", times=99)
    await desk.start()
    turn = await desk.write("Later.", timing=Timing(at="2020-01-01T00:00Z"))
    await desk.store.schedule.start_due(desk.store.shards.of_chat(CHAT))
    await desk.system.state(turn, "dead")
    blocked.times = 0
    await desk.store.inspector.retry(turn)
    assert await desk.seen() == ["Dana:\n\nLater."]
    await desk.ask("Who?")
    assert 'by="staff" from="Dana"' in desk.asked


async def test_a_programs_dead_letter_that_is_sent_again_is_not_shown_as_the_agents(desk):
    blocked = desk.system.telegram.refuse(403, "Forbidden: bot was blocked by the user", times=99)
    await desk.start()
    turn = await desk.write("Your receipt.", author=None)
    await desk.system.state(turn, "dead")
    blocked.times = 0
    await desk.store.inspector.retry(turn)
    assert said(await desk.transcript()) == [("program", None, "Your receipt.")] * 2


async def test_the_command_pauses_only_on_an_account_that_the_fleet_has(cli, port, store):
    mistyped = await cli("pause", "wbe:ann")
    assert (mistyped.code, await store.pauses.get("wbe:ann")) == (1, None)
    assert "there is no account named 'wbe'" in mistyped.err
    for chat in ("web:ann", "api:ann"):  # The command's own settings name no account.
        assert "is paused" in (await cli("pause", chat)).out


async def test_the_commands(cli, desk):
    chat = str(CHAT)
    cli.set(TELEGRAM__TOKEN="1:token")
    assert "is paused, until" in (await cli("pause", chat, "--reason", "Angry\x1b[2J")).out
    await desk.say("Help\nme")
    await desk.write("Yes?")
    listed, transcript = (await cli("paused")).out, (await cli("transcript", chat)).out
    for part in (chat, "Angry [2J", "staff Dana: Yes?"):
        assert part in listed
    assert [line.split("Z")[-1].split() for line in transcript.splitlines()[1:4]] == [
        *(["person", "Ann", "Help"], ["me"], ["staff", "Dana", "Yes?"])
    ]
    assert (await cli("resume", chat)).out == f"{chat} is its agent's again.\n"


async def test_a_pause_outlasts_a_move_onto_other_shards(cli, desk):
    async with desk.system.roles("delivery"):
        await desk.pause(reason="Why")
        await desk.say("First")
        await desk.ask("Second")
    cli.set(SHARDS=3)
    assert not (await cli("reshard")).code
    desk.store = desk.system.store = Store(desk.system.settings(shards=3))
    await desk.system.start(shards=3)
    (row,) = (await operate(desk.store, "list_paused"))["paused"]
    assert row["reason"] == "Why"
    assert row["until"] > row["since"]
    await desk.resume()
    assert await desk.seen() == ["ok"]
    assert "First" in desk.asked
    await desk.store.close()
