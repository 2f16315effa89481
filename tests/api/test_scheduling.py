import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import lastword
from lastword import File
from lastword_shared.model.address import Address
from lastword_shared.store.people.erasure import forget_chat

CHAT = "telegram:1001"
LASTWORD = Path(sys.executable).with_name("lastword")
TOMORROW = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)
PAST = "2020-01-01T00:00Z"


async def test_turns_come_at_their_time_and_in_order(client, start, telegram):
    later = await client.deliver(CHAT, "Not yet.", at=TOMORROW)
    soon = datetime.now(UTC) + timedelta(seconds=1)
    async with client.turn(CHAT, at=soon) as first:
        await first.text("First.")
        await first.file(File("big.bin", data := b"x" * 800_000))
    others = [await client.deliver(CHAT, f"Then {n}.", at=soon) for n in range(2)]
    await start("watchdog", "delivery")  # No process was there when they were stored.
    await others[-1].delivered(30)
    assert datetime.now(UTC) >= soon
    assert telegram.shown() == ["First.", "Then 0.", "Then 1."]
    assert [m.file for m in telegram.chats[1001].values() if m.file] == [("big.bin", data)]
    assert await client.scheduled() == [
        lastword.Scheduled(later.id, CHAT, TOMORROW, "message", "Not yet.")
    ]


async def test_a_scheduled_question_is_answered_and_knows_what_was_sent(client, start, store):
    sent = await client.deliver("api:ann", "A reminder.", at=PAST)
    await client.deliver("api:ann", "A secret.", at=PAST, remember=False)
    turn = await client.ask("api:ann", "What now?", at=PAST, key="k")
    assert (await client.ask("api:ann", "What now?", key="k")).id == turn.id
    await start("watchdog", "agent", "delivery")
    assert "What now?" in (await turn.delivered(30)).text
    assert (await store.turns.get(turn.id)).request.sent == sent.id


async def test_what_waits_holds_nothing_up_and_is_no_backlog(client, start, store, telegram):
    await client.deliver(CHAT, "Later.", at=TOMORROW)
    await client.ask(CHAT, "Later?", at=TOMORROW)
    backlog = await store.fleet.backlog()
    assert (set(backlog.counts.values()), backlog.oldest_turn_seconds) == ({0}, 0)
    assert not await client.stop(CHAT)
    await start("watchdog", "delivery")
    await (await client.deliver(CHAT, "Now.")).delivered(30)
    assert (telegram.shown(), len(await client.scheduled(CHAT))) == (["Now."], 2)


async def test_a_key_schedules_once_until_its_turn_is_cancelled(client):
    turn = await client.deliver(CHAT, "One.", key="k", at=TOMORROW)
    assert (await client.deliver(CHAT, "Two.", key="k", at=TOMORROW)).repeated
    assert (await client.deliver(CHAT, "Two.", key="k")).repeated
    assert [await client.cancel(turn.id), await client.cancel(turn.id)] == [True, False]
    again = await client.deliver(CHAT, "Three.", key="k", at=TOMORROW)
    assert [each.preview for each in await client.scheduled()] == ["Three."]
    assert await again.stop()
    with pytest.raises(lastword.NotFound):
        await again.delivered()


async def test_a_turn_whose_time_has_come_cannot_be_cancelled(client, store):
    turn = await client.deliver(CHAT, "Gone.", at=PAST)
    await store.schedule.start_due(store.shards.of_chat(CHAT))
    assert not await client.cancel(turn.id)
    assert (await store.turns.get(turn.id)).final.text == "Gone."


@pytest.mark.parametrize("sections", [{"limits": {"turn_chars": 10, "scheduled_turns": 1}}])
async def test_a_turn_is_scheduled_whole_or_not_at_all(client):
    def broken():
        yield "Half"
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await client.deliver(CHAT, broken(), key="k", at=TOMORROW)
    with pytest.raises(lastword.LimitExceeded):
        await client.deliver(CHAT, "x" * 11, key="k", at=TOMORROW)
    await client.deliver(CHAT, "Whole.", key="k", at=TOMORROW)
    with pytest.raises(lastword.InboxFull, match="1 turns are scheduled"):
        await client.deliver(CHAT, "Surplus.", at=TOMORROW)
    assert [each.preview for each in await client.scheduled()] == ["Whole."]


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        (datetime(2030, 1, 1), "has no zone"),
        ("2030-01-01 09:00", "has no zone"),
        ("2030-01-01", "has no zone"),
        ("tomorrow", "is not a time"),
        ("", "is not a time"),
        (1900000000, "is not a time"),
        ("9999-12-31T23:59-23:00", "400 days ahead"),
    ],
)
async def test_a_time_that_is_unclear_or_too_far_is_refused(client, at, cause):
    for call in (client.deliver, client.ask):
        with pytest.raises(lastword.LastwordError, match=cause):
            await call(CHAT, "Text.", at=at)
    assert await client.scheduled() == []


async def test_forget_erases_it_also_in_a_thread(client, store):
    async with client.turn(f"{CHAT}:7", at=TOMORROW) as turn:
        await turn.file(File("a.txt", b"a"))
    await client.ask(CHAT, "Later?", at=TOMORROW)
    erased = await forget_chat(store, Address.parse(CHAT))
    assert (erased, await client.scheduled()) == ({CHAT: 1, f"{CHAT}:7": 1}, [])
    assert await store.turns.get(turn.id) is None


async def test_the_routes_schedule_list_and_cancel(http):
    local = f"{TOMORROW + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00"  # Its plus is not escaped.
    sent = await (await http.post(f"/v1/chats/{CHAT}/turns?at={local}", data="Later.")).json()
    await http.post("/v1/chats/api:ann/messages", json={"text": "Later?", "at": local})
    assert (await (await http.get(f"/v1/turns/{sent['turn']}")).json())["state"] == "scheduled"
    assert (await (await http.get("/v1/scheduled?limit=1")).json())["total"] == 2
    (listed,) = (await (await http.get(f"/v1/scheduled?chat={CHAT}")).json())["scheduled"]
    assert (listed["turn"], datetime.fromisoformat(listed["at"])) == (sent["turn"], TOMORROW)
    assert (await (await http.delete(f"/v1/scheduled/{sent['turn']}")).json())["cancelled"]
    for limit in ("0", "1001", "many"):
        assert (await http.get(f"/v1/scheduled?limit={limit}")).status == 400


async def test_the_commands_schedule_list_and_cancel(spawn, client):
    async def command(*words, stdin=b""):
        process = await spawn(LASTWORD, *words)
        output, errors = await process.communicate(stdin)
        assert process.returncode == 0, errors
        return output.decode().strip()

    turn = await command("send", CHAT, "--at", TOMORROW.isoformat(), stdin=b"Later.")
    (listed,) = json.loads(await command("scheduled", "--json"))["scheduled"]
    assert (listed["turn"], listed["preview"]) == (turn, "Later.")
    assert "Scheduled: the watchdog starts it at" in await command("turn", turn)
    assert json.loads(await command("cancel", turn, "--json"))["changed"]
    assert await client.scheduled() == []
