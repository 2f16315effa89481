"""Rules and the ledger lie in the first shard, and the chats of other shards do not wait for it."""

import pytest

from lastword_shared.protocol.address import Address
from lastword_shared.protocol.usage import today
from tests.support.sharding import on_key, shard_away
from tests.support.talk import Talk
from tests.support.waiting import until


@pytest.fixture
def sections():
    return {"shards": 4, "limits": {"user_tokens_per_day": 10_000}}


async def test_a_chat_is_answered_a_deny_holds_and_the_charge_follows(
    store, settings, start, monkeypatch
):
    chats = (Address("api", str(number)) for number in range(20))
    chat = next(each for each in chats if store.shards.of_chat(each) is not store.shards.home)
    talk = Talk(store, settings, allowed=["*"])
    await store.access.set_rule("api", "Bob", "deny")
    await store.access.prepare_for_outage("api")
    await start("agent")

    async def answers():
        turns = [
            await store.turns.get(t) for t in await on_key(store, "ZRANGE", "turns", chat, 0, -1)
        ]
        return [turn.final.text for turn in turns if turn.sender and turn.final]

    async def counted():
        return (await store.usage.of_person("api", "Ann", today("UTC"))).turns

    with shard_away(monkeypatch, store.shards.home):
        await talk.say("Let me in", "Bob", chat=chat)
        await talk.say("Hello", "Ann", chat=chat)
        assert await until(answers) == ["Hello"]
    assert await until(counted) == 1
