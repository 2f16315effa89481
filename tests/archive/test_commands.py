"""The archive as an operator and a program meet it: its setting, its commands and its routes."""

import json
import subprocess
import sys
from contextlib import aclosing

import aiohttp
import pytest

from lastword.cli.sink_checks import check_archive
from lastword.local.stack import running
from lastword_shared.archive.database import ArchiveAway, Database
from lastword_shared.errors import SettingsError
from lastword_shared.settings import archive as archive_settings
from lastword_shared.settings import masked, secrets_of
from tests.erasure.conftest import GROUP, SECRET
from tests.operate.conftest import cli
from tests.support.operations import operate

__all__ = ["cli"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("sqlite:///a.db", "sqlite:///{here}/a.db"),
        ("SQLite+aiosqlite:///./a.db", "sqlite:///{here}/a.db"),
        ("sqlite:///{here}/new/a.db", "sqlite:///{here}/new/a.db"),
        ("sqlite://{here}/a.db", "sqlite:///{here}/a.db"),
        ("sqlite:///~/a.db", "sqlite:///{here}/home/a.db"),
        ("postgres://u:p@ss@db:5432/a/", "postgresql://u:p%40ss@db:5432/a"),
        ("postgresql+psycopg2://u:p%2F@a,[::1]:1/a", "postgresql://u:p%2F@a,[::1]:1/a"),
        ("postgresql://db/a?ssl=true", "postgresql://db/a?sslmode=require"),
        (
            "postgresql://db/a?sslmode=Verify-Full&channel_binding=require",
            "postgresql://db/a?sslmode=verify-full",
        ),
        ("postgresql:///a?host=/run/postgresql", "postgresql:///a?host=%2Frun%2Fpostgresql"),
    ],
)
def test_a_url_is_read_as_people_type_it(make_settings, tmp_path, monkeypatch, typed, read):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", f"{tmp_path}/home")
    url = make_settings(archive={"url": typed.format(here=tmp_path)}).archive.url
    assert url.get_secret_value() == read.format(here=tmp_path)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("archive.db", "must be sqlite:///PATH"),
        ("mysql://u:hunter2@db/a", "must be sqlite:///PATH"),
        ("sqlite:///:memory:", "path of a file"),
        ("sqlite:///archive.db  # one machine", "has a comment"),
        ("sqlite:///~archive.db", "home folder"),
        ("postgresql://u:hunter2/x@db/a", "percent-encode"),
        ("postgresql://u:hunter2@db/a?sslmode=yes", "sslmode one of"),
    ],
)
def test_a_wrong_url_is_refused_with_its_cause(make_settings, typed, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        make_settings(archive={"url": typed})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "hosts", ["127.0.0.1:99999/a", "127.0.0.1:1,/a", "/a?host=127.0.0.1&port=x"]
)
async def test_a_port_that_cannot_exist_is_not_taken_for_a_rows_fault(make_settings, hosts):
    settings = make_settings(archive={"url": f"postgresql://u:hunter2@{hosts}"})
    async with aclosing(Database(settings.archive)) as database:
        with pytest.raises(ArchiveAway, match="a host or a port"):
            await database.writing().__aenter__()


async def test_a_file_that_cannot_be_looked_for_is_reported_with_the_cause(
    cli, make_settings, tmp_path
):
    url = f"sqlite:///{tmp_path}/{'x' * 300}/a.db"  # Unlike a folder's mode, this stops root too.
    cli.set(ARCHIVE__URL=url)
    assert "cannot be used: [Errno" in (await cli("audit")).err
    found = await check_archive(make_settings(archive={"url": url}))
    assert "cannot be used: [Errno" in str(found[0])


def test_its_password_is_a_secret(make_settings):
    settings = make_settings(archive={"url": "postgres://u:hunter@2@db/a"})
    assert masked(settings)["archive"]["url"] == "postgresql://u:***@db/a"
    assert "hunter@2" in secrets_of(settings)


async def test_a_missing_extra_stops_a_role_at_its_start(make_settings, archive_url, monkeypatch):
    monkeypatch.setattr(archive_settings, "find_spec", lambda name: name != "alembic")
    with pytest.raises(SettingsError, match='the "archive" extra'):
        await running(make_settings(archive={"url": archive_url}), ["watchdog"]).__aenter__()


def test_only_a_watchdog_that_has_an_archive_loads_its_libraries(archive_url):
    program = f"""
import asyncio, sys
from lastword.local.stack import build
from lastword.settings import AllSettings
from lastword_shared.store import Store
import lastword.cli

async def has_loaded(roles, **more):
    settings = AllSettings(redis_url="redis://127.0.0.1:1", **more)
    build(Store(settings), settings, roles)
    return "sqlalchemy" in sys.modules

async def main():
    others, on = ["ingress", "agent", "delivery"], dict(archive=dict(url={archive_url!r}))
    print(await has_loaded([*others, "watchdog"]), await has_loaded(others, **on))

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "False False\n", done.stderr


async def test_the_commands_say_what_is_missing(cli, archive_url):
    assert "set LASTWORD_ARCHIVE__URL" in (await cli("audit")).err
    cli.set(ARCHIVE__URL=archive_url)
    assert "the watchdog makes it" in (await cli("export", "shop:1")).err
    assert "no role runs with" in (await cli("forget", "shop:1")).out


async def test_the_commands_print_what_people_wrote_as_text(cli, archive, archive_url):
    cli.set(ARCHIVE__URL=archive_url)
    forged = "Hi\x1b[2J\n2020-01-01T00:00:00Z  shop:1"
    asked = archive.turn(forged, "shop:1", "ann", answer="Hello", files=["a.pdf"], author="Eve")
    by_boss = {"decider": "7", "decider_name": "Boss"}
    await archive.write(asked, archive.decision("shop:1", "ann", **by_boss))
    assert (await cli("export", "shop", "--person", "ann")).out.splitlines()[1:] == [
        "  (ann):",
        "    Hi\\x1b[2J",
        "    2020-01-01T00:00:00Z  shop:1",
        "    [file: a.pdf]",
        "  Eve:",
        "    Hello",
    ]
    assert "    Hello" in (await cli("search", "hello", "hi")).out
    assert "Boss (7) approved pay." in (await cli("audit", "--tool", "pay")).out
    assert (await cli.json("audit", "--from", "2020-01-01", "--to", "2020-01-31"))["entries"] == []
    assert (await cli("export", "shop")).code == 2


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (["+1 555 010 0199"], "+15550100199"),
        (["sms:+1 555 010 0199"], "+15550100199"),
        (["Ann@Example.com"], "ann@example.com"),
        (["Ann@Example.com", "--account", "mail"], "ann@example.com"),
    ],
)
async def test_the_audit_reads_an_id_as_forget_does(cli, archive, archive_url, typed, stored):
    signal = {"platform": "signal", "api_url": "http://127.0.0.1:1", "number": "+15550100100"}
    mail = {"platform": "email", "sender": "bot@example.com", "host": "127.0.0.1"}
    cli.set(ARCHIVE__URL=archive_url, ACCOUNTS={"sms": signal, "mail": mail})
    people = [
        ("sms:1", "+15550100199"),
        ("mail:1", "ann@example.com"),
        ("mail:2", "bo@example.com"),
    ]
    await archive.write(*(archive.decision(*each) for each in people))
    entries = (await cli.json("audit", "--person", *typed))["entries"]
    assert [entry["person"] for entry in entries] == [stored]


async def test_an_export_reads_a_chats_name_as_forget_does(cli, archive, archive_url):
    secrets = dict.fromkeys(("token", "app_secret", "verify_token"), "0123456789abcdef" * 2)
    cli.set(ARCHIVE__URL=archive_url, WHATSAPP=secrets | {"phone_number_id": "1234567890"})
    await archive.write(archive.turn("Hello", "whatsapp:15550100199"))
    assert "Hello" in (await cli("export", "whatsapp:+15550100199")).out


async def test_a_pause_is_archived_and_a_command_with_no_setting_erases_it(desk, archive, cli):
    await desk.open("unused")
    await operate(desk.store, "pause_chat", chat=str(GROUP))
    await desk.ask(f"I have {SECRET}", "Noor")
    await desk.archived()
    (turn,) = (await archive.run("export", chat=str(GROUP)))["turns"]
    assert (turn["question"], turn["answer"], turn["state"]) == (f"I have {SECRET}", "", "missed")
    await desk.archived()
    summaries = [entry["summary"] for entry in await archive.audit(chat=str(GROUP))]
    assert summaries[0] == f"The token reader ran export on {GROUP}."
    assert [each for each in summaries if "pause" in each] == ["The command line paused the chat."]

    assert "archive" not in (await cli("forget", str(GROUP))).out
    assert await archive.questions("export", chat=str(GROUP)) == []
    await desk.archived()
    assert not [each for each in (SECRET, str(GROUP)) if each in await archive.everything()]


async def test_an_export_prints_the_joiners_that_words_need(archive, archive_url, cli):
    cli.set(ARCHIVE__URL=archive_url)
    await archive.write(archive.turn(persian := "\u0645\u06cc\u200c\u0631\u0648\u0645"))
    assert persian in (await cli("export", "shop:1")).out


async def test_each_page_of_an_export_is_recorded(archive):
    await archive.write(archive.turn("first"), archive.turn("second"))
    first = await archive.run("export", chat="shop:1", limit=1)
    await archive.run("export", chat="shop:1", after=first["next"])
    lines = await archive.store.journal.take_lines(archive.store.shards.of_chat("shop:1"))
    assert [line["operation"] for line in lines] == ["export", "export"]


async def test_the_routes_give_pages(archive, make_settings, archive_url):
    await archive.write(*(archive.turn("what's up") for _ in range(101)), archive.decision())
    http = {"port": 0, "api_token": "token"}
    settings = make_settings(archive={"url": archive_url}, http=http)
    async with running(settings, ["ingress"]) as service, aiohttp.ClientSession() as session:

        async def get(path, **query):
            url, login = f"http://127.0.0.1:{service.port}/v1{path}", "Bearer token"
            async with session.get(url, params=query, headers={"Authorization": login}) as reply:
                return json.loads(await reply.text())

        assert len((await get("/audit", **{"from": "2020-01-01"}))["entries"]) == 1
        assert len((await get("/search", words="what's"))["turns"]) == 20
        first = await get("/export", chat="shop:1")
        last = await get("/export", chat="shop:1", after=first["next"])
        assert (len(first["turns"]), len(last["turns"]), last["next"]) == (100, 1, None)
        for path, query in [
            ("/export", {"chat": "shop:1", "limit": 101}),
            ("/search", {"words": "x" * 501}),
            ("/audit", {"after": first["next"]}),
            ("/audit", {"person": ""}),
            ("/audit", {"account": "Shop"}),
            ("/search", {"words": "up", "account": "shop:1"}),
        ]:
            assert (await get(path, **query))["error"]["code"] == "invalid", query
