import asyncio
import json
import logging

import jsonschema
import pytest
from pydantic import SecretStr

from lastword.platform.testing.stored import notices
from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_platforms.telegram.receive import TelegramSource
from lastword_producer.ingress import pipeline as ingress_pipeline
from lastword_producer.ingress import spooling
from lastword_shared.errors import Conflict, InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.runtime.registry import Registry
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.people import accounts as stored_accounts
from lastword_shared.telemetry import logs
from lastword_workers.delivery import adapters
from tests.accounts.conftest import KEY
from tests.support.heard import spool_emptied
from tests.support.matrix import Homeserver
from tests.support.operating import stored
from tests.support.operations import operate, put_account
from tests.support.sharding import on_key
from tests.support.slack import APP_TOKEN, Slack
from tests.support.telegram import TOKEN, USER, Telegram

SHOP = Address("shop", str(USER))


def bot(telegram, **more):
    return {"platform": "telegram", **telegram.account(**more)}


async def state_of(store, turn, state):
    async def reached():
        record = await store.turns.get(turn)
        return record.state == state and record

    return await until(reached)


async def test_an_added_bot_answers_also_after_its_replica_has_gone(call, start, telegram, store):
    await start("ingress", "agent", "delivery")
    status, added = await call("PUT", "/accounts/shop", bot(telegram))
    assert (status, added["is_new"], added["is_checked"]) == (200, True, True)
    telegram.say("One")
    await until(lambda: telegram.shown() == ["One"])
    _, listed = await call("GET", "/accounts")
    assert [(a["name"], a["origin"]) for a in listed["accounts"]] == [("shop", "run time")]
    assert (await call("POST", f"/chats/{SHOP}/turns", data="Two"))[0] == 200
    await until(lambda: telegram.shown() == ["One", "Two"])
    assert TOKEN not in json.dumps([added, listed, await stored(store.link)])

    await call.ingress.stop()
    telegram.say("Three")
    await until(lambda: telegram.shown() == ["One", "Two", "Three"])


async def test_a_change_reaches_the_source_and_the_adapter(call, start, telegram):
    await start("agent", "delivery")
    await call("PUT", "/accounts/shop", bot(telegram))
    telegram.say("One")
    await until(lambda: telegram.shown() == ["One"])
    async with Telegram() as moved:
        moved.update_ids = telegram.update_ids
        assert not (await call("PUT", "/accounts/shop", bot(moved)))[1]["is_new"]
        await asyncio.sleep(1)
        moved.say("Two")
        await until(lambda: moved.shown() == ["Two"])
        await call("DELETE", "/accounts/shop")
    assert telegram.shown() == ["One"]


async def test_a_removed_account_takes_nothing_new_and_delivers_what_it_took(
    call, start, telegram, store
):
    await call("PUT", "/accounts/shop", bot(telegram))
    turn = await store.intake.accept(SHOP, PlainQuestion("Accepted"))
    assert (await call("DELETE", "/accounts/shop"))[0] == 200
    assert (await call("DELETE", "/accounts/shop"))[0] == 404
    assert (await call("POST", f"/chats/{SHOP}/messages", {"text": "Late"}))[0] == 404
    telegram.say("Late")
    await start("agent", "delivery")
    await state_of(store, turn, "delivered")
    assert telegram.shown() == ["Accepted"]
    assert await on_key(store, "ZCARD", "turns", SHOP) == 1
    assert await store.link.command("PTTL", store.link.key("removed", "shop")) > 0


async def test_an_account_that_another_replica_has_added_is_known_at_once(call, store, settings):
    other = Registry(store, settings, CATALOG)
    for name in ("first", "second", "third"):
        await put_account(other, name, {"platform": "web", "enabled": True})
        assert (await call("POST", f"/chats/{name}:ann/tokens"))[0] == 200


async def test_a_message_in_a_removed_accounts_spool_gets_a_notice(
    call, telegram, store, monkeypatch
):
    monkeypatch.setattr(ingress_pipeline, "CLOSING_SECONDS", 0)
    download = telegram.hold(methods=["download"], times=1000)
    await call("PUT", "/accounts/shop", bot(telegram))
    telegram.say(caption="Read it", document=telegram.upload(b"milk", file_name="list"))
    await until(lambda: download.hits)
    await call("DELETE", "/accounts/shop")
    await spool_emptied(store)
    assert await notices(store, SHOP) == [str(spooling.LOST)]


async def test_what_is_left_after_the_drain_is_a_dead_letter(
    call, start, telegram, store, monkeypatch
):
    monkeypatch.setattr(stored_accounts, "DRAIN_SECONDS", 0.001)
    monkeypatch.setattr(adapters, "ROLLOUT_SECONDS", 0)
    await call("PUT", "/accounts/shop", bot(telegram))
    turn = await store.intake.accept(SHOP, PlainQuestion("Accepted"))
    await call("DELETE", "/accounts/shop")
    await start("agent", "delivery")
    assert "no account named shop" in (await state_of(store, turn, "dead")).delivery.reason


@pytest.mark.parametrize("sections", [{"github": {"token": "ghp_unused"}}])
async def test_a_bad_account_is_refused_with_its_cause_and_not_stored(call, telegram, store):
    async with Telegram() as gone:
        pass
    wrong = "78:a-wrong-token-0123456789"
    for name, body, status, words in [
        ("shop", bot(telegram, token=wrong), 400, "refuses the credentials"),
        ("shop", bot(telegram, token=f"{wrong} !"), 400, "token: must be the whole token"),
        ("shop", bot(gone), 502, "could not be tried"),
        ("shop", bot(telegram, files_folder="files"), 400, "files_folder: names a file"),
        ("shop", bot(telegram, agent="nobody"), 400, "agent"),
        ("shop", bot(telegram, colour="red"), 400, "colour: there is no such setting"),
        ("shop", bot(telegram, allowed_users="1," * 20_000), 413, "32,000 bytes"),
        ("shop", telegram.account(), 400, "platform: must be one of"),
        ("shop", [wrong], 400, "must be an object"),
        ("Shop", bot(telegram), 400, "lower-case letter"),
        ("api", bot(telegram), 400, "reserved"),
        ("github", bot(telegram), 409, "is in the settings"),
    ]:
        answer = await call("PUT", f"/accounts/{name}", body)
        assert answer[0] == status and words in answer[1]["error"]["message"], answer
        assert wrong not in str(answer) and TOKEN not in str(answer)
    assert (await call("DELETE", "/accounts/github"))[0] == 409
    assert await store.accounts.revisions() == {}
    await call("PUT", "/accounts/shop", bot(telegram))
    assert (await call("PUT", "/accounts/twin", bot(telegram)))[0] == 409


@pytest.mark.parametrize(("platform", "server"), [("slack", Slack), ("matrix", Homeserver)])
async def test_a_bot_that_only_its_platform_can_tell_is_not_added_twice(
    make_settings, store, platform, server
):
    async with server() as one, server() as other:
        same, elsewhere = ({"platform": platform, **each.account()} for each in (one, other))
        beside = Registry(store, make_settings(secret_key=KEY, accounts={"old": same}), CATALOG)
        with pytest.raises(Conflict, match="is the account old already"):
            await put_account(beside, "shop", same)

        registry = Registry(store, make_settings(secret_key=KEY), CATALOG)
        for name, account in [("shop", same), ("shop", same), ("other", elsewhere)]:
            await put_account(registry, name, account)
        with pytest.raises(Conflict, match="is the account shop already"):
            await put_account(registry, "twin", same)


async def test_slacks_app_token_is_tried_too(settings, store):
    registry = Registry(store, settings, CATALOG)
    async with Slack() as slack:
        account = {"platform": "slack", **slack.account()}
        with pytest.raises(InvalidInput, match=r"invalid_auth; check the account's app_token"):
            await put_account(registry, "shop", account | {"app_token": "xapp-1-wrong"})
        added = await put_account(registry, "shop", account | {"app_token": APP_TOKEN})
    assert added["is_new"] and added["is_checked"] and not slack.sockets


async def test_a_command_without_the_key_says_that_it_may_lack_it(cli):
    assert "set LASTWORD_SECRET_KEY" in (await cli("allow", "shop", "1")).err


@pytest.mark.parametrize("sections", [{"secret_key": None}])
async def test_without_a_key_it_is_closed(call, telegram):
    status, body = await call("PUT", "/accounts/shop", bot(telegram))
    assert status == 403 and "LASTWORD_SECRET_KEY" in body["error"]["message"]
    assert not telegram.calls


async def test_a_key_is_rotated_and_a_record_opens_under_its_own_name_only(
    settings, store, telegram
):
    async def registry(key, spare=None):
        keys = {"secret_key": SecretStr(key), "spare_secret_key": spare and SecretStr(spare)}
        registry = Registry(store, settings.model_copy(update=keys), CATALOG)
        await registry.refresh()
        return registry

    await put_account(await registry(KEY), "shop", bot(telegram))
    await store.accounts.put("copy", await store.accounts.get("shop"))
    assert list((await registry("new")).unreadable) == ["shop", "copy"]
    both = await registry("new", KEY)
    before = both.accounts["shop"]
    report = await operate(both, "reseal_accounts")
    assert (report["resealed"], report["unreadable"]) == (1, ["copy"])
    await both.refresh()
    assert both.accounts["shop"] is before  # Its source is not started again.
    assert (await registry("new")).accounts == {"shop": before}
    assert (await registry(KEY)).accounts == {}


async def test_a_damaged_record_costs_only_its_own_account(settings, store, telegram, start):
    for name in ("damaged", "shop"):
        await put_account(Registry(store, settings, CATALOG), name, bot(telegram))
        await store.link.command("SET", store.link.key("account", "damaged"), "{")
    await start("ingress", "agent", "delivery")
    telegram.say("One")
    await until(lambda: telegram.shown() == ["One"])


async def test_a_token_is_masked_in_the_log_once_it_is_known(call, telegram):
    token = "79:known-only-at-run-time"
    record = logging.makeLogRecord({"msg": f"GET /bot{token}/getMe"})
    assert token in logs._Text().format(record)
    await call("PUT", "/accounts/shop", bot(telegram, token=token))
    assert token not in logs._Text().format(record)


async def test_a_source_that_crashes_starts_again_and_touches_no_other(
    call, start, telegram, monkeypatch
):
    run, crashes = TelegramSource.run, []

    async def crash_twice(source, inlet):
        if source._name == "flaky" and len(crashes) < 2:
            crashes.append(await source._client.close())
            raise KeyError
        await run(source, inlet)

    monkeypatch.setattr(TelegramSource, "run", crash_twice)
    await start("agent", "delivery")
    await call("PUT", "/accounts/shop", bot(telegram))
    async with Telegram() as flaky:
        await call("PUT", "/accounts/flaky", bot(flaky))
        flaky.refuse(429, "Too Many Requests", retry_after=600)
        flaky.say("Parked")
        await until(lambda: flaky.faults[0].hits)
        telegram.say("Unharmed")
        await until(lambda: telegram.shown() == ["Unharmed"])
    assert len(crashes) == 2 and len(telegram.called("getMe")) == 2  # The check, and one sign-in.


@pytest.mark.parametrize("sections", [{"agents": {"sales": {"system_prompt": "Sell."}}}])
async def test_an_added_account_picks_its_agent(call, telegram, store):
    await call("PUT", "/accounts/shop", bot(telegram, agent="sales"))
    _, asked = await call("POST", f"/chats/{SHOP}/messages", {"text": "Hi"})
    assert (await store.turns.get(asked["turn"])).request.agent == "sales"


async def test_a_programs_question_goes_to_the_added_accounts_agent(pipeline, store):
    record = stored_accounts.AccountRecord("telegram", "sales", "sealed")
    await store.accounts.put("shop", record)
    await pipeline.start("agent", agents={"sales": {"system_prompt": "Sell."}})
    await pipeline.state(await pipeline.ask(chat=SHOP), "finished")
    assert pipeline.model.requests[0].body["messages"][0]["content"].startswith("Sell.")


async def test_each_answer_fits_the_description(call, start, telegram):
    await start("agent", "delivery")
    _, description = await call("GET", "/openapi.json")

    async def check(method, path, body=None):
        status, answer = await call(method, path.format(name="shop", id=7), body)
        response = description["paths"][f"/v1{path}"][method.lower()]["responses"][str(status)]
        schema = response["content"]["application/json"]["schema"]
        jsonschema.validate(answer, schema | {"components": description["components"]})
        return answer

    await check("PUT", "/accounts/{name}", bot(telegram, allowed_users=str(USER)))
    telegram.say("Hi", chat=8)
    telegram.say("Hi")
    await until(lambda: telegram.shown() == ["Hi"] and telegram.shown(8))
    await check("PUT", "/accounts/{name}/access/{id}", {"rule": "deny"})
    assert (await check("GET", "/accounts/{name}/access"))["rules"]
    assert (await check("GET", "/refused"))["refused"]
    assert (await check("GET", "/usage"))["rows"]
    await check("GET", "/accounts")
    await check("POST", "/reseal")
    for path in ("/access/{id}", "/people/{id}", ""):
        await check("DELETE", "/accounts/{name}" + path)
    for path in ("/keep", "/erase"):
        await check("POST", "/accounts/{name}" + path)
    for query in ("by=colour", "days=0", "days=91", "limit=x", "who=1"):
        assert (await call("GET", f"/usage?{query}"))[0] == 400


async def test_the_commands_add_check_and_remove_an_account(cli, telegram, store, tmp_path):
    cli.set(SECRET_KEY=KEY)
    file = tmp_path / "shop.yaml"
    file.write_text(f"platform: telegram\ntoken: {TOKEN}\napi_url: {telegram.url}\n", "utf-8-sig")
    assert (await cli.json("accounts", "add", "shop", "shop.yaml"))["is_new"]
    assert "shop" in (await cli("accounts", "list")).out
    checks = json.loads((await cli("doctor", "--json")).out)["checks"]
    assert "1 account, with nothing to fix" in [check["detail"] for check in checks]
    for link in store.shards:
        await link.command("SET", link.key("parked", "shop"), "x", "PX", 60_000)
    assert "shop" in (await cli.json("status"))["parked_accounts"]
    assert (await cli.json("accounts", "reseal"))["resealed"] == 1
    file.write_text(f"token: [{TOKEN}")
    broken = await cli("accounts", "add", "shop", "shop.yaml")
    assert broken.code == 1 and "neither JSON nor YAML" in broken.err and TOKEN not in broken.err
    await cli.json("accounts", "remove", "shop")
    assert await cli.json("accounts", "list") == {"accounts": [], "next": None}
