import asyncio
import json
import sys
import time

import pytest

from lastword.cli.doctor import examine
from lastword.local.own_redis import with_redis
from lastword_producer.backends.builtin.providers import chain
from lastword_shared.settings import Settings
from tests.support import mcp_sdk_server
from tests.support.models import Gate, Say
from tests.support.redis import RedisServer, free_port, needs_real_redis
from tests.support.telegram import TOKEN

TOOLS = 'print("loading")\n\ndef add(a: int) -> int:\n    return a\n'


def details(report, level):
    return [f"{c['check']}: {c['detail']}" for c in report["checks"] if c["level"] == level]


@needs_real_redis
async def test_a_sound_deployment_passes_even_where_config_is_forbidden(pipeline, cli, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    pipeline.model.script(Say("one two three four five six", pace=0.05))
    cli.set(TELEGRAM=pipeline.telegram.account(), PROVIDERS=[pipeline.model.entry()])
    with RedisServer(tmp_path, "--appendonly", "yes", "--rename-command", "CONFIG", "") as redis:
        cli.set(REDIS_URL=redis.url, AGENT__TOOLS="tools.py")
        result = await cli("doctor", "--json")
    report = json.loads(result.out)
    assert (result.code, details(report, "problem"), details(report, "warning")) == (0, [], [])
    fine = "\n".join(details(report, "ok"))
    for words in ("credentials work", "and streams", "1 tool: add", "since CONFIG is forbidden"):
        assert words in fine
    assert [call.method for call in pipeline.telegram.calls] == ["getMe"]


@needs_real_redis
async def test_every_fault_is_listed_with_its_fix_and_no_secret(pipeline, cli, tmp_path):
    (tmp_path / "tools.py").write_text("import not_installed")
    pipeline.model.script(Say(status=401, error="\x1b[2J sk-wrong-key is no key"))
    cli.set(
        TELEGRAM=pipeline.telegram.account(token="77:revoked-token", allowed_users=[]),
        PROVIDERS=[pipeline.model.entry() | {"api_key": "sk-wrong-key"}],
        AGENT={"tools": "tools.py", "mcp_servers": {"notes": {"command": str(tmp_path / "no")}}},
    )
    with RedisServer(tmp_path, "--maxmemory-policy", "allkeys-lru") as redis:
        cli.set(REDIS_URL=redis.url)
        result = await cli("doctor")
    assert result.code == 1
    for words in (
        "only those whom `lastword allow` has let in may write to telegram",
        "its credentials are refused",
        "Check api_key",
        "No module named 'not_installed'",
        "it does not connect (FileNotFoundError",
        "set maxmemory-policy noeviction",
        "set appendonly yes",
        "6 problems to fix.",
    ):
        assert words in result.out
    assert not any(text in result.out for text in ("sk-wrong-key", "revoked-token", "\x1b"))


async def test_it_says_what_a_bot_api_server_of_ones_own_needs(pipeline, tmp_path):
    async def found(level, **more):
        settings = pipeline.settings(redis_url=None, telegram=pipeline.telegram.account(**more))
        return "\n".join(details(await examine(settings), level))

    assert "files need files_folder" in await found("ok")
    warnings = await found("warning", files_folder=tmp_path)
    assert "mount the Bot API server's --dir" in warnings and TOKEN not in warnings
    (tmp_path / TOKEN).mkdir()
    assert "files_folder" not in await found("warning", files_folder=tmp_path)


async def test_the_tools_of_an_mcp_server_are_counted_and_sent_as_a_turn_would(pipeline):
    server = {"command": sys.executable, "args": [mcp_sdk_server.__file__]}
    agent = {"mcp_servers": {"notes": server}, "system_prompt": "Be a pirate.", "approve": "math*"}
    pipeline.model.script(lambda r: Say(status=400) if "tools" in r.body else "Arr.")
    report = await examine(pipeline.settings(redis_url=None, agent=agent), seconds=120)
    assert "MCP server notes: 6 tools" in details(report, "ok")
    assert "matches no tool" not in str(report)
    assert "It refuses the tools" in str(details(report, "warning"))
    sent = json.dumps(pipeline.model.requests[0].body)
    assert "Be a pirate." in sent and '"notes__math_add"' in sent


async def test_an_approval_pattern_that_covers_no_agents_tool_is_a_problem(make_settings, tmp_path):
    (tmp_path / "sums.py").write_text(TOOLS)
    agent = {"approve": "AD*,sned_mail", "approvals": [{"tools": "refnd", "approvers": ["7"]}]}
    agents = {"sums": {"tools": str(tmp_path / "sums.py")}}
    report = await examine(make_settings(redis_url=None, agent=agent, agents=agents), seconds=120)
    found = [each.split()[1] for each in details(report, "problem") if "matches no tool" in each]
    assert found == ["'sned_mail'", "'refnd'"]


async def test_approval_rules_are_checked_beside_an_outside_agent(pipeline):
    def rule(tools):
        return {"approvals": [{"tools": tools, "approvers": ["7"]}]}

    agents = {
        "near": rule("own"),
        "far": {"url": pipeline.telegram.account()["api_url"], **rule("theirs")},
    }
    settings = pipeline.settings(redis_url=None, agent=rule("shared"), agents=agents)
    report = await examine(settings, seconds=120)
    for level, pattern in ("problem", "'own'"), ("warning", "'shared'"):
        found = [each.split()[1] for each in details(report, level) if "matches no tool" in each]
        assert found == [pattern]


async def test_checks_run_at_once(pipeline):
    gate = Gate()
    pipeline.model.script(Say("one two", gate=gate))
    held = pipeline.telegram.hold(methods=["getMe"])
    examining = asyncio.create_task(examine(pipeline.settings(redis_url=None)))
    await gate.reached.wait()
    gate.open()
    held.release()
    assert (await examining)["ok"]


async def test_a_slow_import_uses_up_no_checks_time(pipeline, monkeypatch):
    calls_by_then = []

    def import_slowly(sdk):
        time.sleep(0.3)
        calls_by_then.append((sdk, len(pipeline.telegram.calls)))

    monkeypatch.setattr(chain, "import_module", import_slowly)
    pipeline.model.script("one two")
    assert (await examine(pipeline.settings(redis_url=None)))["ok"]
    assert calls_by_then == [("openai", 0)]


async def test_a_check_that_hangs_is_a_problem(pipeline):
    pipeline.telegram.hold(methods=["getMe"])
    report = await examine(pipeline.settings(redis_url=None, providers=[]), seconds=0.1)
    (problem,) = details(report, "problem")
    assert problem.startswith("account telegram: no result within 0.1 s")


async def test_settings_that_do_not_load_are_a_finding(cli):
    cli.set(STREAMING__CURSER="_")
    result = await cli("doctor", "--json")
    assert result.code == 1
    assert "CURSOR" in details(json.loads(result.out), "problem")[0]


async def test_config_shows_what_is_in_force_and_no_secret(cli, tmp_path):
    (tmp_path / "lastword.yaml").write_text("providers:\n- {model: m, api_key: sk-secret}\n")
    cli.set(TELEGRAM__TOKEN=TOKEN, REDIS_URL="redis://:hunter2@127.0.0.1:1")
    text, values = (await cli("config")).out, await cli.json("config")
    lines = dict(line.split(maxsplit=1) for line in text.splitlines())
    assert (lines["providers.0.model"], lines["streaming.cursor"]) == ('"m"', '" ▉"')
    assert values["redis_url"] == "redis://:***@127.0.0.1:1"
    assert not any(secret in f"{text}{values}" for secret in (TOKEN, "hunter2", "sk-secret"))


@pytest.mark.parametrize(
    "words",
    ["status --watch", "turn a", "turns a:1", "dead list", "dead retry a", "forget a:1 --json"],
)
async def test_with_redis_away_a_command_ends_in_one_line(cli, words):
    cli.set(REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}")
    result = await cli(*words.split())
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert result.err.startswith("lastword: Redis is unavailable")
    assert "hunter2" not in result.err


@needs_real_redis
async def test_with_no_url_the_commands_find_the_redis_of_lastword_up(cli, monkeypatch):
    monkeypatch.delenv("LASTWORD_REDIS_URL")
    assert "LASTWORD_REDIS_URL is not set" in (await cli("status")).err
    with with_redis(Settings(), print):
        assert (await cli.json("status"))["backlog"]["unacked"] == 0
