"""The connection to the archive, and how SQLite and PostgreSQL differ in all but search."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import asyncpg
from sqlalchemy import URL, Table, event, exc, inspect, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from lastword_shared import codec
from lastword_shared.errors import LastwordError, Unreachable
from lastword_shared.settings.archive import ArchiveSettings
from .migrations import REVISION, VERSION_TABLE, upgrade

CONNECT_SECONDS = 10
STATEMENT_SECONDS = 120
LOCKED_SECONDS = 10
"""SQLite waits so long for another process."""

# The number is "lastword" in ASCII. The timeout frees the lock of a writer that was frozen.
_LOCK = text(
    "SELECT pg_advisory_xact_lock(7809650172861837924), "
    "set_config('idle_in_transaction_session_timeout', '30s', true)"
)
_VERSION = text(f"SELECT version_num FROM {VERSION_TABLE}")
_ROW_FAULTS = ("22", "23", "54")
"""PostgreSQL's classes of error for a wrong value, a constraint and a value past a limit."""


class ArchiveAway(Unreachable):
    """The database cannot be used now, whatever is asked of it."""


class Unstorable(LastwordError):
    """The database works, and refuses a value."""


class Database:
    """It connects when it is first used, and brings the schema up to date then."""

    def __init__(self, settings: ArchiveSettings) -> None:
        assert settings.url
        self.settings, self._file = settings, settings.file
        url = settings.url.get_secret_value()
        self._engine = _open_sqlite(self._file) if self._file else _open_postgresql(url)
        self._is_prepared = False
        self._one_writer = asyncio.Lock()

    async def close(self) -> None:
        await self._engine.dispose()

    aclose = close

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        with self._explained():
            await self._prepare()
            async with self._engine.connect() as connection:
                yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[AsyncConnection]:
        """A transaction. They run one at a time in the fleet, so none can miss an erasure."""
        async with self._one_writer:
            with self._explained():
                await self._prepare()
                async with self._locked() as connection:
                    _check_revision(await connection.scalar(_VERSION))
                    yield connection

    async def purge(self) -> None:
        """Rewrites a SQLite file from which something was erased, so that no byte of that stays.

        A deleted row leaves copies in the search index, in the gaps of pages and in the WAL.
        """
        if not self._file:
            return
        async with self._one_writer, self.reading() as connection:
            run = connection.exec_driver_sql
            if not (erasures := await _count_unpurged(connection)):
                return
            await _empty_wal(connection)  # Or each try beside a long reader would add to it.
            await run("INSERT INTO lastword_words (lastword_words) VALUES ('optimize')")
            await run("VACUUM")
            await _empty_wal(connection)
            await run("BEGIN IMMEDIATE")
            if await _count_unpurged(connection) == erasures:
                await run("PRAGMA user_version = 0")
            await connection.commit()

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[AsyncConnection]:
        async with self._engine.begin() as connection:
            await connection.execute(text("BEGIN IMMEDIATE") if self._file else _LOCK)
            yield connection

    async def _prepare(self) -> None:
        if self._is_prepared:
            return
        if self._file:
            _make_private(self._file)
        async with self._engine.connect() as connection:
            await (_use_wal if self._file else _check_encoding)(connection)
            revision = await _read_revision(connection)
        if revision != REVISION:
            async with self._locked() as connection:
                await _read_revision(connection)  # A newer release may have been first.
                await connection.run_sync(upgrade)
        self._is_prepared = True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Tells a row's fault from the database's. Neither error quotes a row."""
        try:
            yield
        except (exc.SQLAlchemyError, OSError, OverflowError, *_OF_ASYNCPG) as error:
            cause = getattr(error, "orig", None) or error
            state = getattr(cause, "sqlstate", None) or ""
            if isinstance(cause, _OF_A_VALUE) or (self._is_prepared and state[:2] in _ROW_FAULTS):
                raise Unstorable(f"the archive refuses a value ({state or _kind(cause)})") from None
            self._is_prepared = False
            why = str(cause).partition("\n")[0].rpartition("'>: ")[2] or _kind(cause)
            raise ArchiveAway(f"the archive's database cannot be used: {why}") from None


_OF_ASYNCPG = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_OF_A_VALUE = (sqlite3.DataError, sqlite3.IntegrityError, OverflowError)


def is_sqlite(connection: AsyncConnection) -> bool:
    return connection.dialect.name == "sqlite"


def insert_into(connection: AsyncConnection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can have an ON CONFLICT."""
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


async def note_unpurged(connection: AsyncConnection) -> None:
    """Gives `purge` work. The count is in the file's header, so it outlives a crash."""
    if is_sqlite(connection):
        count = await _count_unpurged(connection)
        await connection.exec_driver_sql(f"PRAGMA user_version = {count + 1}")


async def _count_unpurged(connection: AsyncConnection) -> int:
    return int(await connection.scalar(text("PRAGMA user_version")))


async def _empty_wal(connection: AsyncConnection) -> None:
    if await connection.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)")):
        raise ArchiveAway("the archive's file cannot be rewritten while another program reads it")


async def _read_revision(connection: AsyncConnection) -> int:
    has_tables = await connection.run_sync(lambda sync: inspect(sync).has_table(VERSION_TABLE))
    return _check_revision(await connection.scalar(_VERSION) if has_tables else None)


def _check_revision(stored: str | None) -> int:
    if stored and not (stored.isdecimal() and int(stored) <= REVISION):
        raise ArchiveAway(
            f"the archive has the schema {stored[:40]}, of a newer lastword, and this one knows "
            f"only {REVISION}: upgrade it"
        )
    return int(stored or 0)


def _kind(error: BaseException) -> str:
    return type(error).__name__


_OPTIONS: dict[str, Any] = {"hide_parameters": True, "json_serializer": codec.dump}


def _open_sqlite(file: Path) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(file)),
        connect_args={"timeout": LOCKED_SECONDS, "isolation_level": None},
        **_OPTIONS,
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for setting in ("secure_delete = ON", "synchronous = FULL", "journal_size_limit = 8000000"):
            connection.cursor().execute(f"PRAGMA {setting}")

    return engine


def _make_private(file: Path) -> None:
    """SQLite gives its other files the mode of this one."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):  # To open and close it would drop this process's locks on it.
        file.touch(0o600, exist_ok=False)
    if file.is_file() and file.stat().st_mode & 0o077:
        file.chmod(0o600)


async def _use_wal(connection: AsyncConnection) -> None:
    """SQLite does not wait for its lock when several processes do this to a new file."""
    for tries_left in reversed(range(20)):
        try:
            await connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except exc.OperationalError as error:
            if not (tries_left and "locked" in str(error.orig)):
                raise
            await asyncio.sleep(0.1)


def _open_postgresql(url: str) -> AsyncEngine:
    """asyncpg reads the URL itself, since it knows `sslmode` and several hosts."""

    async def connect() -> Any:
        try:
            return await asyncpg.connect(
                url, timeout=CONNECT_SECONDS, command_timeout=STATEMENT_SECONDS
            )
        except (OSError, *_OF_ASYNCPG):
            raise
        except (OverflowError, ValueError, IndexError):  # These would pass for a row's fault.
            raise OSError("its URL has a host or a port that cannot exist") from None

    return create_async_engine("postgresql+asyncpg://", async_creator=connect, **_OPTIONS)


async def _check_encoding(connection: AsyncConnection) -> None:
    """Any other would refuse each turn that has an emoji."""
    found = await connection.scalar(text("SHOW server_encoding"))
    if found not in ("UTF8", "SQL_ASCII"):
        raise ArchiveAway(f"the archive's database is in {found}: create it with ENCODING 'UTF8'")
