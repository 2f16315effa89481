"""A deployment of the last release is upgraded with its volume, and then taken back."""

import json
import re
import shlex

import pytest

from .compose import SETTINGS, Folder, assert_told_once

UPGRADING = "docs/upgrading.md"


@pytest.fixture(scope="module")
def folder(machine, chats):
    """The last release, started as its own guide said."""
    folder = Folder(machine, "release")
    folder.run(folder.line("cp .env.example"))
    folder.add_settings(SETTINGS)
    folder.run(f"{folder.line('up --build')} --detach")
    folder.wait_until_healthy()
    return folder


@pytest.fixture(scope="module")
def chat(folder, chats):
    """A chat that the last release has answered, and that is in a backup."""
    chat = chats.ask("My name is Al.")
    folder.wait_until_delivered(chat)
    steps = shlex.quote(folder.block("BGSAVE", f"/mnt/checkout/{UPGRADING}"))
    folder.run(f"docker compose exec --env DATA=/data --workdir /tmp redis sh -ec {steps}")
    folder.run("docker compose cp redis:/tmp/backup.rdb /root/")
    return chat


def test_the_history_and_an_open_answer_outlive_the_upgrade(folder, chats, chat):
    unfinished = chats.begin_story()

    folder.check_out("checkout")
    folder.run(re.search(r"`(echo REDIS_PASSWORD=.*?)`", folder.run("cat CHANGELOG.md"))[1])
    folder.run(folder.line("up --build"))
    waiting = chats.say("Are you there?")

    assert chats.wait_for(waiting, "Are you there?") == ["You said: Are you there?"]
    assert_told_once(folder, chats, unfinished)
    assert folder.redis("GET lastword:format") == ["3"]
    chats.ask("What is my name?", chat)
    assert "My name is Al." in json.dumps(chats.model_requests()[-1])
    assert chats.shown(chat) == ["You said: My name is Al.", "You said: What is my name?"]
    folder.wait_until_healthy()
    folder.run("docker compose exec ingress lastword doctor")


def test_the_backup_is_the_way_back(folder, chats, chat):
    steps = shlex.quote(folder.block("before-restore", f"/mnt/checkout/{UPGRADING}"))
    folder.run("docker compose stop")
    backup = "--env DATA=/data --volume /root/backup.rdb:/tmp/backup.rdb --workdir /tmp"
    folder.run(f"docker compose run --rm {backup} --entrypoint sh redis -ec {steps}")
    folder.check_out("release")
    folder.run("docker compose up --build --detach")

    chats.ask("Who am I?", chat)
    history = json.dumps(chats.model_requests()[-1])
    assert "My name is Al." in history
    assert "What is my name?" not in history
