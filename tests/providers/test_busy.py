import asyncio

import pytest

from lastword_producer.providers import transport
from lastword_producer.providers.base import ModelRequest
from lastword_producer.providers.chain import Chain
from lastword_shared.protocol.messages import Message
from tests.support.models import APIS, ModelServer, Say


class Silent:
    text = reasoning = reset = lambda *_: None


@pytest.mark.parametrize("api", APIS)
async def test_streams_that_are_read_on_the_beat_come_whole_on_connections_fit_to_reuse(
    api, monkeypatch
):
    rested, resume = [], transport._resume
    monkeypatch.setattr(
        transport, "_resume", lambda socket: (rested.append(socket), resume(socket))
    )
    deltas = ["x" * 120, *"abcde"]
    async with ModelServer(Say(deltas, pace=0.05)) as model:
        chain = Chain([model.provider(api)], stall_seconds=20)
        for _ in range(2):
            asked = (
                chain.reply(ModelRequest("", [Message("user", "Hi")]), Silent()) for _ in range(60)
            )
            assert {reply.message.text for reply in await asyncio.gather(*asked)} == {
                "".join(deltas)
            }
        await chain.close()
    assert len(model.requests) == 120
    assert rested, "the way to the SDK's socket has changed"
