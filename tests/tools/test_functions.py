import asyncio
import subprocess
import sys

import pytest

from lastword_producer.backends.builtin.tools.base import ToolResult
from lastword_producer.backends.builtin.tools.context import current_call_id
from lastword_producer.backends.builtin.tools.functions import MAX_ABANDONED
from lastword_shared.errors import SettingsError
from lastword_shared.model.messages import File, ToolCall

TOOLS = '''
from __future__ import annotations

import asyncio, datetime, functools, sys, threading
from os.path import join
from typing import Literal

from lastword import current_call_id
from lastword_shared.model.messages import File

_released = threading.Event()

def weather(city: str, day: datetime.date, unit: Literal["C", "F"] = "C"):
    """Look up the weather.

    Args:
        city: Where.
    """
    return {"city": city, "next": day + datetime.timedelta(1), "unit": unit}

@functools.cache
def awkward(schema: int, /, _id: int, model_config: int = 3):
    return schema + _id + model_config

def echo(value=None):
    return value

def fail(how: str):
    raise eval(how)

async def fail_later(how: str):
    raise eval(how)

def hang():
    _released.wait()

def release():
    _released.set()

async def stubborn():
    while not _released.is_set():
        try:
            await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            pass

def draw(size: int, name: str = "chart.png"):
    return ["Sales", File(name, b"x" * size), {"rows": 2}]

def my_id():
    yield current_call_id()

async def my_id_later():
    return [current_call_id()]

def größe():
    return "big"

def _private(): ...
'''


@pytest.fixture
def file(tmp_path):
    (tmp_path / "email.py").write_text(TOOLS, encoding="utf-8")
    return str(tmp_path / "email.py")


@pytest.fixture
async def tools(open_tools, file):
    return await open_tools(tools=file, limits={"file_bytes": 10, "tool_result_chars": 400})


async def test_the_model_sees_the_signature_and_the_docstring(tools):
    specs = await tools.specs()
    assert not {"join", "File", "current_call_id", "_private"} & specs.keys()
    assert specs["weather"].description == "Look up the weather."
    assert specs["weather"].parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["city", "day"],
        "properties": {
            "city": {"type": "string", "description": "Where."},
            "day": {"type": "string", "format": "date"},
            "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
        },
    }


async def test_arguments_arrive_as_their_types_and_the_result_goes_back_as_json(tools):
    result = await tools.call("weather", city="Köln", day="2026-01-31")
    assert result == ToolResult('{"city":"Köln","next":"2026-02-01","unit":"C"}')


async def test_a_parameter_may_have_any_name(tools):
    assert (await tools.call("awkward", schema=1, _id=2)).text == "6"


async def test_a_name_that_providers_reject_is_made_safe(tools):
    (name,) = (name for name in await tools.specs() if name.startswith("gr"))
    assert name.isascii()
    assert (await tools.call(name)).text == "big"


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("nothing", "{}", "The tools are: weather, awkward"),
        ("echo", '{"value": ', "not valid JSON"),
        pytest.param("echo", "[" * 100_000, "not valid JSON", id="deep"),
        ("echo", "[1]", "must be a JSON object"),
        ("echo", '{"valeu": 1}', "valeu: Extra inputs"),
        ("weather", '{"city": "a", "day": "soon"}', "day: Input should be a valid date"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model(tools, name, arguments, says):
    result = await tools.toolbox.run(ToolCall("1", name, arguments))
    assert result.is_error
    assert says in result.text


@pytest.mark.parametrize("arguments", ["", "null"])
async def test_no_arguments_may_be_written_as_nothing(tools, arguments):
    assert await tools.toolbox.run(ToolCall("1", "echo", arguments)) == ToolResult("null")


@pytest.mark.parametrize("tool", ["fail", "fail_later"])
@pytest.mark.parametrize(
    ("how", "says"),
    [
        ("ValueError('private words')", "ValueError: private words"),
        ("TimeoutError('their own')", "their own"),
        ("SystemExit(2)", "SystemExit: 2"),
        ("KeyboardInterrupt", "KeyboardInterrupt"),
        ("StopIteration", "StopIteration"),
        ("GeneratorExit", "GeneratorExit"),
        ("asyncio.CancelledError", "cancelled"),
    ],
)
async def test_whatever_a_tool_raises_goes_back_to_the_model(tools, caplog, tool, how, says):
    result = await tools.call(tool, how=how)
    assert result.is_error
    assert says in result.text
    assert "private words" not in str([vars(record) for record in caplog.records])


async def test_a_long_result_is_cut_and_says_so(tools):
    result = await tools.call("echo", value="a" * 1000)
    assert result == ToolResult("a" * 400 + "\n[Cut: the first 400 of 1,000 characters.]")


async def test_a_result_can_always_be_stored_and_sent(tools):
    assert (await tools.call("echo", value="a\ud800")).text == "a?"
    assert (await tools.call("echo", value="")).text == "[The tool returned nothing.]"


async def test_a_file_comes_back_beside_the_text(tools):
    result = await tools.call("draw", size=3, name="../out/cha\nrt.png")
    assert result.files == (File("chart.png", b"xxx", "image/png"),)
    assert result.text.startswith('Sales\n{"rows":2}\n[The file chart.png goes to the user')


async def test_a_file_past_the_limit_is_a_clear_error(tools):
    result = await tools.call("draw", size=11)
    assert (result.is_error, result.files) == (True, ())
    assert "chart.png was not sent: it has 11 bytes, and the limit is 10" in result.text


async def test_a_path_in_a_result_is_only_text(tools, file):
    assert await tools.call("echo", value=file) == ToolResult(file)


@pytest.mark.parametrize("tool", ["my_id", "my_id_later"])
async def test_each_call_reads_its_own_id(tools, tool):
    results = await asyncio.gather(*(tools.toolbox.run(ToolCall(id_, tool, "")) for id_ in "ab"))
    assert [result.text for result in results] == ['["a"]', '["b"]']
    assert current_call_id() is None


async def test_hung_tools_do_not_starve_other_turns(tools):
    hung = [asyncio.create_task(tools.call("hang")) for _ in range(2 * MAX_ABANDONED)]
    assert (await asyncio.create_task(tools.call("echo", value="fine"))).text == "fine"
    for task in hung:
        task.cancel()
    stopped = await asyncio.gather(*hung, return_exceptions=True)
    assert all(isinstance(each, asyncio.CancelledError) for each in stopped)
    assert "still hang" in (await tools.call("hang")).text
    await tools.call("release")


@pytest.mark.parametrize("tool", ["hang", "stubborn"])
async def test_a_tool_that_will_not_stop_times_out(open_tools, file, tool):
    tools = await open_tools(tools=file, tool_seconds=0.05)
    result = await tools.call(tool)
    await tools.call("release")
    assert result.is_error
    assert "timed out after 0.05 s" in result.text


def test_the_process_exits_past_a_hung_tool_and_never_imported_mcp(file):
    script = f"""
import asyncio, sys
from lastword_producer.backends.builtin.tools.toolbox import Toolbox
from lastword_shared.model.messages import ToolCall
from lastword_shared.settings.schema import AgentSettings, Limits
async def main():
    toolbox = await Toolbox.open(AgentSettings(tools={file!r}, tool_seconds=0.05), Limits())
    print((await toolbox.run(ToolCall("1", "hang", ""))).is_error, "mcp" in sys.modules)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout.split()) == (0, [b"True", b"False"])


async def test_a_module_in_the_working_folder_may_import_its_neighbour(
    open_tools, tmp_path, monkeypatch
):
    (tmp_path / "shop_prices.py").write_text("TEA = 3")
    (tmp_path / "shop_tools.py").write_text("import shop_prices\ndef tea(): return shop_prices.TEA")
    monkeypatch.chdir(tmp_path)
    assert (await (await open_tools(tools="shop_tools")).call("tea")).text == "3"


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (None, "there is no Python file"),
        ("def broken(:", "SyntaxError"),
        ("\nimport not_installed", "No module named 'not_installed' (line 2)"),
        ("raise SystemExit('two\\nlines')", "SystemExit: two"),
        ("def _private(): ...", "defines no public function"),
        ("def echo(): ...", "a second tool named echo"),
        ("import socket\ndef send(to: socket.socket): ...", "cannot be a tool"),
    ],
)
async def test_tools_that_do_not_load_are_one_line(open_tools, file, tmp_path, source, says):
    second = tmp_path / "second.py"
    if source:
        second.write_text(source)
    with pytest.raises(SettingsError, match=r"^agent\.tools [^\n]*second\.py[^\n]*\Z") as raised:
        await open_tools(tools=[file, str(second)])
    assert says in str(raised.value)
