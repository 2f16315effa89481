"""Each Lua script says what it takes and gives, and includes what it calls."""

import re

import pytest

from lastword_shared.redis.scripts import read_script, script_paths

SCRIPTS = sorted(script_paths().keys() - {"prelude"})
LUA = {
    "function",
    "ipairs",
    "pairs",
    "unpack",
    "tonumber",
    "tostring",
    "type",
    "next",
    "error",
    "pcall",
}


def code_of(text):
    return re.sub(r"'[^'\n]*'|--.*", "", text)


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_header_names_every_argument_and_the_output(name):
    *_, own = read_script(name)
    header = " ".join(re.match(r"(--.*\n)*", own)[0].replace("--", "").split())
    described = re.fullmatch(r"\S.* Input: (.*?)\. Output: \S.*", header)
    assert described
    assert set(re.findall(r"\bargs\.(\w+)", code_of(own))) <= set(described[1].split(", "))


@pytest.mark.parametrize("name", SCRIPTS)
def test_nothing_is_called_that_is_not_defined(name):
    """Lua would find that out only on the path that makes the call."""
    code = code_of("".join(read_script(name)))
    declared = re.findall(
        r"local function (\w+)\(([^)]*)|(?:local|for) ([\w, ]+?) (?:=|in) |function ?\w*\(([^)]*)",
        code,
    )
    known = {word for groups in declared for word in re.findall(r"\w+", " ".join(groups))}
    assert set(re.findall(r"(?<![\w.])(\w+)[({]", code)) - known - LUA == set()
