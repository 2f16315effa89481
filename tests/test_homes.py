"""Several `lastword up` on one machine."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from lastword.local.data_folders import Instance, assign_folder
from lastword.local.own_redis import joining_redis, with_redis
from lastword.settings import AllSettings
from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from lastword_shared.notices import Notice
from lastword_shared.store import Store
from tests.support.redis import needs_real_redis

CHAT = Address("telegram", "1001")


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Changes to a folder, and returns the settings of a bot with this token."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def enter(folder, token=None, **more):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return AllSettings.model_validate(more | ({"telegram": {"token": token}} if token else {}))

    return enter


@asynccontextmanager
async def up(settings, own_home=True):
    with with_redis(settings, pytest.fail, own_home=own_home) as settings:
        store = Store(settings)
        store.url = settings.redis_url
        await store.fleet.heartbeat(["agent"])
        yield store
        await store.fleet.heartbeat(["agent"], leaving=True)
        await store.close()


@pytest.mark.parametrize(
    ("first", "second", "running", "shared"),
    [
        (("a", "1:x"), ("a", "1:x"), True, True),
        (("a", "1:x"), ("b", "1:replaced"), False, True),
        (("a", "1:x"), ("b", "2:x"), False, False),
        (("a", "1:x"), ("a", "2:x"), False, False),
        (("a",), ("a", "1:x"), False, True),
        (("a",), ("a", "1:x"), True, False),
        (("a",), ("b",), False, False),
    ],
)
def test_data_goes_with_the_bot_or_else_with_the_folder(enter, first, second, running, shared):
    home = assign_folder(Instance.of(enter(*first)), lambda _: False)
    other = assign_folder(
        Instance.of(enter(*second)), lambda folder: running and folder == home.folder
    )
    assert (other.folder == home.folder) is shared


@pytest.mark.parametrize("running", [True, False])
def test_another_secret_in_one_folder_is_another_bot_only_while_the_first_runs(enter, running):
    home = assign_folder(Instance.of(enter("a", http={"api_token": "one"})), lambda _: False)
    second = Instance.of(enter("a", http={"api_token": "two"}))
    other = assign_folder(second, lambda folder: running and folder == home.folder)
    assert (other.folder != home.folder) is running


def test_bots_that_their_prefixes_kept_apart_both_find_their_old_data(enter, tmp_path):
    for folder in "ab":
        instance = Instance.of(enter(folder, prefix=folder))
        assert assign_folder(instance, lambda _: False).folder == tmp_path / "lastword"


@needs_real_redis
async def test_two_bots_share_nothing_and_the_first_finds_what_was_stored_before(enter):
    async with up(enter("a", "1:x"), own_home=False) as older:
        turn = await older.intake.notify(CHAT, Notice.verbatim("Private."))
    async with up(enter("a", "1:x")) as one:
        assert joining_redis(enter("elsewhere")).redis_url == one.url
        async with up(enter("b", "2:x")) as two:
            assert await one.intake.open_turns(CHAT) == [turn]
            assert await two.intake.open_turns(CHAT) == []
            assert joining_redis(enter("a")).redis_url == one.url
            assert joining_redis(enter("b")).redis_url == two.url
            with pytest.raises(SettingsError, match=r"several .* one of .*/b, .*/a$"):
                joining_redis(enter("elsewhere"))
        assert joining_redis(enter("b")).redis_url != one.url


@needs_real_redis
async def test_an_older_lastword_that_is_running_keeps_its_redis_to_itself(enter):
    async with up(enter("a", "1:x"), own_home=False) as older, up(enter("b", "2:x")) as newer:
        assert newer.url != older.url


@pytest.mark.parametrize(
    ("words", "said"), [("status", "lastword is not running"), ("--version", "lastword 0.")]
)
def test_commands_answer_plainly_while_nothing_runs(enter, words, said):
    enter("a")
    done = subprocess.run(
        [sys.executable, "-m", "lastword", words], capture_output=True, text=True, env=os.environ
    )
    assert said in done.stdout + done.stderr
