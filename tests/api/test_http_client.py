"""`lastword_client` against a real ingress. What its test double claims is checked on both."""

import asyncio
import re
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from lastword.platform.testing.waiting import until
from lastword_client import (
    AsyncClient,
    Client,
    DeadLetter,
    File,
    Final,
    Refused,
    Scheduled,
    Unavailable,
    UnreadableStream,
    http,
)
from lastword_client.testing import FakeLastword
from lastword_producer.operations import OPERATIONS
from tests.api.conftest import TOKEN
from tests.api.test_client import CHAT, OPENING, Endless
from tests.support.redis import free_port

TOMORROW = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(http, "WATCH_SECONDS", 0.05)
    monkeypatch.setattr(http, "KEEP_ALIVE_SECONDS", 0.1)


@pytest.fixture
async def remote(ingress):
    async with AsyncClient(ingress.url, TOKEN, retry_seconds=0) as client:
        yield client


@pytest.fixture(params=["real", "fake"])
async def world(request, start, telegram):
    if request.param == "fake":
        fake = FakeLastword()
        client = fake.async_client()
        shown, block = lambda: fake.shown(CHAT), lambda: fake.blocked.add(CHAT)
    else:
        client = AsyncClient((await start("ingress", "agent", "delivery")).url, TOKEN)
        shown, block = telegram.shown, lambda: telegram.refuse(403, "Forbidden: bot was blocked")
    async with client:
        yield SimpleNamespace(client=client, shown=shown, block=block)


async def test_a_key_delivers_once(world):
    first = await world.client.deliver(CHAT, ["Ship", None, "ped."], key="заказ 7")
    second = await world.client.deliver(CHAT, stream := Endless(), key="заказ 7")
    assert await second.delivered(30) == Final("done", "Shipped.")
    assert (second.id, first.repeated, second.repeated) == (first.id, False, True)
    assert (world.shown(), stream.reads, stream.closed) == (["Shipped."], 0, True)


async def test_a_writer_has_segments_tools_and_files(world):
    async with world.client.turn(CHAT) as turn:
        await turn.reasoning("Hidden.")
        await turn.text("Let me look.")
        await turn.tool("search")
        await turn.text("A false start.")
        await turn.reset()
        await turn.text("Found it.")
        await turn.file(File("a.txt", b"\xff\xfe\xfd"))
    assert await turn.delivered(30) == Final("done", "Let me look.\n\nFound it.")
    with pytest.raises(Refused, match="has ended"):
        await turn.text("More.")


@pytest.mark.parametrize("resume", [False, True])
async def test_a_writer_that_raises_is_interrupted_or_resumed(world, resume):
    with pytest.raises(RuntimeError):
        async with world.client.turn(CHAT, key="job", resume=resume) as first:
            await first.text(OPENING)
            await until(lambda: "".join(world.shown()))
            raise RuntimeError
    second = await world.client.deliver(CHAT, "Whole.", key="job", resume=resume)
    expected = Final("done", "Whole.") if resume else Final("failed", OPENING)
    assert (second.id, await second.delivered(30)) == (first.id, expected)
    assert len(world.shown()) == 1


async def test_a_stop_ends_the_stream_and_closes_it(world):
    work = asyncio.create_task(world.client.deliver(CHAT, stream := Endless(), key="k"))
    await until(world.shown)
    assert await (await world.client.deliver(CHAT, "", key="k")).stop()
    async with asyncio.timeout(30):
        turn = await work
    assert (turn.stopped, stream.closed) == (True, True)
    assert await turn.delivered(30) == Final("stopped", OPENING)


@pytest.mark.parametrize("sections", [{"limits": {"account_tokens_per_day": 1}}])
async def test_a_question_past_a_daily_cap_says_so(remote, start):
    await start("agent", "delivery")
    assert (await (await remote.ask("api:1", "Hello?")).delivered(30)).notice == ""
    turn = await remote.ask("api:1", "Again?")
    final = await turn.delivered(30)
    assert (final.status, final.text, "midnight" in final.notice) == ("stopped", "", True)
    followed = (event.final async for event in remote.follow("api:1") if event.final)
    assert (await anext(followed)).notice == final.notice


async def test_a_question_is_followed_to_its_final(world):
    turn = await world.client.ask("api:a/b#c", "Echo this.")
    async for event in world.client.follow("api:a/b#c"):
        if event.final:
            break
    assert (event.turn, event.final) == (turn.id, await turn.delivered(30))
    assert "Echo this." in event.final.text


async def test_a_dead_letter_raises(world):
    world.block()
    with pytest.raises(DeadLetter, match="blocked"):
        await (await world.client.deliver(CHAT, "Hello.")).delivered(30)


async def test_turns_are_scheduled_listed_and_cancelled(world):
    client, later = world.client, TOMORROW + timedelta(hours=1)
    asked = await client.ask(CHAT, "Later?", at=later)
    sent = await client.deliver(CHAT, "Later.", key="k", at=TOMORROW, resume=True)
    assert (await client.deliver(CHAT, "Other.", key="k", at=TOMORROW, resume=True)).repeated
    assert await client.scheduled(CHAT) == [
        Scheduled(sent.id, CHAT, TOMORROW, "message", "Later."),
        Scheduled(asked.id, CHAT, later, "question", "Later?"),
    ]
    assert [await client.cancel(sent.id), await client.cancel(sent.id)] == [True, False]
    assert await asked.stop()
    assert (await client.scheduled(), world.shown()) == ([], [])


async def test_a_recurring_turn_is_listed_and_cancelled(world):
    client, zone = world.client, ZoneInfo("Asia/Tokyo")
    day = TOMORROW.astimezone(zone).date() + timedelta(days=1)
    timing = {"cron": "0 9 * * Monday-Sunday", "time_zone": "asia/tokyo", "at": f"{day}T09:00"}
    sent = await client.deliver(CHAT, "Good morning.", key="k", owner="1001", **timing)
    assert (await client.deliver(CHAT, "Other.", key="k", **timing)).repeated
    asked = await client.ask(CHAT, "News?", cron="@daily", time_zone=zone, at=f"{day}T09:00")
    nine = datetime(day.year, day.month, day.day, 9, tzinfo=zone)
    assert await client.scheduled(CHAT) == [
        Scheduled(
            sent.id, CHAT, nine, "message", "Good morning.", timing["cron"], zone.key, "1001"
        ),
        Scheduled(
            asked.id, CHAT, nine + timedelta(hours=15), "question", "News?", "@daily", zone.key
        ),
    ]
    with pytest.raises(Refused, match="recurs"):
        await sent.delivered()
    assert await client.cancel(sent.id) and await asked.stop()
    for wrong, cause in [
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "never fires"),
        ({"cron": "@daily", "time_zone": "Berlin"}, "such as Europe/Berlin"),
        ({"time_zone": "UTC"}, "goes with at or cron"),
        ({"owner": "1001"}, "goes with at or cron"),
    ]:
        for call in (client.deliver, client.ask):
            with pytest.raises(Refused, match=cause):
                await call(CHAT, "Text.", **wrong)
    assert (await client.scheduled(), world.shown()) == ([], [])


async def test_bad_input_is_refused(world):
    with pytest.raises(Refused, match="not a chat name"):
        await world.client.deliver("1001", "Text.")
    with pytest.raises(Refused, match="has no zone"):
        await world.client.deliver(CHAT, "Text.", at=datetime(2030, 1, 1))
    with pytest.raises(UnreadableStream):
        await world.client.deliver(CHAT, b"Text.")


async def test_a_wrong_token_account_or_address_is_named(ingress, remote):
    async with AsyncClient(ingress.url, "wrong") as client:
        with pytest.raises(Refused) as refusal:
            await client.deliver(CHAT, "Text.")
    assert refusal.value.code == "unauthorized"
    with pytest.raises(Refused, match="no account named slack"):
        await remote.deliver("slack:C1", "Text.")
    async with AsyncClient(f"http://127.0.0.1:{free_port()}", TOKEN, retry_seconds=0) as client:
        with pytest.raises(Unavailable):
            await client.deliver(CHAT, "Text.")


@pytest.mark.parametrize("sections", [{"limits": {"turn_chars": 10, "open_turns": 1}}])
async def test_a_refusal_ends_a_stream_that_would_not(remote, final_of):
    with pytest.raises(Refused, match="may have 10 characters"):
        async with asyncio.timeout(30):
            await remote.deliver(CHAT, stream := Endless())
    assert (stream.closed, (await final_of(CHAT)).status) == (True, "truncated")
    with pytest.raises(Refused) as refusal:
        async with asyncio.timeout(30):
            await remote.deliver(CHAT, Endless())
    assert refusal.value.code == "inbox_full"
    with pytest.raises(Refused, match="days ahead"):
        async with asyncio.timeout(30):
            await remote.deliver(CHAT, Endless(), at="9000-01-01T00:00Z")


@pytest.mark.parametrize("sections", [{"agent": {"grace_seconds": 0}}])
@pytest.mark.parametrize("resume", [False, True])
async def test_a_server_that_restarts(start, settings, delivery, telegram, final_of, resume):
    http = settings.http.model_copy(update={"port": free_port()})
    fixed = settings.model_copy(update={"http": http})
    server = await start("ingress", settings=fixed)

    async def words():
        yield OPENING
        await until(telegram.shown)
        await asyncio.shield(server.stop())
        await start("ingress", settings=fixed)
        yield " And the rest."

    async with AsyncClient(server.url, TOKEN) as client:
        if resume:
            await (await client.deliver(CHAT, words(), key="k", resume=True)).delivered(30)
            assert telegram.shown() == [f"{OPENING} And the rest."]
            assert len(telegram.called("sendMessage")) == 1
        else:
            with pytest.raises(Unavailable):
                await client.deliver(CHAT, words())
            assert (await final_of(CHAT)).status == "failed"


async def test_a_models_marks_are_read_only_in_raw_deltas(http, final_of):
    lines = [
        '{"type": "delta", "text": "Use <think>. "}',
        '{"type": "delta", "raw": true, "text": "Hm.</thi"}',
        '{"type": "delta", "raw": true, "text": "nk>It is 3 <"}',
        '{"type": "tool", "name": "add"}',
        '{"type": "delta", "raw": true, "text": "<think>So.</think>Yes <"}',
    ]
    headers = {"Content-Type": "application/x-ndjson"}
    assert (await http.post(f"/v1/chats/{CHAT}/turns", data="\n".join(lines), headers=headers)).ok
    said = [(each.reasoning, each.text) for each in (await final_of(CHAT)).segments]
    assert said == [("Hm.", "Use <think>. It is 3 <"), ("So.", "Yes <")]


async def test_the_blocking_client_streams_while_its_caller_blocks(ingress, delivery, telegram):
    loop = asyncio.get_running_loop()

    def work():
        with Client(ingress.url, TOKEN) as client:
            with client.turn(CHAT) as turn:
                turn.text(OPENING)
                asyncio.run_coroutine_threadsafe(until(telegram.shown), loop).result()
                turn.stream(iter([" And", " more."]))
            final = next(event.final for event in client.follow(CHAT) if event.final)
            return final, turn.delivered(30)

    assert await asyncio.to_thread(work) == (Final("done", f"{OPENING} And more."),) * 2


FORKING = """
import os, signal, sys
from lastword_client import Client

client = Client(sys.argv[1])
client.deliver("api:warm", "The parent has a thread and a connection now.")
if not (child := os.fork()):
    with client.turn("telegram:1001", key="job", resume=True) as turn:
        turn.text("These are the first words of an answer.")
        sys.stdin.readline()
        os.kill(os.getpid(), signal.SIGKILL)
os.waitpid(child, 0)
client.deliver("telegram:1001", "The whole answer.", key="job", resume=True).delivered(30)
"""


async def test_a_forked_writer_is_killed_and_its_parent_resumes(spawn, ingress, delivery, telegram):
    process = await spawn(sys.executable, "-c", FORKING, ingress.url)
    await until(telegram.shown)
    _, errors = await process.communicate(b"\n")
    assert process.returncode == 0, errors
    assert telegram.shown() == ["The whole answer."]
    assert len(telegram.called("sendMessage")) == 1


def test_the_double_delivers_a_scheduled_turn_when_time_is_passed():
    fake = FakeLastword()
    fake.client().deliver(CHAT, "Later.", at=TOMORROW, remember=False)
    fake.pass_time(TOMORROW - timedelta(seconds=1))
    assert fake.shown(CHAT) == []
    fake.pass_time(TOMORROW)
    assert (fake.shown(CHAT), fake.turns[0].remember) == (["Later."], False)


def test_the_double_fires_a_recurring_turn_at_each_of_its_times():
    answers = iter(["Sun.", "Rain."])
    fake = FakeLastword(answer=lambda question: next(answers))
    turn = fake.client().ask(CHAT, "Weather?", cron="@daily")
    (first,) = fake.client().scheduled()
    fake.pass_time(first.at + timedelta(days=1))
    (later,) = fake.client().scheduled()
    assert fake.shown(CHAT) == ["Sun.", "Rain."]
    assert (later.turn, later.at) == (turn.id, first.at + timedelta(days=2))


def test_each_route_of_the_client_is_that_of_its_operation():
    def shape(route):
        return re.sub(r"\{.*?\}", "{}", route)

    served = {name: shape(OPERATIONS[name].route) for name in http.ROUTES}
    assert {name: shape(route) for name, route in http.ROUTES.items()} == served
