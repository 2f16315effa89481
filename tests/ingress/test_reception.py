import asyncio
import itertools

import pytest

from lastword_producer.ingress.reception import COMMANDS, Incoming, Reception
from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.store.records import turn_id
from tests.support.inbox import notices, questions, turns

CHAT = Address("api", "1")


@pytest.fixture
def settings(make_settings):
    return make_settings(limits={"inbox_depth": 3, "question_chars": 100})


@pytest.fixture
def reception(store, settings):
    return Reception(store, settings, ["7", "8"])


@pytest.fixture
def say(reception):
    keys = map(str, itertools.count())

    async def say(text="", sender="7", key=None, **more):
        await reception.receive(Incoming(CHAT, key or next(keys), sender, text, **more))

    return say


async def test_a_stranger_is_told_their_id_once(say, store):
    for text in ("Hello?", "/help", "Anyone?"):
        await say(text, sender="78")
    (notice,) = await notices(store, CHAT)
    assert "`78`" in notice
    assert await questions(store, CHAT) == []


async def test_messages_during_an_answer_wait_in_order_and_a_full_inbox_says_so_once(say, store):
    for text in "abcdef":
        await say(text)
    assert await questions(store, CHAT) == list("abcd")
    (notice,) = await notices(store, CHAT)
    assert "3 messages already wait" in notice


async def test_a_repeated_message_counts_once(say, store):
    for text in ("Hello", "/help", "/reasoning") * 2:
        await say(text, key=text)
    assert len(await turns(store, CHAT)) == 3
    assert await store.intake.preferences(CHAT) == {"reasoning": True}


async def test_a_paste_in_two_parts_is_one_question_and_another_persons_is_not(say, store):
    await say("first half", may_continue=True)
    await say("second half", key="rest")
    await say("second half", key="rest")
    await say("long", may_continue=True)
    await say("mine", sender="8")
    assert await questions(store, CHAT) == ["first half\nsecond half", "long", "mine"]


async def test_a_repeated_stop_spares_the_next_question(say, store):
    await say("first")
    await say("second")
    for _ in range(2):
        await say("/stop", key="stop")
    assert len([turn for turn in await turns(store, CHAT) if turn.stopped_at]) == 1


async def test_stop_ends_the_question_that_came_first(say, store):
    for text in ("first", "second", "third", "/stop"):
        await say(text)
    assert [t.question for t in await turns(store, CHAT) if t.stopped_at] == ["first"]


async def test_a_drafts_stop_button_stops_only_its_own_turn(say, store, reception):
    await say("first")
    await say("second")
    await reception.stop_matching(CHAT, "a turn that is long over".__eq__)
    await reception.stop_matching(CHAT, (await turns(store, CHAT))[1].id.__eq__)
    assert [bool(turn.stopped_at) for turn in await turns(store, CHAT)] == [False, True]


async def test_new_waits_its_turn(say, store):
    await say("first")
    await say("/new")
    assert [turn.kind for turn in await turns(store, CHAT)] == ["question", "new"]


async def test_help_lists_the_commands(say, store):
    await say("/start")
    (notice,) = await notices(store, CHAT)
    assert all(f"/{name}" in notice for name in COMMANDS.keys() - {"start", "help"})


@pytest.mark.parametrize(
    ("message", "notice"),
    [
        ({"text": "/stop"}, "nothing to stop"),
        ({"text": "!STREAM off"}, "Streaming is now off"),
        ({"text": "/stream sometimes"}, "Write /stream on"),
        ({"text": "  "}, "Write a question"),
        ({"text": "x" * 101}, "100 characters"),
        ({"problem": "I cannot read stickers."}, "I cannot read stickers."),
        ({"files": [File("a.zip", b"PK\0\0")]}, "photos and text files"),
    ],
)
async def test_what_is_no_question_gets_a_notice_and_never_silence(say, store, message, notice):
    await say(**message)
    (turn,) = await turns(store, CHAT)
    assert notice in turn.final.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_text_file_becomes_part_of_the_question(say, store, encoding):
    await say("Sum up", files=[File("notes.txt", "Grüße".encode(encoding))])
    assert await questions(store, CHAT) == ["Sum up\n\nThe file 'notes.txt':\n\nGrüße"]


async def test_a_flood_of_commands_does_not_fill_the_chat_with_notices(say, store):
    for _ in range(30):
        await say("/help")
    assert len(await notices(store, CHAT)) == 8


async def test_a_message_that_redis_refuses_for_any_reason_does_not_pass_for_stored(say, store):
    await store.link.command("SET", store.link.key("inbox", str(CHAT)), "not a list")
    with pytest.raises(Unavailable):
        await say("Hello")


async def test_no_error_of_redis_passes_for_an_answer(store, reception):
    message = Incoming(CHAT, "1", "7", "the rest", overheard=True)
    for kind, name in (("open", CHAT), ("state", CHAT), ("turn", turn_id(str(CHAT), "1"))):
        await store.link.command("SET", store.link.key(kind, str(name)), "of the wrong type")
    results = await asyncio.gather(
        reception.stop_matching(CHAT, bool),
        reception.is_answering(CHAT),
        reception.has_stored(message),
        reception.receive(message),
        return_exceptions=True,
    )
    assert [type(result) for result in results] == [Unavailable] * 4


async def hear(reception, text, sent_at, sender="7", **more):
    heard = Incoming(CHAT, text, sender, text, sent_at=sent_at, **more)
    if message := reception.screen(heard):
        await reception.receive(message)


async def test_the_parts_of_a_paste_may_reach_different_replicas(store, settings):
    one, other = (Reception(store, settings, ["7", "8"], by_webhook=True) for _ in range(2))
    await hear(other, "before", 90, overheard=True)
    await hear(one, "first half", 100, may_continue=True)
    await hear(other, "not mine", 100, sender="8", overheard=True)
    await hear(other, "second half", 101, overheard=True)
    await hear(other, "after", 110, overheard=True)
    assert await questions(store, CHAT) == ["first half\nsecond half"]


@pytest.mark.parametrize("by_webhook", [False, True])
async def test_on_a_backlog_a_later_remark_is_not_part_of_a_paste(store, settings, by_webhook):
    reception = Reception(store, settings, ["7"], by_webhook)
    await hear(reception, "long", 100, may_continue=True)
    await hear(reception, "lunch?", 400, overheard=True)
    assert await questions(store, CHAT) == ["long"]


async def test_talk_in_a_group_does_not_reach_redis(reception):
    assert reception.screen(Incoming(CHAT, "1", "7", "lunch?", overheard=True)) is None
