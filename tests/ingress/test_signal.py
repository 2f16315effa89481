import asyncio

import pytest

from lastword.stack import running
from lastword_platforms.signal import receive as signal
from tests.support.inbox import notices, questions
from tests.support.redis import RedisServer, needs_real_redis
from tests.support.signal_server import ANN, BOT, GROUP, SIGNAL_GROUP_ID, SignalServer
from tests.support.waiting import until

PRIVATE = f"signal:{ANN}"
UUID = "0a1b2c3d-0000-4000-8000-00000000abcd"
IN_GROUP = {"groupInfo": {"groupId": SIGNAL_GROUP_ID, "type": "DELIVER"}}
MENTION = {"mentions": [{"number": BOT, "start": 0, "length": 1}]}


@pytest.fixture
def mode():
    return "normal"


@pytest.fixture
async def server(mode, monkeypatch):
    monkeypatch.setattr(signal, "PAUSE_SECONDS", 0.01)
    async with SignalServer(mode) as server:
        yield server


@pytest.fixture
def settings(make_settings, server):
    return make_settings(signal=server.account | {"allowed_users": [ANN, UUID.upper()]})


@pytest.fixture
async def ingress(settings, server):
    async with running(settings, ["ingress"], http=False):
        await until(lambda: server.socket is not None or server.mode == "normal")
        yield


@pytest.fixture
def caught_up(server, store):
    async def caught_up():
        """Messages are stored in order, so all before this one have been dealt with."""
        await server.say("Last", number=None, uuid=UUID)
        await until(lambda: questions(store, f"signal:{UUID}"))

    return caught_up


@pytest.mark.parametrize("mode", ["normal", "json-rpc"])
async def test_each_message_is_one_question_whatever_else_comes(ingress, server, store, caught_up):
    first = await server.say("Hello")
    receipt = {"envelope": {"timestamp": 1, "sourceNumber": ANN, "receiptMessage": {}}}
    for item in (first, receipt, None, {"envelope": []}):
        await server.hand_over(item)
    await server.say(None, reaction={"emoji": "👍"})
    await server.say(None, attachments=[{"contentType": "audio/aac"}])
    await server.say("Again")
    await caught_up()
    assert await questions(store, PRIVATE) == ["Hello", "Again"]
    (notice,) = await notices(store, PRIVATE)
    assert "only text" in notice


async def test_a_stranger_gets_no_answer_and_the_log_names_them(
    ingress, server, store, caught_up, caplog
):
    await server.say("A private remark", number="+15550122")
    await server.say("\ufffc hi", groupInfo={"groupId": "b3RoZXI="}, **MENTION)
    await caught_up()
    assert await notices(store, "signal:+15550122") == []
    assert await questions(store, "signal:+15550122") == []
    assert "add '+15550122' to allowed_users" in caplog.text
    assert "add 'group.YjNSb1pYST0=' to recipients" in caplog.text
    assert "remark" not in caplog.text


async def test_a_group_is_answered_only_on_a_mention_or_a_quote(ingress, server, store, caught_up):
    bob = {"number": "+15550122", "name": "Bob", "start": 9}
    await server.say("Among ourselves", **IN_GROUP)
    await server.say("\ufffc hi", mentions=[bob], quote={"authorNumber": ANN}, **IN_GROUP)
    await server.say("\ufffc who is \ufffc?", mentions=[bob, *MENTION["mentions"]], **IN_GROUP)
    await server.say("Why?", quote={"id": 1, "authorNumber": BOT}, **IN_GROUP)
    await server.say("\ufffc me too", number="+15550122", **MENTION, **IN_GROUP)
    await caught_up()
    assert await questions(store, f"signal:{GROUP}") == ["who is @Bob?", "Why?"]
    (refusal,) = await notices(store, f"signal:{GROUP}")
    assert "+15550122" in refusal


@pytest.mark.parametrize("mode", ["json-rpc"])
async def test_one_replica_listens_and_connects_again_after_a_drop(
    ingress, settings, server, caught_up
):
    async with running(settings, ["ingress"], http=False):
        dropped = server.socket
        await dropped.close()
        await until(lambda: server.socket is not dropped)
        await caught_up()
    assert len([request for request in server.requests if "receive" in request.path]) == 2


async def test_a_question_is_answered_in_one_message(settings, server):
    async with running(settings, http=False):
        await server.say("Is anybody there?")
        await until(server.shown)
    (answer,) = server.shown()
    assert "Is anybody there?" in answer


@needs_real_redis
class TestWhileRedisIsAway:
    @pytest.fixture
    def redis(self, tmp_path):
        with RedisServer(tmp_path) as redis:
            yield redis

    @pytest.fixture
    def redis_url(self, redis):
        return redis.url

    async def test_messages_are_held_and_no_more_are_taken_than_fit(
        self, settings, server, store, redis, caught_up, monkeypatch, caplog
    ):
        monkeypatch.setattr(signal, "HELD_MESSAGES", 2)
        async with running(settings, ["ingress"], http=False):
            await until(lambda: server.requests)
            redis.stop()
            for text in "abcd":
                await server.say(text)
                await until(lambda: not server.waiting)
            await until(lambda: "not receiving" in caplog.text)
            await server.say("e")
            await asyncio.sleep(0.1)  # for a poll to take it, if one were going to
            assert server.waiting
            redis.start()
            await caught_up()
        assert await questions(store, PRIVATE) == list("abcde")
