"""The Compose guide, with its own commands. The tests share one fleet, and run in this order."""

import json

import pytest

from .compose import ROLES, Folder, assert_told_once
from .machine import until
from .stand_ins import ASK_TO_ADD

TOOLS = '''
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
'''


@pytest.fixture(scope="module")
def folder(machine, chats):
    folder = Folder(machine)
    folder.set_up()
    folder.wait_until_healthy()
    return folder


def container_of(worker):
    """A worker's name starts with its host's, which is the id of its container."""
    return worker.partition("-")[0]


def test_a_question_is_answered(folder, chats):
    chat = chats.ask("Hello?")
    assert chats.shown(chat) == ["You said: Hello?"]


def test_redis_cli_shows_a_turn_under_way(folder, chats):
    chat = chats.begin_story()
    turn = folder.latest_turn(chat)
    assert folder.redis(f"HGET lastword:turn:{turn} state") == ["running"]
    assert "word0" in "".join(folder.redis(f"XRANGE lastword:chat:telegram:{chat}:events - +"))
    assert_told_once(folder, chats, chat)


def test_the_host_reaches_ingress_and_with_the_password_redis(folder):
    assert folder.run("curl --silent --fail 127.0.0.1:8080/readyz").strip() == "ok"
    assert folder.run("redis-cli -p 6380 ping").startswith("NOAUTH")
    password = "$(sed -n 's/^REDIS_PASSWORD=//p' .env)"
    assert folder.run(f"REDISCLI_AUTH={password} redis-cli -p 6380 ping") == "PONG\n"


def test_compose_says_how_to_add_a_missing_password(folder):
    refused = folder.attempt("docker compose --env-file .env.example config")
    assert refused.returncode
    assert "echo REDIS_PASSWORD=$(openssl rand -hex 32) >> .env" in refused.stderr


@pytest.mark.parametrize(
    ("path", "is_writable"), [("/tmp", True), ("/config", False), ("/var/tmp", False)]
)
def test_a_role_writes_only_to_tmp(folder, path, is_writable):
    done = folder.attempt(f"docker compose exec agent touch {path}/file")
    assert (done.returncode == 0, "Read-only" in done.stderr) == (is_writable, not is_writable)


def test_it_scales_to_three_and_status_lists_them(folder):
    folder.run(folder.line("--scale"))
    folder.wait_until_healthy()
    workers = [each["ID"] for each in folder.containers("agent", "delivery")]
    status = folder.run(folder.line("lastword status"))
    assert len(workers) == 6
    assert [worker for worker in workers if worker not in status] == []


def test_another_agent_finishes_the_answer_of_a_killed_one(folder, chats):
    chat = chats.begin_story()
    turn = f"lastword:turn:{folder.latest_turn(chat)}"
    (attempt,) = folder.redis(f"HGET {turn} attempt:1")
    killed = container_of(attempt.split()[1])
    folder.run(f"docker kill {killed}")
    assert_told_once(folder, chats, chat)
    (attempt,) = folder.redis(f"HGET {turn} attempt:2")
    assert container_of(attempt.split()[1]) != killed


def test_another_delivery_worker_finishes_the_answer_of_a_killed_one(folder, chats):
    chat = chats.begin_story()
    (owner,) = folder.redis(f"HGET lastword:chat:telegram:{chat}:state owner")
    folder.run(f"docker kill {container_of(owner)}")
    assert_told_once(folder, chats, chat)


@pytest.mark.parametrize("service", ["ingress", "redis"])
def test_a_container_that_crashes_in_mid_answer_is_restarted(folder, chats, service):
    chat = chats.begin_story()
    inspect = f"docker inspect lastword-{service}-1 --format"
    folder.run(f"kill -KILL $({inspect} '{{{{.State.Pid}}}}')")
    waiting = chats.say("Are you there?")
    restarted = f"{inspect} '{{{{.RestartCount}}}} {{{{.State.Running}}}}'"
    until(lambda: folder.run(restarted) == "1 true\n", "the restart")
    assert chats.wait_for(waiting, "Are you there?") == ["You said: Are you there?"]
    assert_told_once(folder, chats, chat)


def test_a_tool_file_is_used(folder, chats):
    folder.machine.write("/root/tools.py", TOOLS)
    folder.run(folder.block("tools.py"))
    assert chats.wait_for(chats.say(ASK_TO_ADD), "42.") == ["The tool says 42."]


def test_each_role_stops_cleanly_and_the_history_outlives_the_containers(folder, chats):
    folder.wait_until_healthy()
    chat = chats.ask("My name is Al.")
    folder.run("docker compose stop")
    assert {each["ExitCode"] for each in folder.containers(*ROLES, "redis")} == {0}
    folder.run("docker compose down && docker compose up --detach")
    chats.ask("What is my name?", chat)
    assert "My name is Al." in json.dumps(chats.model_requests()[-1])
