import asyncio
import shlex
import subprocess
import sys

import pytest

from lastword.terminal.piped import read_question
from lastword_shared.errors import InvalidInput, LimitExceeded
from tests.support.models import Say

TOOLS = '''
from lastword_shared.model.messages import File

def draw() -> File:
    """Draws."""
    print("a tool's own noise")
    return File("../chart.txt", b"a chart")
'''


async def test_stdout_gets_the_answer_once_and_nothing_else(piped, model, tmp_path, unacked):
    (tmp_path / "tools.py").write_text(TOOLS)
    model.script(
        Say(calls=[("draw", {})]),
        Say("Withdrawn words", breaks="reset"),
        Say("It is \x1b[31m**4**\x9b0m.", reasoning="private"),
    )
    done = await piped(
        "two\nlines\n",
        "--chat=work",
        "--speak",
        LASTWORD_AGENT__TOOLS="tools.py",
        LASTWORD_SPEECH__COMMAND="tee -a spoken",
    )
    saved = tmp_path / "lastword/files/chart.txt"
    assert (done.returncode, done.stdout, done.stderr) == (0, "It is **4**.\n", f"Saved {saved}\n")
    assert saved.read_bytes() == b"a chart"
    assert model.requests[0].question == "two\nlines"
    assert (tmp_path / "spoken").read_text().endswith("It is 4.\n")
    assert await unacked() == []


async def test_agent_picks_a_named_agent(piped, model):
    model.script("Ahoy.")
    persona = {"LASTWORD_AGENTS__PIRATE__SYSTEM_PROMPT": "Arr."}
    assert (await piped("Hello", "--agent=pirate", **persona)).stdout == "Ahoy.\n"
    assert model.requests[0].body["messages"][0]["content"] == "Arr."
    refused = await piped("Hello", "--agent=poet", **persona)
    assert refused.returncode and "no agent 'poet'; `agents` has pirate" in refused.stderr


async def test_turns_finds_a_terminals_chat(piped, environment, tmp_path):
    await piped("Is it there?", "--chat=work")
    command = [sys.executable, "-m", "lastword", "turns", "terminal:work"]
    listed = await asyncio.to_thread(
        subprocess.check_output, command, env=environment, cwd=tmp_path
    )
    assert b"Delivered" in listed


async def test_a_failed_turn_gives_its_reason_and_exits_non_zero(piped, model):
    model.script(Say(status=401, error="no such key"))
    done = await piped("hello")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no such key" in done.stderr


@pytest.mark.parametrize(
    ("data", "error"),
    [(b" \n", InvalidInput), (b"x" * 11, LimitExceeded), (b" " * 41, LimitExceeded)],
)
def test_no_question_or_too_long_a_one_is_refused(data, error):
    with pytest.raises(error):
        read_question([data], 10)


def test_a_question_in_a_windows_code_page_is_refused_with_the_cure():
    with pytest.raises(InvalidInput, match="save it with the encoding UTF-8"):
        read_question(["Café?".encode("cp1252")], 10)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_question_with_nul_characters_is_refused_with_the_cure(encoding):
    with pytest.raises(InvalidInput, match=r"UTF-16 .* save it with the encoding UTF-8"):
        read_question(["Why?\n".encode(encoding)], 10)


def test_a_question_may_be_in_utf_16():
    assert read_question(["é?\r\n".encode("utf-16")], 10) == "é?"


@pytest.mark.parametrize(
    ("redirection", "words", "states"),
    [
        ("<&-", "input is closed", []),
        (">&-", "output is closed", []),
        (">/dev/full", "No space", ["dead"]),
        ("| true", "", ["dead"]),  # a reader that leaves, as `head` does, is met with silence
    ],
)
async def test_a_useless_stream_costs_a_line_at_most_and_leaves_nothing_for_ever(
    environment, tmp_path, store, model, redirection, words, states
):
    model.script("Hello.")
    line = f"echo hi | {shlex.quote(sys.executable)} -m lastword chat {redirection}"
    done = await asyncio.to_thread(
        subprocess.run, line, shell=True, env=environment, cwd=tmp_path, capture_output=True
    )
    assert [words in said for said in done.stderr.decode().splitlines()] == [True] * bool(words)
    command = store.link.command
    keys = await command("KEYS", f"*{store.shards.plain_key.prefix}.chat.*")
    assert [await command("HGET", key, "state") for key in keys if ":turn:" in key] == states
    assert [key for key in keys if await command("TTL", key) == -1] == []
