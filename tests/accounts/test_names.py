"""A name that is used again finds nothing, and only one command destroys what it holds."""

import time

import pytest

from lastword.client import Client
from lastword.platform.testing.waiting import until
from lastword_shared.errors import Conflict, SettingsError, Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.usage import Cost
from lastword_shared.runtime import account_names
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.people import accounts as stored_accounts
from tests.support import slack
from tests.support import telegram as stand_in
from tests.support.models import Gate, Say
from tests.support.operating import stored
from tests.support.operations import operate
from tests.support.whatsapp import WhatsApp

WEB = {"platform": "web", "enabled": True}
ANN = Address("acme", "ann")
ADVICE = "lastword accounts erase acme"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(account_names, "NOTICE_SECONDS", 0)
    monkeypatch.setattr("lastword_shared.store.fleet.announcements.LEASE_SECONDS", -1)


async def keys_of(store, *words):
    found = await stored(store.link)
    found.pop(store.link.key("unlogged"), None)  # The actions wait there for a watchdog's log.
    return [key for key, value in found.items() if any(word in f"{key} {value}" for word in words)]


async def refusal(call, account):
    status, answer = await call("PUT", "/accounts/acme", account)
    assert status == 409, answer
    return answer["error"]["message"]


LEFTOVERS = {
    "a question": lambda store: store.intake.accept(ANN, PlainQuestion("secret")),
    "a schedule": lambda store: store.schedule.add_question(ANN, "secret", "k", time.time() + 99),
    "usage": lambda store: store.usage.charge("t", ANN, Person("7", "secret"), Cost(1, 5)),
}


@pytest.mark.parametrize("leftover", LEFTOVERS)
@pytest.mark.parametrize("is_recorded", [True, False])
async def test_a_removed_accounts_name_is_refused_until_it_is_erased(
    call, store, leftover, is_recorded
):
    await call("PUT", "/accounts/acme", WEB)
    await call("PUT", "/accounts/acme/access/secret", {"rule": "allow"})
    await LEFTOVERS[leftover](store)
    await call("DELETE", "/accounts/acme")
    if not is_recorded:  # The last release left no trace of the removal.
        await store.link.command(
            "DEL", *(store.link.key(k, "acme") for k in ("identity", "removed"))
        )
    assert ADVICE in await refusal(call, WEB)
    assert await keys_of(store, "secret")

    status, erased = await call("POST", "/accounts/acme/erase")
    assert (status, erased["was_removed"]) == (200, False)
    assert await keys_of(store, "secret", "acme") == []
    assert (await call("PUT", "/accounts/acme", WEB))[0] == 200


async def test_a_name_that_holds_only_expiring_rules_is_free_and_loses_them(call, store):
    await call("PUT", "/accounts/acme", WEB)
    await call("PUT", "/accounts/acme/access/7", {"rule": "allow"})
    await call("DELETE", "/accounts/acme")
    assert (await call("PUT", "/accounts/acme", WEB))[0] == 200
    assert await store.access.rules("acme") == []


async def test_an_erasure_that_is_interrupted_leaves_the_name_closed(call, store, monkeypatch):
    async def crash(store, name):
        raise Unavailable("Redis is unavailable")

    await call("PUT", "/accounts/acme", WEB)
    await store.intake.accept(ANN, PlainQuestion("secret"))
    with monkeypatch.context() as patch:
        patch.setattr(account_names, "forget_account", crash)
        assert (await call("POST", "/accounts/acme/erase"))[0] == 503
    assert ADVICE in await refusal(call, WEB)
    await call("POST", "/accounts/acme/erase")
    assert await keys_of(store, "secret") == []


async def test_erasing_ends_a_running_turn_and_spares_the_neighbour(call, store, pipeline):
    gate = Gate(after=1)
    pipeline.model.script(Say("secret words", gate=gate), "Fine")
    for name in ("acme", "acme2"):
        await call("PUT", f"/accounts/{name}", WEB)
    await pipeline.start("agent")
    await store.intake.accept(ANN, PlainQuestion("secret", sender="7"))
    await gate.reached.wait()
    other = await store.intake.accept(Address("acme2", "ann"), PlainQuestion("Hi", sender="7"))
    await pipeline.state(other, "finished")

    assert (await call("POST", "/accounts/acme/erase"))[1]["was_removed"]
    gate.open()
    await pipeline.state(await pipeline.ask(), "finished")
    assert await keys_of(store, "secret", "acme:") == []
    assert await store.turns.get(other) and await store.usage.days_of("acme2")
    assert (await call("PUT", "/accounts/acme", WEB))[0] == 200


async def test_a_customer_who_is_kept_finds_chats_and_rules_once(call, store):
    await call("PUT", "/accounts/acme", WEB)
    await call("PUT", "/accounts/acme/access/7", {"rule": "deny"})
    turn = await store.intake.accept(ANN, PlainQuestion("Hi"))
    await call("DELETE", "/accounts/acme")
    assert (await call("POST", "/accounts/acme/keep"))[0] == 200
    assert (await call("PUT", "/accounts/acme", WEB))[0] == 200
    assert await store.turns.get(turn)
    assert await store.link.command("PTTL", store.link.key("access", "acme")) == -1
    await call("DELETE", "/accounts/acme")
    assert ADVICE in await refusal(call, WEB)


async def test_new_credentials_keep_everything_and_another_bot_is_refused(
    call, store, telegram, monkeypatch
):
    def with_token(token):
        monkeypatch.setattr(stand_in, "TOKEN", token)
        return {"platform": "telegram", **telegram.account(token=token)}

    await call("PUT", "/accounts/acme", with_token("77:the-first-token"))
    turn = await store.intake.accept(ANN, PlainQuestion("Hi"))
    assert (await call("PUT", "/accounts/acme", with_token("77:a-new-token")))[0] == 200
    for other in (WEB, with_token("78:another-bot")):
        assert ADVICE in await refusal(call, other)
    assert await store.turns.get(turn)


async def test_of_two_bots_that_find_a_name_free_only_one_gets_it(store):
    await store.accounts.put("acme", stored_accounts.AccountRecord("telegram", None, "a", "one"))
    with pytest.raises(Conflict):
        await store.accounts.put("acme", stored_accounts.AccountRecord("telegram", None, "b", "2"))


@pytest.mark.parametrize("command", ["erase", "keep"])
async def test_another_bot_in_the_settings_starts_only_after_a_command(
    pipeline, store, cli, command
):
    other = pipeline.telegram.account() | {"token": "1:another"}
    async with pipeline.roles("delivery"):
        turn = await pipeline.ask("secret")
    await pipeline.redis("DEL", "bot", "telegram")
    with pytest.raises(SettingsError, match=f"lastword accounts {command} telegram"):
        await pipeline.start("delivery", telegram=other)
    await cli.json("accounts", command, "telegram")
    await pipeline.start("delivery", telegram=other)
    assert bool(await store.turns.get(turn)) == (command == "keep")


async def test_the_settings_do_not_take_over_a_removed_accounts_chats(call, store, pipeline):
    await call("PUT", "/accounts/acme", WEB)
    await store.intake.accept(ANN, PlainQuestion("secret"))
    await call("DELETE", "/accounts/acme")
    with pytest.raises(SettingsError, match=ADVICE):
        await pipeline.start("delivery", accounts={"acme": WEB})


async def test_a_bot_that_runs_on_after_its_erasure_holds_its_name_again(pipeline, store):
    await pipeline.start("delivery")
    await operate(store, "erase_account", name="telegram")
    await until(lambda: pipeline.redis("GET", "identity", "telegram"))


async def test_a_platform_that_answers_late_is_asked_again_which_bot_it_is(
    pipeline, store, monkeypatch
):
    monkeypatch.setattr("lastword_shared.store.fleet.announcements.IDENTIFY_SECONDS", 0)
    async with slack.Slack() as platform:
        await pipeline.start("delivery", slack=platform.account())
        monkeypatch.setattr("lastword_shared.store.fleet.announcements.IDENTIFY_SECONDS", 30)

        async def named():
            return (await store.identities.get("slack")).bot

        await until(named)


async def test_a_command_reads_a_chats_name_as_its_added_account_does(store):
    async with WhatsApp() as whatsapp:
        await operate(store, "put_account", name="acme", body=whatsapp.account)
    await store.intake.accept(Address("acme", "15551234567"), PlainQuestion("Hello?"))
    erased = await operate(store, "forget", chat="acme:+15551234567")
    assert (erased["chat"], erased["turns"]) == ("acme:15551234567", 1)


async def test_a_program_reads_a_chats_name_as_its_added_account_does(store):
    async with WhatsApp() as whatsapp:
        await operate(store, "put_account", name="acme", body=whatsapp.account)
    async with Client(store.settings) as client:
        turn = await client.deliver("acme:+15551234567", "Your order has left.")
    assert (await store.turns.get(turn.id)).chat == "acme:15551234567"
