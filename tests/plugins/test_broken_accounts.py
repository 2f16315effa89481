"""The roles serve every other account, and a broken plugin's work waits for its repair."""

import json
import logging
import math
import secrets
from contextlib import aclosing

import aiohttp
import pytest

from lastword.cli.doctor import examine
from lastword.local.stack import running
from lastword.platform.testing.subject import Pipeline
from lastword.platform.testing.waiting import until
from lastword_producer.operations.accounts import put_account
from lastword_producer.operations.table import Context
from lastword_producer.writing.publisher import Publisher
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.receipts import Receipt, Receipts
from lastword_shared.platform.broken import BrokenAdapter
from lastword_shared.runtime.registry import Registry
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.text.body import Body
from lastword_workers.delivery.adapters import Adapters
from lastword_workers.delivery.plan import plan
from lastword_workers.delivery.screen import Page, Rules, Screen

TOKEN = "hunter2-hunter2"
NO_IMPORT = "import no_such_sdk"
NO_BUILD = """
def fail(self, *given): raise SystemExit(f"bad token {given[-1].token.get_secret_value()}")
Send.__init__ = Receive.__init__ = fail
"""
NO_CLASSES = "del Send, Receive"
NO_IDENTIFY = """
import dataclasses
PLATFORM = dataclasses.replace(PLATFORM, identify="no_such_sdk:identify")
"""
ROLES = ["ingress", "delivery"]


@pytest.fixture
def start(site, redis_url):
    """Beside the plugin `pager` there is always a sound one, `radio`, with an account."""
    site.install("radio", package="other")
    usual = {"redis_url": redis_url, "prefix": f"t{secrets.token_hex(4)}", "http__port": 0}
    return lambda **more: site.start(**usual, radio__token="radio-token", **more)


async def write(store, settings, chat, text):
    """Finishes a turn, and returns what waits for it to reach a state."""
    pipeline = Pipeline(store, Publisher(store, settings), Address.parse(chat))
    writer = await pipeline.start()
    writer.text(text)
    await writer.finish(Closing(Final(writer.segments)))
    await pipeline.publisher.close()
    return lambda state: pipeline.reaches(writer, state)


async def failure_of(reaches):
    receipts = (await reaches("finished")).delivery.receipts
    return "is broken" in receipts and receipts


async def answers(service, account, status):
    url = f"http://127.0.0.1:{service.port}/webhooks/{account}"
    async with aiohttp.request("POST", url) as response:
        return response.status == status


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(NO_IMPORT, "no_such_sdk"), (NO_BUILD, "SystemExit: bad token ***")],
    ids=["import", "build"],
)
async def test_others_are_served_and_its_answer_waits_with_the_cause(
    site, start, caplog, fault, cause
):
    site.install("pager", fault)
    settings = start(pager__token=TOKEN)
    async with running(settings, ROLES) as service, aclosing(Store(settings)) as store:
        await until(lambda: answers(service, "radio", 200))
        await until(lambda: answers(service, "pager", 503))
        reaches = await write(store, settings, "pager:1", "Lost?")
        await (await write(store, settings, "radio:1", "Hello"))("delivered")
        reason = await until(lambda: failure_of(reaches))
    assert site.shown("other") == ["Hello"]
    assert "the plugin pager of acme 1.2 is broken" in reason and cause in reason
    logged = [r.getMessage() for r in caplog.records if r.name.endswith(".plugins")]
    assert logged and len(logged) == len(set(logged)) <= len(ROLES)
    assert TOKEN not in caplog.text + reason


async def test_an_answer_that_has_waited_too_long_is_a_dead_letter_that_says_why(site, start):
    site.install("pager", NO_IMPORT)
    settings = start(pager__token=TOKEN)
    async with aclosing(Store(settings)) as store:
        async with running(settings, ["delivery"], http=False):
            reaches = await write(store, settings, "pager:1", "Lost?")
            await until(lambda: failure_of(reaches))
        async with running(start(delivery__give_up_seconds=0.001), ["delivery"], http=False):
            assert "acme 1.2 is broken" in (await reaches("dead")).delivery.reason


@pytest.mark.parametrize("origin", ["settings", "run time"])
async def test_its_name_and_its_answers_wait_for_the_repair(site, start, origin):
    site.install("pager")
    given = {"platform": "pager", "token": TOKEN, "region": {"name": "north"}}
    more = {"accounts__mine": json.dumps(given)} if origin == "settings" else {}
    settings = start(secret_key=secrets.token_urlsafe(32), **more)
    async with aclosing(Store(settings)) as store:
        async with running(settings, ["delivery"], http=False):
            if origin == "run time":
                await put_account(Context.of(store, site.catalog), "mine", given)
            identity = await until(lambda: store.identities.get("mine"))

        site.install("pager", NO_IMPORT)
        async with running(start(), ["delivery"], http=False):
            reaches = await write(store, settings, "mine:1", "It waited.")
            await until(lambda: failure_of(reaches))
        assert identity.bot and await store.identities.get("mine") == identity

        site.install("pager")
        async with running(start(), ["delivery"], http=False):
            await reaches("delivered")
    assert site.shown() == ["It waited."]


async def test_an_identify_that_raises_stops_no_role(site, start, caplog):
    site.install("pager", NO_IDENTIFY)
    async with running(start(pager__token=TOKEN), ROLES) as service:
        await until(lambda: answers(service, "radio", 200))
    (error,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert "acme 1.2 is broken: its identify raised ModuleNotFoundError" in error.getMessage()


@pytest.mark.parametrize("fault", [NO_IMPORT, NO_BUILD], ids=["import", "build"])
async def test_no_account_of_it_can_be_added(site, start, fault):
    site.install("pager", fault)
    async with aclosing(Store(start(secret_key=secrets.token_urlsafe(32)))) as store:
        given = {"platform": "pager", "token": TOKEN}
        with pytest.raises(InvalidInput, match=r"the plugin pager of acme 1\.2 is broken"):
            await put_account(Context.of(store, site.catalog), "mine", given)
        assert await store.accounts.get("mine") is None


@pytest.mark.parametrize(
    ("fault", "accounts", "checks"),
    [
        (NO_IMPORT, {}, ["plugins"]),
        (NO_CLASSES, {}, ["plugins"]),
        (NO_BUILD, {"pager__token": TOKEN}, ["account pager"]),
        (f"raise OSError({TOKEN!r})", {"pager__token": TOKEN}, ["plugins", "account pager"]),
    ],
    ids=["import", "classes", "build", "secret"],
)
async def test_the_doctor_reports_it(site, start, fault, accounts, checks):
    site.install("pager", fault)
    report = await examine(start(**accounts))
    broken = [each for each in report["checks"] if "acme 1.2 is broken" in each["detail"]]
    assert [(each["check"], each["level"]) for each in broken] == [(c, "problem") for c in checks]
    assert {"check": "plugins", "level": "ok", "detail": "radio of other 1.2 loads"} in report[
        "checks"
    ]
    assert not report["ok"] and TOKEN not in str(report)


async def test_a_worker_leaves_the_chats_of_its_broken_account_to_a_healthy_one(site, start):
    site.install("pager", NO_IMPORT)
    settings = start(pager__token=TOKEN)
    async with aclosing(Store(settings)) as store:
        adapters = Adapters(Registry(store, settings, site.catalog))
        assert {"pager", "radio"} & set(adapters.names) == {"radio"}
        handles = [await adapters.acquire(chat) for chat in ("pager:1", "radio:1")]
    assert [handle.ends_at < math.inf for handle in handles] == [True, False]


def test_it_takes_no_page_for_surplus_that_the_real_adapter_has_sent():
    """Its one long page holds what three of the platform's did."""
    can = BrokenAdapter("broken").capabilities(Address("pager", "1"))
    receipts = Receipts(pages=tuple(Receipt(f"m{n}", f"digest{n}", "text") for n in range(3)))
    screen = Screen([Page(Body("word " * 100), live=True)], final=False)
    assert plan(screen, receipts, Rules(can), now=100).intent.call != "delete"
