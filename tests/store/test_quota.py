"""The quota of bytes for stored files, from the message that brings them."""

import asyncio
import json

import pytest

from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.turn import turn_id
from lastword_shared.platform.inbound import Quote
from lastword_shared.store import Store
from lastword_shared.store.files.quota import OverQuota
from lastword_shared.store.intake.questions import PlainQuestion
from tests.support.documents import PNG, remote
from tests.support.redis import RedisServer, needs_real_redis
from tests.support.sharding import on_key
from tests.support.talk import CHAT, Talk

PHOTO = File("a.png", PNG.ljust(100_000), "image/png")
LIMITS = {"user_file_bytes": 300_000, "account_file_bytes": 800_000}


@pytest.fixture
def settings(make_settings):
    return make_settings(limits=LIMITS)


async def send(store, sender="ann", chat="shop:1", file=PHOTO, key=None):
    question = PlainQuestion("Look", files=[file], sender=sender)
    return await store.intake.accept(Address.parse(chat), question, key)


async def count_taken(store, sender, chats, file=PHOTO):
    """Sends a file to each chat at once."""
    sending = (send(store, sender, chat, file) for chat in chats)
    results = await asyncio.gather(*sending, return_exceptions=True)
    assert all(isinstance(result, str | OverQuota) for result in results), results
    return sum(isinstance(result, str) for result in results)


async def counted_bytes(store, account="shop"):
    return int(await on_key(store, "HGET", "quota", account, "total") or 0)


@pytest.mark.parametrize("shards", [None, 4])
async def test_uploads_at_once_to_many_chats_do_not_pass_a_persons_quota(make_settings, shards):
    store = Store(make_settings(limits=LIMITS, shards=shards))
    assert await count_taken(store, "ann", [f"shop:{n}" for n in range(12)]) == 3
    assert await count_taken(store, "ann", ["shop:12"]) == 0
    assert await count_taken(store, "bob", ["shop:12"]) == 1
    await store.close()


async def test_each_person_leaves_room_in_their_account_and_other_accounts_have_their_own(store):
    taken = [await count_taken(store, name, ["shop:1"] * 4) for name in "abcd"]
    assert taken == [3, 2, 1, 1]
    with pytest.raises(OverQuota, match="no room for more files on this bot"):
        await send(store, "e")
    assert await send(store, "e", file=File("small.png", PNG, "image/png"))
    assert await send(store, "a", "other:1")


async def test_a_repeated_question_counts_once(store):
    for _ in range(5):
        await send(store, key="the same")
    assert await counted_bytes(store) == 100_000


async def test_room_comes_back_when_files_go_and_the_refusal_says_when(store):
    first, second, _ = [await send(store, chat=f"shop:{n}") for n in range(3)]
    await on_key(store, "EXPIRE", "files", first, 600)
    await on_key(store, "EXPIRE", "files", second, 1200)
    with pytest.raises(OverQuota, match=r"more of your files .* in about 10 minutes"):
        await send(store)
    with pytest.raises(OverQuota, match="in about 20 minutes"):
        await send(store, file=File("b.png", PHOTO.data * 2, "image/png"))
    with pytest.raises(OverQuota, match="at most 300,000 bytes"):
        await send(store, file=File("b.png", PHOTO.data * 4, "image/png"))

    await on_key(store, "DEL", "files", first)
    assert await send(store)


async def test_the_sender_is_told_and_nothing_of_the_file_is_kept(store, settings):
    talk = Talk(store, settings)
    for _ in range(4):
        last = await talk.say("Look", files=[remote(PHOTO.data)])
    notice = await store.turns.get(turn_id(str(CHAT), last.id))
    assert "in about 60 minutes" in notice.final.segments[0].text
    assert not await on_key(store, "EXISTS", "files", notice.id)


async def test_past_the_quota_a_question_about_anothers_file_is_still_asked(store, settings):
    talk = Talk(store, settings)
    await talk.say("Look", files=[remote(PHOTO.data)] * 3)
    asked = await talk.say("Whose is it?", reply_to=Quote(files=[remote(PHOTO.data, "b.png")]))
    turn = await store.turns.get(turn_id(str(CHAT), asked.id))
    assert [(file.name, file.ref) for file in turn.message.passages[0].files] == [("b.png", "")]


async def test_the_files_of_an_answer_count_for_whoever_asked(store):
    turn = await send(store)
    (attempt,), _ = await store.turns.claim(1, 5)
    await store.quota.attach(turn, attempt.number, "0", PHOTO.data * 2)
    with pytest.raises(OverQuota):
        await store.quota.attach(turn, attempt.number, "1", PHOTO.data)


async def test_copies_in_a_hosted_chat_count_and_give_way_to_newer_ones(store):
    chat = Address("shop", "1")
    for number in range(5):
        await store.hosted.add_sent_files(chat, f"m{number}", [("{}", PHOTO.data)], "ann")
    assert await store.hosted.load_file(chat, "m4_0") == PHOTO.data
    assert await counted_bytes(store) == 100_000
    assert await count_taken(store, "ann", ["shop:2"] * 3) == 3
    assert await store.hosted.load_file(chat, "m4_0") is None

    with pytest.raises(OverQuota):
        await store.hosted.add_sent_files(chat, "m5", [("{}", PNG), ("{}", PHOTO.data)], "ann")
    assert await store.hosted.get(chat, "m5_0") is None
    await store.hosted.add(chat, "answer", "{}", PHOTO.data)
    assert await store.hosted.load_file(chat, "answer") == PHOTO.data


async def upload(store, name, chat=None, message="m"):
    chat = Address("shop", chat or name)
    await store.hosted.add_sent_files(chat, message, [("{}", PHOTO.data)], name)


async def with_copies(store, chats):
    return "".join([c for c in chats if await store.hosted.load_file(Address("shop", c), "m_0")])


@pytest.mark.parametrize("shards", [None, 4])
async def test_the_oldest_copies_give_way_and_ones_own_first(make_settings, shards):
    store = Store(make_settings(limits=LIMITS, shards=shards))
    for name in "abcdefghi":
        await upload(store, name)
    assert await with_copies(store, "abcdefghi") == "cdefghi"
    await upload(store, "e", chat="z")
    assert await with_copies(store, "cdefghiz") == "cdfghiz"
    await send(store, "e", "shop:z")  # The copy of what is being asked about stays.
    assert await with_copies(store, "cdefghiz") == "fghiz"
    await store.close()


async def test_one_visitor_cannot_wipe_the_others_latest_copies(store):
    for name in "abcdefg":
        await upload(store, name)
    for number in range(10):
        await upload(store, "eve", f"eve{number}")
    assert await count_taken(store, "eve", ["shop:eve"] * 5)
    assert await with_copies(store, "abcdefg") == "defg"


async def test_the_count_names_nobody_and_is_erased_by_person_chat_and_account(store):
    await send(store, "annabel", "shop:kitchen")
    await store.hosted.add_sent_files(Address("shop", "kitchen"), "note", [("{}", PNG)], "annabel")
    await send(store, "robert", "shop:garden:pond")
    await send(store, "robert", "shop:cellar")
    stored = json.dumps(await on_key(store, "HGETALL", "quota", "shop"))
    assert not [word for word in ("annabel", "kitchen", "note", "pond") if word in stored]

    await store.quota.forget_person("shop", "annabel")
    assert await counted_bytes(store) == 200_000
    await store.quota.forget_chat(Address("shop", "garden"))
    assert await counted_bytes(store) == 100_000
    await store.quota.forget_account("shop")
    for kind in ("quota", "quota_ends", "quota_owners"):
        assert not await on_key(store, "EXISTS", kind, "shop")


@pytest.mark.parametrize("whose", ["person", "chat", "account"])
async def test_erasing_takes_a_file_whose_turn_was_never_made(store, whose):
    chats = {"ann": Address("shop", "1"), "bob": Address("other", "1")}
    for name, chat in chats.items():
        await store.intake.stage_files(chat, name, {"in0": PHOTO}, name)
    names = {"person": ("shop", "ann"), "chat": (chats["ann"],), "account": ("shop",)}
    await getattr(store.quota, f"forget_{whose}")(*names[whose])
    for name, chat in chats.items():
        link = store.shards.of_chat(chat)
        assert await link.command("EXISTS", link.key("files", name)) == (name == "bob")


@needs_real_redis
async def test_an_account_gets_a_share_of_a_small_redis_whatever_the_settings(
    make_settings, tmp_path
):
    with RedisServer(tmp_path, "--maxmemory", "20mb") as server:
        store = Store(make_settings(redis_url=server.url))
        file = File("a.png", PNG.ljust(740_000), "image/png")
        chats = [f"shop:{n}" for n in range(10)]
        assert [await count_taken(store, name, chats, file) for name in "abcde"] == [4, 2, 1, 0, 0]
        assert await send(store, "a", "other:1", file)
        await store.close()
