"""Logs on stderr that carry chat and turn, and hold no secret."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from math import isfinite
from types import MappingProxyType
from typing import Any

from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import MASK, Scrubber

# Below warning, these log payloads, URLs or job arguments.
_TALKATIVE = (
    "aiohttp.access",
    "aiosqlite",
    "alembic",
    "anthropic",
    "arq",
    "fakeredis",
    "httpcore2",
    "httpx2",
    "markdown_it",
    "mcp",
    "openai",
)
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The SDKs' validation errors quote what they were given, which may be a message.
_QUOTED_INPUT = re.compile(r"(?<=input_value=).*(?=, input_type=)")

_subject: ContextVar[Mapping[str, str]] = ContextVar("subject", default=MappingProxyType({}))
SCRUBBER = Scrubber(())
"""It masks every secret that this process has met, also those of run-time accounts."""


def configure(settings: Settings, talkative: Iterable[str] = ()) -> None:
    """Replaces the root logger's handlers. `talkative` names further loggers to keep quiet."""
    quiet = (*_TALKATIVE, *talkative)
    style = settings.log.format
    readable = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler = _Stderr()
    hide(secrets_of(settings))
    handler.setFormatter(_Text() if readable else _Json())
    # A library may lower its own level later, as the SDKs do for OPENAI_LOG=debug.
    handler.addFilter(partial(_is_discreet, quiet))
    logging.basicConfig(handlers=[handler], level=settings.log.level.upper(), force=True)
    logging.captureWarnings(True)
    for name in quiet:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


def hide(secrets: Iterable[str]) -> None:
    """Masks these in every later record of this process."""
    SCRUBBER.learn(secrets)


@contextmanager
def about(*, chat: object = None, turn: object = None) -> Iterator[None]:
    """Every record inside carries this chat and turn, also in tasks that are started inside."""
    given = {name: str(value) for name, value in (("chat", chat), ("turn", turn)) if value}
    token = _subject.set({**_subject.get(), **given})
    try:
        yield
    finally:
        _subject.reset(token)


def _is_discreet(quiet: Iterable[str], record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or not any(
        f"{record.name}.".startswith(f"{name}.") for name in quiet
    )


class _Stderr(logging.Handler):
    """Looks stderr up for each record, since the terminal chat replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            # The stock handler would print the record's arguments here, secrets and all.
            return


class _Formatter(logging.Formatter):
    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        try:
            message = record.getMessage()
        except Exception:
            message = f"{record.msg} (its arguments did not fit)"
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._scrubbed(message),
        }
        extra = {key: item for key, item in vars(record).items() if key not in _RECORD_ATTRIBUTES}
        if record.exc_info:
            extra["exception"] = self.formatException(record.exc_info)
        for key, item in {**_subject.get(), **extra}.items():
            fields.setdefault(key, self._scrubbed(item))
        return fields

    def _scrubbed(self, value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and isfinite(value)):
            return value
        if isinstance(value, dict):
            return {self._scrubbed(str(key)): self._scrubbed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._scrubbed(item) for item in value]
        return SCRUBBER(_QUOTED_INPUT.sub(MASK, str(value)))


class _Json(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable(json.dumps(self.fields(record), ensure_ascii=False))


class _Text(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        del fields["time"]
        traceback = str(fields.pop("exception", "")).splitlines()
        words = [
            self.formatTime(record, "%H:%M:%S"),
            f"{fields.pop('level'):<7}",
            f"{fields.pop('logger')}:",
            fields.pop("message"),
            *(f"{key}={value}" for key, value in fields.items()),
        ]
        # The margin keeps a line of an exception's text from passing for a record.
        return "\n  | ".join(map(_printable, [" ".join(words), *traceback]))


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text)
