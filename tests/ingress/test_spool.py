"""A message is confirmed before its files are fetched, and is still asked once and in order."""

import itertools

import pytest

from lastword.local.stack import running
from lastword.platform.testing.stored import has_spooled, notices, spooled, turns
from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_producer.ingress import pipeline, spooling
from lastword_shared.model.address import Address
from lastword_shared.redis.link import Link
from lastword_shared.redis.resharding import Resharding
from lastword_shared.runtime.registry import Registry
from lastword_shared.store import Store
from lastword_shared.store.intake import spool
from lastword_shared.store.migrations import migrate
from tests.ingress.test_telegram_updates import WEBHOOK, confirmed, post
from tests.support.fleet import Fleet
from tests.support.heard import texts
from tests.support.operations import forget_person
from tests.support.sharding import SHARDS, on_key, shard_away
from tests.support.telegram import GROUP, USER, Telegram

PRIVATE, IN_GROUP = f"telegram:{USER}", f"telegram:{GROUP}"
NOOR = {"id": 3003, "is_bot": False, "first_name": "Noor"}
STRANGER = {"id": 666, "is_bot": False, "first_name": "Sam"}


@pytest.fixture
async def telegram(monkeypatch):
    monkeypatch.setattr(pipeline, "CLOSING_SECONDS", 0)
    monkeypatch.setattr(spooling, "SWEEP_SECONDS", 0.02)
    async with Telegram() as telegram:
        yield telegram


@pytest.fixture
def account(telegram):
    return telegram.account(allowed_users=f"{USER},{NOOR['id']}")


@pytest.fixture
def settings(make_settings, account):
    return make_settings(telegram=account)


@pytest.fixture
def download(telegram):
    """Downloads hang until it is released."""
    return telegram.hold(methods=["download"], times=1000)


def ingress(settings):
    return running(settings, ["ingress"])


def with_file(telegram, caption):
    return {"caption": caption, "document": telegram.upload(b"milk", file_name="list")}


async def asked(store, chat):
    """The chat's questions, once its spool is empty."""
    await until(lambda: has_spooled(store, chat, 0))
    return await texts(store, chat)


async def leave_behind(settings, telegram):
    """An ingress confirms all that was said, and stops in the first download."""
    async with ingress(settings):
        await confirmed(telegram)


async def test_more_files_than_a_poll_holds_keep_no_other_chat_waiting(
    settings, telegram, store, download
):
    for _ in range(110):
        telegram.say(**with_file(telegram, "Read it"))
    telegram.say("Hello", chat=NOOR["id"], **{"from": NOOR})
    async with ingress(settings):
        assert await until(lambda: texts(store, "telegram:3003")) == ["Hello"]
        assert await turns(store, PRIVATE) == []


async def test_a_plain_text_is_never_spooled(settings, telegram, store, monkeypatch):
    scripts, script = [], Link.script

    def watched(link, name, /, *extra, **arguments):
        scripts.append(name)
        return script(link, name, *extra, **arguments)

    monkeypatch.setattr(Link, "script", watched)
    monkeypatch.setattr(pipeline, "OVERDUE_SECONDS", 30)
    telegram.say("Hello")
    await leave_behind(settings, telegram)
    assert "accept" in scripts and not {"spool_add", "spool_next"} & set(scripts)


async def test_after_a_kill_the_next_ingress_keeps_the_order(
    settings, account, telegram, store, download, tmp_path
):
    place = {"redis_url": settings.redis_url.get_secret_value(), "prefix": settings.prefix}
    place |= {"shards": SHARDS} if SHARDS else {}
    telegram.say(**with_file(telegram, "one"))
    telegram.say("two")
    async with Fleet(tmp_path, telegram=account, **place) as fleet:
        await fleet.start("ingress")
        await confirmed(telegram)
        await fleet.kill("ingress")
    for lease in (("leader", "telegram"), ("spool_lease", PRIVATE)):  # or they take 5 s to lapse
        await on_key(store, "DEL", *lease)
    download.release()
    telegram.say("three")
    async with ingress(settings):
        await confirmed(telegram)
        assert await asked(store, PRIVATE) == ["one", "two", "three"]


async def test_a_text_that_reaches_another_replica_waits_behind_the_file(
    make_settings, account, telegram, store, download
):
    settings = make_settings(telegram=account | WEBHOOK)
    async with ingress(settings) as first, ingress(settings) as second:
        assert await post(first, telegram.update(**with_file(telegram, "one"))) == 200
        await until(lambda: download.hits)
        assert await post(second, telegram.update("two")) == 200
        assert await turns(store, PRIVATE) == []
        download.release()
        assert await asked(store, PRIVATE) == ["one", "two"]
    assert len(telegram.called("download")) == 1


async def test_half_a_surrogate_pair_does_not_keep_a_message_out(settings, telegram, store):
    telegram.say(**with_file(telegram, "one"), author_signature="\ud83d")
    async with ingress(settings):
        await confirmed(telegram)
        assert await asked(store, PRIVATE) == ["one"]


async def test_a_strangers_words_are_not_kept_even_behind_a_file(
    settings, telegram, store, download
):
    telegram.say(chat=GROUP, **with_file(telegram, "@the_bot read it"))
    telegram.say(chat=GROUP, **with_file(telegram, "@the_bot mine too"), **{"from": STRANGER})
    await leave_behind(settings, telegram)
    (payload,) = await spooled(store, IN_GROUP)
    assert "read it" in payload
    assert "666" in (await notices(store, IN_GROUP))[0]


@pytest.mark.parametrize("limit", [{"count": 2}, {"bytes": 800}])
async def test_a_flood_is_refused_aloud_and_leaves_room_for_others(
    settings, telegram, store, download, monkeypatch, limit
):
    monkeypatch.setattr(spool, "SHARES", (spool.SHARES[0] | limit, *spool.SHARES[1:]))
    flood = [telegram.say(chat=GROUP, **with_file(telegram, f"@the_bot {n}")) for n in range(5)]
    telegram.say("@the_bot mine", chat=GROUP, **{"from": NOOR})
    async with ingress(settings):
        await confirmed(telegram)
        assert str(pipeline.TOO_MANY) in await notices(store, IN_GROUP)
        download.release()
        assert await asked(store, IN_GROUP) == ["0", "1", "mine"]
    telegram.push(flood[-1])  # It is heard again, and its sender was told that it is left out.
    async with ingress(settings):
        await confirmed(telegram)
        assert await asked(store, IN_GROUP) == ["0", "1", "mine"]


async def test_a_message_that_the_account_has_no_room_for_stays_with_the_platform(
    settings, telegram, store, download, monkeypatch
):
    monkeypatch.setattr(spool, "SHARES", (*spool.SHARES[:2], spool.SHARES[2] | {"count": 1}))
    telegram.say(**with_file(telegram, "one"))
    second = telegram.say("two")
    async with ingress(settings):
        await until(lambda: telegram.updates == [second])
        download.release()
        await confirmed(telegram)
        assert await asked(store, PRIVATE) == ["one", "two"]


async def test_erasing_a_person_takes_their_payloads_and_those_that_quote_them(
    settings, telegram, store, download
):
    telegram.say(chat=GROUP, **with_file(telegram, "@the_bot one"))
    hers = telegram.say("@the_bot my diagnosis", chat=GROUP, **{"from": NOOR})
    telegram.say("@the_bot really?", chat=GROUP, reply_to_message=hers["message"])
    telegram.say("@the_bot two", chat=GROUP)
    await leave_behind(settings, telegram)
    await store.sources.spool.erase_person("telegram", "3003")
    rows = await on_key(store, "ZRANGE", "spooled", "", 0, -1)
    assert len(rows) == 3 and not [row for row in rows if "3003" in row.split("\t")]
    assert "diagnosis" not in str(await spooled(store, IN_GROUP))
    download.release()
    async with ingress(settings):
        assert await asked(store, IN_GROUP) == ["one", "two"]
    assert await notices(store, IN_GROUP) == [str(spooling.LOST)]


async def test_an_erasure_is_not_called_complete_while_a_shared_chat_has_a_spool(
    settings, telegram, store, download
):
    telegram.say("@the_bot my diagnosis", chat=GROUP, **{"from": NOOR})
    telegram.say(chat=GROUP, **with_file(telegram, "@the_bot one"))
    await leave_behind(settings, telegram)
    report = await forget_person(Registry(store, settings, CATALOG), "telegram", "3003")
    assert report["still_open"] == 1 and "has yet to read: 1" in report["summary"]


async def test_erasing_a_chat_takes_its_topics_and_no_chat_whose_name_is_longer(
    settings, telegram, store, download
):
    topic = {"message_thread_id": 7, "is_topic_message": True}
    for place in ({"chat": GROUP}, {"chat": GROUP, **topic}, {"chat": GROUP * 10}):
        telegram.say(**place, **with_file(telegram, "@the_bot read it"))
    await leave_behind(settings, telegram)
    await store.sources.spool.erase_chat(Address.parse(IN_GROUP))
    left = [len(await spooled(store, IN_GROUP + end)) for end in ("", ":7", "0")]
    assert left == [0, 0, 1]


async def test_a_payload_that_is_read_again_was_still_heard_before_an_erasure(
    settings, telegram, store, download
):
    telegram.say(**with_file(telegram, "my diagnosis"))
    await leave_behind(settings, telegram)
    await store.erasures.mark_person("telegram", str(USER))
    download.release()
    async with ingress(settings):
        assert await asked(store, PRIVATE) == []


async def test_a_payload_expires_and_its_sender_is_told(settings, telegram, store, download):
    telegram.say(**with_file(telegram, "one"))
    telegram.say("two")
    await leave_behind(settings, telegram)
    link, day = store.shards.of_chat(PRIVATE), 86_400_000
    payloads, rows = link.key("spool", PRIVATE), link.key("spooled")
    assert 0 < await link.command("PTTL", payloads) <= day < await link.command("PTTL", rows)

    (first,) = await link.command("ZRANGE", rows, 0, 0)
    chat, arrival, rest = first.split("\t", 2)
    await link.command("ZREM", rows, first)
    await link.command("ZADD", rows, 0, f"{chat}\t{int(arrival) - day}\t{rest}")
    async with ingress(settings):
        assert await asked(store, PRIVATE) == ["two"]
    assert await notices(store, PRIVATE) == [str(spooling.LOST)]


async def test_the_spool_moves_with_its_chats_to_other_shards(
    make_settings, settings, account, telegram, store, download
):
    telegram.say(**with_file(telegram, "one"))
    telegram.say("two")
    await leave_behind(settings, telegram)
    download.release()
    sharded = make_settings(telegram=account, shards=3)
    target = Store(sharded)
    await Resharding(store.shards, target.shards, is_in_place=True).run()
    async with ingress(sharded):
        assert await asked(target, PRIVATE) == ["one", "two"]
    await target.close()


class TestOnShards:
    @pytest.fixture
    def settings(self, make_settings, telegram):
        return make_settings(telegram=telegram.account(allowed_users="*"), shards=4)

    @pytest.fixture(autouse=True)
    async def has_run_before(self, store):
        await migrate(store)

    async def test_a_chat_whose_shard_is_away_holds_up_no_other_and_loses_nothing(
        self, settings, telegram, store, monkeypatch
    ):
        def chat_in(shard):
            numbers = itertools.count(1)
            return next(n for n in numbers if store.shards.of_chat(f"telegram:{n}").shard == shard)

        held, other = chat_in(2), chat_in(1)
        with shard_away(monkeypatch, store.shards[2]):
            async with ingress(settings):
                for text in ("one", "two"):
                    telegram.say(text, held)
                telegram.press_stop(1, held)
                telegram.say("Hello", other)
                await confirmed(telegram)
                assert await texts(store, f"telegram:{other}") == ["Hello"]
        async with ingress(settings):
            assert await asked(store, f"telegram:{held}") == ["one", "two"]

    @pytest.mark.parametrize("has_file", [False, True])
    async def test_what_a_stand_in_holds_comes_first_even_before_any_sweep(
        self, settings, telegram, store, monkeypatch, has_file
    ):
        async def find_nothing(self):
            return {}

        monkeypatch.setattr(spool.Spool, "abandoned", find_nothing)
        held = next(n for n in itertools.count(1) if store.shards.of_chat(f"telegram:{n}").shard)
        with shard_away(monkeypatch, store.shards.of_chat(f"telegram:{held}")):
            telegram.say("one", held)
            await leave_behind(settings, telegram)
        telegram.say(chat=held, **with_file(telegram, "two") if has_file else {"text": "two"})
        async with ingress(settings):
            await confirmed(telegram)
            assert await asked(store, f"telegram:{held}") == ["one", "two"]
