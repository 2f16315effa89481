"""The agent against llama.cpp's server, with a small real model."""

import pytest

from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.model_request import ModelRequest, ToolSpec
from lastword_shared.model.messages import ModelMessage
from lastword_shared.settings.providers import ProviderSettings
from tests.real.servers import llama_server
from tests.support.models import APIS
from tests.support.sinks import Screen

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the weather in a city.", CITY)
QUESTION = ModelMessage("user", "Call get_weather for Paris.")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), "--ctx-size", "768") as url:
        yield url


@pytest.fixture(params=APIS)
async def chain(request, llama):
    provider = ProviderSettings(api=request.param, base_url=f"{llama}/v1", model="m", max_tokens=40)
    chain = Chain([provider], stall_seconds=300)
    yield chain
    await chain.close()


async def test_a_tool_is_called_and_its_result_is_read(chain):
    asked = await chain.reply(ModelRequest("", [QUESTION], [WEATHER]), Screen())
    [call] = asked.message.calls
    assert call.name == "get_weather" and "Paris" in call.arguments

    turn = [QUESTION, asked.message, ModelMessage("tool", "Sunny in Paris.", call_id=call.id)]
    answer = await chain.reply(ModelRequest("", turn, [WEATHER]), Screen())
    assert "Sunny" in answer.message.text
    assert asked.repairs == answer.repairs == ()
    assert 0 < answer.usage.cached < answer.usage.input


async def test_a_history_past_the_real_context_is_trimmed(chain):
    story = [ModelMessage("user", "Tell me more. " * 25), ModelMessage("assistant", "No.")]
    request = ModelRequest("", [ModelMessage("user", "Say hello.")], earlier=[story] * 8)
    reply = await chain.reply(request, Screen())
    assert reply.message.text and "cut to" in reply.repairs[0]
