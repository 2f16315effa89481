"""`lastword turns --sender` says why someone's message became no question."""

from dataclasses import replace

import pytest

from lastword.settings import CATALOG
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import COMMAND_LINE
from lastword_shared.platform.inbound import Deletion, Edit
from lastword_shared.store.people import erasure, ignored
from tests.support.talk import CHAT, Talk


@pytest.fixture
def talk(store, settings):
    return Talk(store, settings)


async def report(store, sender, caller=COMMAND_LINE):
    return await OPERATIONS["find_turns"].run(Context.of(store, CATALOG, caller), sender=sender)


async def reasons(store, sender, **more):
    return sorted(each["reason"] for each in (await report(store, sender, **more))["ignored"])


async def test_each_reason_is_told_and_no_word(talk, store):
    await store.access.set_rule("api", "Eve", "deny")
    await talk.say("secret", heard="NOT")
    await talk.say("secret", unreadable="sticker")
    await talk.say("secret", "Sam")
    await talk.say("secret", "Eve")
    assert await reasons(store, "ann") == ["not_addressed", "unreadable"]
    assert (await reasons(store, "Sam"), await reasons(store, "api:Eve")) == (
        ["not_allowed"],
        ["denied"],
    )
    found = await report(store, "Ann")
    shown = str(OPERATIONS["find_turns"].view(found))
    assert "did not call on the bot" in shown
    assert "secret" not in str(found)


async def test_a_late_edit_is_told_and_a_deleted_question_has_no_words(talk, store):
    message = await talk.say("first")
    await store.intake.stop(CHAT)
    await talk.pipeline.hand_in(Edit(replace(message, text="1st"), talk.now))
    await talk.pipeline.hand_in(Deletion(CHAT, (await talk.say("second")).id))
    assert await reasons(store, "Ann") == ["late_edit"]
    kinds = [turn["question"] for turn in (await report(store, "Ann"))["turns"]]
    assert sorted(kinds) == ["", "first"]


async def test_talk_is_bounded_and_pushes_out_no_refusal(store, settings, monkeypatch):
    monkeypatch.setattr(ignored, "MOST_IGNORED", 2)
    talk = Talk(store, settings, allowed=list("abcd"))
    await talk.say("Hi", "Sam")
    for person in "abcd":
        await talk.say("Hi", person, heard="NOT")
    assert [each.sender.id for each, _ in await store.ignored.of_account("api")] == [
        "Sam",
        "c",
        "d",
    ]
    assert await store.link.command("PTTL", store.link.key("unaddressed", "api")) > 0


async def test_a_narrow_token_sees_only_its_accounts(talk, store):
    await talk.say("Hi", "Sam")
    assert await reasons(store, "Sam", caller=replace(COMMAND_LINE, accounts={"shop"})) == []


async def test_it_goes_with_its_person_or_its_chat(talk, store):
    late = talk.message("Hi", heard="NOT", chat=replace(CHAT, chat="2"))
    for person in ("Ann", "Bob"):
        await talk.say("Hi", person, heard="NOT")
    await erasure.forget_person(store, "api", "Ann")
    await talk.pipeline.hand_in(late)
    assert (await reasons(store, "Ann"), await reasons(store, "Bob")) == ([], ["not_addressed"])
    await erasure.forget_chat(store, CHAT)
    assert await reasons(store, "Bob") == []
