import time

import pytest
from pydantic import ValidationError

from lastword.stack import running
from lastword_producer.ingress import downloads as downloading
from tests.support.discord import (
    BOT,
    BOT_ROLE,
    CHANNEL,
    DM,
    JOINED_THREAD,
    PRIVATE_THREAD,
    STRANGER,
    THREAD,
    TOKEN,
    USER,
    Discord,
    user,
)
from tests.support.inbox import notices, questions, turns
from tests.support.waiting import until

DIRECT, GENERAL = f"discord:{DM}", f"discord:{CHANNEL}"


@pytest.fixture
async def discord():
    async with Discord() as discord:
        yield discord


@pytest.fixture
def settings(make_settings, discord):
    return make_settings(discord=discord.account(), limits={"file_bytes": 100, "files_per_turn": 2})


@pytest.fixture
async def heard(settings, store, discord):
    """Gives the questions that a chat has once all that was said in it is stored."""

    async def heard(chat):
        await discord.say(f"<@{BOT}> That is all", chat.rpartition(":")[2], at=time.time() + 60)

        async def complete():
            found = await questions(store, chat)
            return "That is all" in found and found

        return (await until(complete))[:-1]

    async with running(settings, ["ingress"], http=False):
        await until(lambda: discord.connected)
        yield heard


async def test_a_mention_is_answered_with_a_reply(settings, discord):
    async with running(settings, http=False):
        await until(lambda: discord.connected)
        question = await discord.say(f"<@{BOT}> Hello", CHANNEL)
        await until(lambda: discord.shown(CHANNEL) == ["Hello"])
    assert [message.reply_to for message in discord.channels[CHANNEL].values()] == [question]


async def test_direct_messages_are_stored_once_and_in_order(heard, discord):
    first = await discord.say("One")
    await discord.say("One", id=first)
    await discord.say("Two")
    assert await heard(DIRECT) == ["One", "Two"]


async def test_in_a_channel_only_what_is_meant_for_the_bot_is_answered(heard, discord, store):
    await discord.say(f"<@{BOT}>, a mention of <@{STRANGER}>", CHANNEL)
    await discord.say(f"<@&{BOT_ROLE}> its role", CHANNEL)
    await discord.say("a reply", CHANNEL, replying_to=BOT)
    await discord.say("small talk, @everyone", CHANNEL)
    await discord.say(f"<@{BOT}1> another name", CHANNEL)
    await discord.say("a reply to another", CHANNEL, replying_to=STRANGER)
    await discord.say(f"<@{BOT}> from a webhook", CHANNEL, webhook_id="9")
    await discord.say(f"<@{BOT}> a pin", CHANNEL, type=6)
    await discord.say(f"<@{BOT}> from itself", CHANNEL, author=BOT)
    await discord.say("!stop", CHANNEL, author=STRANGER)
    assert await heard(GENERAL) == [f"a mention of @user{STRANGER}", "its role", "a reply"]
    assert await notices(store, GENERAL) == []


async def test_another_bot_is_ignored_even_if_it_is_allowed(heard, discord):
    message = discord.message("Beep") | {"author": user(USER, bot=True)}
    await discord.dispatch("MESSAGE_CREATE", message)
    assert await heard(DIRECT) == []


async def test_a_thread_needs_no_mention_once_the_bot_is_in_it(heard, discord, store):
    for thread in (THREAD, JOINED_THREAD):
        await discord.say("And then?", thread)
        await discord.say(f"<@{STRANGER}> look at this", thread)
        await discord.say("Agreed", thread, replying_to=STRANGER)
        await discord.say("Nice", thread, author=STRANGER)
    assert await heard(f"{GENERAL}:{THREAD}") == []
    assert await heard(f"{GENERAL}:{JOINED_THREAD}") == ["And then?"]
    assert await notices(store, f"{GENERAL}:{JOINED_THREAD}") == []


async def test_a_private_thread_is_a_chat_with_no_parent_to_fall_back_on(heard, discord):
    await discord.say(f"<@{BOT}> Between us", PRIVATE_THREAD)
    assert await heard(f"discord:{PRIVATE_THREAD}") == ["Between us"]


async def test_stop_and_new_need_no_mention(heard, discord, store):
    await discord.say(f"<@{BOT}> A long story", CHANNEL)
    await discord.say("!stop", CHANNEL)
    await discord.say("!new", CHANNEL)
    await heard(GENERAL)
    stored = await turns(store, GENERAL)
    (story,) = [turn for turn in stored if turn.question == "A long story"]
    assert story.stopped_at
    assert "new" in [turn.kind for turn in stored]


async def test_a_paste_in_two_parts_is_one_question(heard, discord, store):
    await discord.say(f"<@{BOT}> " + "a" * 1900, CHANNEL)
    await discord.say("the rest", CHANNEL)

    async def joined():
        return await questions(store, GENERAL) == ["a" * 1900 + "\nthe rest"]

    await until(joined)


async def test_text_files_and_photos_are_fetched_without_the_token(heard, discord, store):
    text = discord.attachment("message.txt", b"Pasted", "text/plain; charset=utf-8")
    photo = discord.attachment("cat.png", b"\x89PNG\0", "image/png")
    await discord.say("Look", attachments=[text, photo])
    assert await heard(DIRECT) == ["Look\n\nThe file 'message.txt':\n\nPasted"]
    assert any("cat.png" in str(turn.attachments) for turn in await turns(store, DIRECT))
    assert discord.downloads == [None, None]


async def test_a_stranger_is_told_their_id_and_their_file_is_not_fetched(heard, discord, store):
    file = discord.attachment("a.txt", b"Text", "text/plain")
    await discord.say("Hello", author=STRANGER, attachments=[file])
    assert await heard(DIRECT) == []
    (notice,) = await notices(store, DIRECT)
    assert STRANGER in notice
    assert discord.downloads == []


@pytest.mark.parametrize(
    ("uploads", "fields", "expected", "downloads"),
    [
        ([(b"x" * 101, None)], {}, "may have 100 bytes", 0),
        ([(b"x" * 101, 5)], {}, "may have 100 bytes", 1),
        ([(b"x", None)] * 3, {}, "may have 2 files", 0),
        ([(None, 5)], {}, "could not download", 2),
        ([(b"x", None)], {"flags": 1 << 13}, "voice messages", 0),
        ([], {"sticker_items": [{"id": "1", "name": "Hi", "format_type": 1}]}, "stickers", 0),
    ],
)
async def test_what_cannot_be_read_gets_a_notice(
    heard, discord, store, monkeypatch, uploads, fields, expected, downloads
):
    monkeypatch.setattr(downloading, "_PAUSES", (0, 0))
    attachments = [discord.attachment("a.txt", data, "text/plain", size) for data, size in uploads]
    await discord.say("", attachments=attachments, **fields)
    assert await heard(DIRECT) == []
    (notice,) = await notices(store, DIRECT)
    assert expected in notice
    assert len(discord.downloads) == downloads


def test_settings_are_taken_as_people_type_them(make_settings):
    typed = {"token": f" Bot {TOKEN}\n", "allowed_users": "200, 201 202"}
    account = make_settings(discord=typed).discord
    assert account.token.get_secret_value() == TOKEN
    assert account.allowed_users == ("200", "201", "202")
    assert make_settings(discord={"token": TOKEN}).discord.allowed_users == ()
    with pytest.raises(ValidationError, match="numeric ids"):
        make_settings(discord=typed | {"allowed_users": "@ada"})
    with pytest.raises(ValidationError, match="Developer Portal"):
        make_settings(discord={"token": "<your token>"})
