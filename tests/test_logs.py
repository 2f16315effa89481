import asyncio
import json
import logging
import sys
from urllib.parse import quote

import pytest
from pydantic import TypeAdapter, ValidationError

from lastword.settings import CATALOG
from lastword_shared.settings import Settings
from lastword_shared.telemetry import logs

SECRET = 'p@ss/w"rd\\é 0123456789'
log = logging.getLogger("lastword.test")


@pytest.fixture
def configure():
    level, handlers = logging.root.level, logging.root.handlers
    logging.root.handlers = []

    def configure(**options):
        url = f"redis://:{quote(SECRET, safe='')}@localhost"
        logs.configure(Settings(redis_url=url, log=options), CATALOG.loggers)

    yield configure
    logging.captureWarnings(False)
    logging.root.handlers = handlers
    logging.root.setLevel(level)


def records(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


async def test_each_record_carries_its_own_chat_and_turn(configure, capsys):
    async def answer(turn):
        with logs.about(turn=turn):
            await asyncio.sleep(0)
            log.info("sent %d", 2, extra={"pages": [1, 2]})

    configure()
    with logs.about(chat="telegram:1"):
        await asyncio.gather(answer("a"), answer("b"))
    log.info("idle")
    first, second, idle = records(capsys)
    assert first | {"time": ""} == {
        "time": "",
        "level": "info",
        "logger": "lastword.test",
        "message": "sent 2",
        "chat": "telegram:1",
        "turn": "a",
        "pages": [1, 2],
    }
    assert second["turn"] == "b"
    assert "chat" not in idle


@pytest.mark.parametrize("style", ["json", "text"])
@pytest.mark.parametrize("spell", [str, repr, quote, json.dumps, str.encode])
def test_a_secret_reaches_no_part_of_a_record(configure, capsys, style, spell):
    configure(format=style)
    try:
        raise ValueError(spell(SECRET))
    except ValueError:
        log.exception("at %s", spell(SECRET), extra={"request": {"urls": [spell(SECRET)]}})
    written = capsys.readouterr().err
    assert "0123456789" not in written
    assert written.count("***") == 3


def test_a_librarys_validation_error_does_not_quote_a_message(configure, capsys):
    configure()
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(int).validate_python("private words".upper())
    log.error("bad frame", exc_info=raised.value)
    (record,) = records(capsys)
    assert "valid integer" in record["exception"]
    assert "PRIVATE" not in record["exception"]


def test_a_mistake_in_a_log_call_does_not_print_its_arguments(configure, capsys):
    configure()
    log.error("%d items", SECRET)
    assert [each["message"] for each in records(capsys)] == ["%d items (its arguments did not fit)"]


@pytest.mark.parametrize("style", ["json", "text"])
def test_control_characters_neither_forge_a_line_nor_reach_the_terminal(configure, capsys, style):
    configure(format=style)
    hostile = "a\nforged\r\x1b[2J\x9b\x7f\u2028\u202e\ud800"
    log.error(hostile, extra={"why": hostile}, exc_info=ValueError(hostile))
    first, *rest = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert "forged" in first
    assert all(line.isprintable() for line in (first, *rest))
    assert all(line.startswith("  | ") for line in rest)


def test_a_terminal_gets_readable_text(configure, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    configure()
    with logs.about(turn="a"):
        log.warning("slow")
    assert capsys.readouterr().err.endswith(" warning lastword.test: slow turn=a\n")


@pytest.mark.parametrize("library", ["arq.worker", "httpx2", "mcp.client", "aiohttp.access"])
def test_a_library_that_logs_payloads_stays_quiet_at_debug(configure, capsys, library):
    configure(level="debug")
    theirs = logging.getLogger(library)
    theirs.setLevel(logging.DEBUG)
    theirs.info("payload")
    theirs.warning("trouble")
    theirs.setLevel(logging.NOTSET)
    log.debug("ours")
    assert [each["message"] for each in records(capsys)] == ["trouble", "ours"]
