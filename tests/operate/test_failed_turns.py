"""What an operator sees of turns that wait for a model or have failed, and `lastword retry`."""

import pytest

from lastword_shared.errors import InboxFull
from lastword_shared.model.messages import File
from lastword_shared.store import Store
from tests.support.models import Say
from tests.support.operating import listed, stored
from tests.support.pipeline import CHAT

PHOTO = File("a.png", b"\x89PNG\r\n\x1a\n" + b"picture" * 3, "image/png")


@pytest.fixture
async def failed(pipeline):
    pipeline.model.script(Say(status=401))
    turn = await pipeline.ask("What is this?", files=[PHOTO])
    async with pipeline.roles("agent", "delivery"):
        await pipeline.delivered(turn)
    return turn


async def test_a_failed_turn_is_listed_and_asked_again_once_with_its_file(pipeline, cli, failed):
    status = await cli.json("status")
    assert (status["backlog"]["failed"], status["latest_failed"][0]["id"]) == (1, failed)
    assert f"`lastword retry {failed}`" in (await cli("status")).out
    assert await pipeline.redis("TTL", "files", failed) > 86_400

    again = (await cli.json("retry", failed))["asked_again_as"]
    assert f"already asked again as turn {again}" in (await cli("retry", failed)).out
    pipeline.model.script("A picture.")
    await pipeline.start()
    assert (await pipeline.delivered(again))[1:] == ["A picture."]
    assert "iVBORw0KGg" in str(pipeline.model.requests[-1].messages[-1])
    assert (await cli.json("status"))["backlog"]["failed"] == 0

    refused = await cli("retry", again)
    assert (refused.code, "has not failed: it ended as done" in refused.err) == (1, True)


async def test_a_question_is_not_asked_again_without_its_file(pipeline, cli, failed):
    await pipeline.redis("DEL", "files", failed)
    assert "have expired" in (await cli("retry", failed)).err
    assert await listed(pipeline.store, "failed") == [failed]


async def test_a_full_inbox_refuses_a_retry_and_the_turn_stays_listed(pipeline, failed):
    await pipeline.ask(), await pipeline.ask()
    store = Store(pipeline.settings(limits={"inbox_depth": 1}), pipeline.store.shards)
    with pytest.raises(InboxFull):
        await store.retries.retry_failed(await store.turns.get(failed))
    assert await listed(store, "failed") == [failed]


async def test_status_shows_a_wait_and_forget_leaves_nothing_of_it(pipeline, cli, failed):
    pipeline.model.script(Say(status=429, headers={"Retry-After": "200"}))
    await pipeline.start()
    waiting = await pipeline.ask()
    await pipeline.shows("⏳")
    assert (await cli.json("status"))["backlog"]["waiting_for_model"] == 1
    summary = (await cli.json("turn", waiting))["summary"]
    assert ("for a model" in summary, "HTTP 429" in summary) == (True, True)

    await cli("forget", str(CHAT))
    everything = str(await stored(pipeline.store.link))
    assert (failed in everything, waiting in everything) == (False, False)


@pytest.mark.parametrize("first", ["retry", "dead retry"])
async def test_a_turn_that_failed_and_died_is_one_entry_and_gives_one_message(pipeline, cli, first):
    blocked = pipeline.telegram.refuse(403, "Forbidden: bot was blocked by the user", times=99)
    pipeline.model.script(Say(status=401), "The answer.")
    await pipeline.start()
    turn = await pipeline.ask()
    await pipeline.state(turn, "dead")
    blocked.times = 0
    (letter,) = (await cli.json("dead", "list"))["turns"]
    assert ("401" in letter["error"], "blocked" in letter["reason"]) == (True, True)
    assert await cli.json("failed") == {"total": 0, "next": None, "turns": []}

    again = (await cli.json(*first.split(), turn))["asked_again_as"]
    assert (await cli.json("dead", "list"))["turns"] == []
    for command in ("retry", "dead retry", "dead drop"):
        assert f"already asked again as turn {again}" in (await cli(*command.split(), turn)).out
    assert await pipeline.delivered(again) == ["The answer."]
    assert [each["id"] for each in (await cli.json("turns", str(CHAT)))["turns"]] == [turn, again]


async def test_a_notice_that_dies_after_its_question_was_asked_again_is_no_letter(pipeline, cli):
    pipeline.model.script(Say(status=401))
    turn = await pipeline.ask()
    async with pipeline.roles("agent"):
        await pipeline.state(turn, "finished")
    again = (await cli.json("retry", turn))["asked_again_as"]
    await pipeline.store.chats.ack(await pipeline.store.chats.take(CHAT), turn, [], dead="blocked")
    assert (await cli.json("dead", "list"))["total"] == 0
    assert f"it was asked again as turn {again}" in (await cli("turn", turn)).out


async def test_retrying_all_goes_past_a_letter_that_cannot_be_retried(pipeline, store, cli):
    pipeline.model.script(Say(status=401))
    failed = await pipeline.ask(files=[PHOTO])
    async with pipeline.roles("agent"):
        await pipeline.state(failed, "finished")
    lease = await store.chats.take(CHAT)
    for turn in (failed, await pipeline.say("News.")):
        await store.chats.ack(lease, turn, [], dead="blocked")
    await pipeline.redis("DEL", "files", failed)
    shown = (await cli("dead", "retry-all")).out
    assert shown.startswith("Retried 1 dead letter. 1 could not be retried.")
    assert f"the files of turn {failed} have expired" in shown
    assert await listed(store, "dead") == [failed]
