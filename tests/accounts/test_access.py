import io

import pytest

from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_producer.agent.attempt import NO_LONGER_ALLOWED
from lastword_producer.operations.person_ids import read_id
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.store.people.access import MOST_REFUSED, Stranger
from tests.support.sharding import on_key
from tests.support.signal_server import SignalServer
from tests.support.talk import CHAT, Talk
from tests.support.telegram import GROUP, USER

REFUSAL = "You are not on this bot's list"


async def senders(store, chat=CHAT):
    turns = [await store.turns.get(t) for t in await on_key(store, "ZRANGE", "turns", chat, 0, -1)]
    return sorted(turn.request.sender for turn in turns if turn.request.kind == "question")


async def test_the_owner_lets_a_refused_person_in_by_picking_them(
    cli, start, make_settings, telegram, monkeypatch
):
    account = telegram.account(allowed_users=[])
    cli.set(TELEGRAM=account)
    await start("ingress", "agent", "delivery", settings=make_settings(telegram=account))
    sender = {"id": USER, "is_bot": False, "first_name": "Al\x1b[2J"}
    telegram.say("Knock", **{"from": sender})
    await until(lambda: any(REFUSAL in text for text in telegram.shown()))
    (refused,) = (await cli.json("refused"))["refused"]
    assert (refused["id"], refused["chat"]) == (str(USER), f"telegram:{USER}")
    assert "\x1b" not in (await cli("refused")).out

    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    assert (await cli("allow", "telegram")).out == f"{USER} is allowed on telegram.\n"
    telegram.say("Again")
    await until(lambda: "Again" in telegram.shown())
    assert await cli.json("refused") == {"sender": None, "refused": [], "next": None}
    assert (await cli.json("deny", "telegram", str(GROUP)))["id"] == str(GROUP)
    rules = (await cli.json("access", "list", "telegram"))["rules"]
    assert [(r["id"], r["rule"]) for r in rules] == [(str(USER), "allow"), (str(GROUP), "deny")]
    assert (await cli.json("access", "clear", "telegram", str(GROUP)))["changed"]
    assert "no account named" in (await cli("allow", "telegran", "1")).err


async def test_a_groups_rule_holds_in_that_group_alone_and_a_deny_wins(store, settings):
    talk, elsewhere = Talk(store, settings, allowed=["Ann"]), Address("api", "2")
    await store.access.set_rule("api", CHAT.chat, "allow")
    await store.access.set_rule("api", "Cy", "deny")
    for person in ("Ann", "Bob", "Cy"):
        await talk.say("Hi", person, heard="DIRECTLY")
        await talk.say("Hi", person, chat=elsewhere)
    assert (await senders(store), await senders(store, elsewhere)) == (["Ann", "Bob"], ["Ann"])
    assert [who.id for who, _ in await store.access.refused("api")] == ["Bob"]

    await store.access.set_rule("api", CHAT.chat, "deny")
    await store.access.set_rule("api", "Ann", "allow")
    await talk.say("Hi", "Ann", heard="DIRECTLY")
    assert await senders(store) == ["Ann", "Bob"]


@pytest.mark.parametrize("sections", [{"group_context": 5}])
async def test_a_deny_wins_over_a_star_and_over_a_waiting_question(store, settings, start):
    talk = Talk(store, settings, allowed=["*"])
    await talk.say("Waiting", heard="DIRECTLY")
    await store.access.set_rule("api", "Ann", "deny")
    (turn,) = await on_key(store, "ZRANGE", "turns", CHAT, 0, -1)
    await talk.say("Later", heard="DIRECTLY")
    await talk.say("Aside", heard="NOT")
    assert await senders(store) == ["Ann"]
    assert await store.intake.overheard(CHAT, 5) == []
    await start("agent")

    async def final():
        return (await store.turns.get(turn)).final

    assert (await until(final)).notice == str(NO_LONGER_ALLOWED)


@pytest.mark.parametrize("is_denied", [False, True])
async def test_a_refusal_names_the_id_and_what_would_let_the_person_in(store, settings, is_denied):
    if is_denied:
        await store.access.set_rule("api", "Cy", "deny")
    await Talk(store, settings).say("Hi", "Cy")
    (turn,) = await on_key(store, "ZRANGE", "turns", CHAT, 0, -1)
    told = str((await store.turns.get(turn)).final)
    assert "`Cy`" in told
    assert ("lastword allow" in told, "allowed_users" in told) == (is_denied, not is_denied)


async def test_the_refused_are_bounded_and_expire(store):
    for number in range(MOST_REFUSED + 5):
        await store.access.note_refused("api", Stranger(f"{number:03}", "Name", "api:1"))
    listed = [who.id for who, _ in await store.access.refused("api")]
    assert (len(listed), listed[0]) == (MOST_REFUSED, "005")
    details = store.link.key("refusals", "api")
    assert len(await store.link.command("HGETALL", details)) == 2 * MOST_REFUSED
    assert await store.link.command("PTTL", details) > 0


@pytest.mark.parametrize(
    ("platform", "typed", "read"),
    [
        ("telegram", "@ada", None),
        ("telegram", "*", None),
        ("telegram", "1,2", None),
        ("slack", "<@U012AB3CD>", "U012AB3CD"),
        ("slack", "<#C012AB3CD|general>", "C012AB3CD"),
        ("matrix", "https://matrix.to/#/@ada:example.org", "@ada:example.org"),
        ("matrix", "!abc:example.org", "abc@example.org"),
        ("matrix", "abc@example.org", "abc@example.org"),
        ("matrix", "ada", None),
        ("signal", "+1(555)010-0", "+15550100"),
    ],
)
def test_an_id_is_read_as_the_settings_would_read_it(platform, typed, read):
    account = CATALOG.settings[platform].model_construct()
    if read:
        assert read_id(account, typed) == read
    else:
        with pytest.raises(InvalidInput):
            read_id(account, typed)


async def test_signal_writes_to_a_stranger_only_once_they_are_allowed(start, make_settings, store):
    stranger = "+15550122"
    async with SignalServer() as server:
        await start("ingress", "agent", "delivery", settings=make_settings(signal=server.account))
        await server.say("Knock", number=stranger)
        await until(lambda: store.access.refused("signal"))
        await store.access.set_rule("signal", stranger, "allow")
        await server.say("Again", number=stranger)
        await until(lambda: server.shown())
        assert server.shown() == ["Again"]
