"""Where the archive is, and how long it keeps each kind of row. See docs/archive.md."""

import os.path
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, urlencode

from pydantic import AfterValidator, Field, SecretStr

from lastword_shared.errors import SettingsError
from .fields import Section

_SQLITE = "sqlite:///"
_LIBRARIES = ("sqlalchemy", "greenlet", "alembic", "aiosqlite", "asyncpg")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_SYNONYMS = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# Hosts put these in the URLs that they hand out, and asyncpg would pass them on to the server.
_FOR_OTHER_DRIVERS = ("channel_binding", "connect_timeout", "pgbouncer")
_HOSTS = re.compile(r"(?:(?:\[[0-9A-Fa-f:.]+\]|[\w.%-]*)(?::[0-9]{1,5})?(?:,|$))+")


def _archive_url(value: SecretStr) -> SecretStr:
    """Gives `sqlite:///` with an absolute path, or a `postgresql://` that asyncpg can read."""
    scheme, _, rest = value.get_secret_value().strip().partition("://")
    match scheme.lower().partition("+")[0]:  # What follows a + names a driver.
        case "sqlite" | "sqlite3":
            return SecretStr(f"{_SQLITE}{_sqlite_file(rest)}")
        case "postgresql" | "postgres":
            return SecretStr(f"postgresql://{_postgresql(rest)}")
    raise ValueError("must be sqlite:///PATH, or postgresql://USER:PASSWORD@HOST/DATABASE")


def _sqlite_file(rest: str) -> Path:
    typed = rest.removeprefix("/")
    if not typed or typed.endswith("/") or ":memory:" in typed or "?" in typed:
        raise ValueError("needs the path of a file and no options, as in sqlite:///archive.db")
    if re.search(r"\s#", typed):  # systemd and `docker --env-file` leave it in the value.
        raise ValueError("has a comment behind its path: put that on a line of its own")
    try:
        file = Path(typed).expanduser()
    except RuntimeError:
        raise ValueError("names a home folder that does not exist: write the whole path") from None
    # An absolute path makes a fourth slash, which people often leave out.
    if not os.path.isdir(file.parent) and os.path.isdir(("/" / file).parent):  # noqa: PTH112
        return "/" / file
    return file.absolute()


def _postgresql(rest: str) -> str:
    place, _, query = rest.partition("?")
    authority, _, database = place.partition("/")
    login, at, hosts = authority.rpartition("@")
    # An @ further on means that a password's / or ? was taken for the end of the host.
    is_cut_short = "@" in database + re.sub(r"\b(password|user)=[^&]*", "", query)
    if is_cut_short or "#" in rest or not (hosts or query) or not _HOSTS.fullmatch(hosts):
        raise ValueError(
            "needs a host, as in postgresql://lastword:PASSWORD@localhost/lastword; "
            "percent-encode a password: write / ? and # as %2F %3F and %23"
        )
    options = {k: v for k, v in parse_qsl(query) if k not in _FOR_OTHER_DRIVERS}
    if mode := options.pop("ssl", options.get("sslmode", "")).lower():
        options["sslmode"] = _SSL_SYNONYMS.get(mode, mode)
        if options["sslmode"] not in _SSL_MODES:
            raise ValueError(f"takes as its sslmode one of {', '.join(_SSL_MODES)}")
    login = ":".join(quote(unquote(part), safe="") for part in login.split(":", 1))
    return f"{login}{at}{hosts}/{database.rstrip('/')}?{urlencode(options)}".removesuffix("?")


Days = Annotated[float, Field(gt=0, le=36_500)]


class ArchiveSettings(Section):
    url: Annotated[SecretStr, AfterValidator(_archive_url)] | None = None
    """`sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST/DATABASE` turns the archive on."""
    transcript_days: Days = 365
    """How long turns and ratings are kept."""
    decision_days: Days = 730
    """How long decisions are kept."""
    tool_days: Days = 365
    """How long tool calls are kept."""
    action_days: Days = 730
    """How long operators' actions and pauses are kept."""

    @property
    def file(self) -> Path | None:
        """The SQLite file, if that is what the URL names."""
        url = self.url.get_secret_value() if self.url else ""
        return Path(url.removeprefix(_SQLITE)) if url.startswith(_SQLITE) else None

    def is_yet_to_be_made(self) -> bool:
        """Whether it is a file that is not there. One in another user's folder may well be."""
        try:
            return bool(self.file and not self.file.exists())
        except OSError:
            return False

    def require_extra(self) -> None:
        """Raises SettingsError if there is to be an archive, and its libraries are missing."""
        if self.url and not all(map(find_spec, _LIBRARIES)):
            raise SettingsError(
                'LASTWORD_ARCHIVE__URL needs the "archive" extra: '
                'in the checkout, run pip install ".[archive]"'
            )
