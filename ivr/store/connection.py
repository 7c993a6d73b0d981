"""Connections and transactions on SQLite or PostgreSQL, with the database's faults as `StoreError`."""

import os
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, ClauseElement, Connection, Engine, create_engine, event, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.sql.compiler import SQLCompiler

from ivr.store.errors import StoreError

BUSY_TIMEOUT = 10
# A database that has gone away, or a server that died holding a row, must not hold a job for longer than its call.
_POSTGRES_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10, "keepalives_interval": 2}
_CONNECTIONS = 8  # kept open: one for each thread that runs jobs
_POSTGRES_LIMITS = f"SET LOCAL lock_timeout = '{BUSY_TIMEOUT}s'; SET LOCAL idle_in_transaction_session_timeout = '60s'"
_COMPILED: dict[tuple[object, ...], tuple[str, dict[str, Any], Sequence[str] | None]] = {}
_OPERATORS_LOCK = 0x646F706D  # any number that all servers agree on


def sqlite_url(path: Path, alone: bool = False) -> URL:
    """With `alone`, the process locks all others out, and keeps the journal's index in memory and not in a file."""
    if alone:
        return URL.create("sqlite", database=path.absolute().as_uri(), query={"uri": "true", "vfs": "unix-excl"})
    return URL.create("sqlite", database=str(path))


def check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Dopline needs 3.35 or later; "
            "use a newer Python, such as one from `uv python install`"
        )


def connect(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        return _connect_postgres(url)
    check_sqlite_version()
    # SQLite gives its journal the permissions of this file. Closing a file drops the process's locks on it,
    # so one that exists is left alone.
    if url.database and not url.query and not Path(url.database).exists():
        os.close(os.open(url.database, os.O_CREAT | os.O_WRONLY, 0o600))
    # A write through any other connection empties a connection's cache, so the one last used is used again.
    engine = create_engine(
        url, hide_parameters=True, pool_use_lifo=True, pool_size=_CONNECTIONS, connect_args={"timeout": BUSY_TIMEOUT}
    )
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _connect_postgres(url: URL) -> Engine:
    """Keeps nothing in the session, neither settings nor prepared statements, since a pooler may share it."""
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    try:
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            pool_timeout=BUSY_TIMEOUT,
            connect_args={**options, "prepare_threshold": None},
        )
    except ImportError as error:
        raise StoreError("PostgreSQL needs Dopline's `postgres` extra: pip install '.[postgres]'") from error


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def run(connection: Connection, statement: ClauseElement, **values: Any) -> list[dict[str, Any]]:
    """The rows of a statement that every call runs, which must be a constant, with plain columns and no IN list.

    It is compiled once and goes straight to the driver, at a third of the CPU that `connection.execute` takes.
    """
    if (key := (statement, connection.dialect.name, *values)) not in _COMPILED:
        compiled = cast(SQLCompiler, statement.compile(dialect=connection.dialect, column_keys=list(values)))
        final = compiled.construct_expanded_state(dict.fromkeys(values))
        _COMPILED[key] = final.statement, dict(final.parameters), final.positiontup
    sql, defaults, order = _COMPILED[key]
    values = defaults | values
    cursor = _driver(connection).execute(sql, values if order is None else [values[name] for name in order])
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []


def _driver(connection: Connection) -> Any:
    return connection.connection.dbapi_connection


class Transactions:
    def __init__(self, url: URL) -> None:
        self.engine = connect(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.location = str(url.database) if self.is_sqlite else self.engine.url.render_as_string(hide_password=True)
        self._writers: deque[object] = deque()
        self._writer_left = threading.Condition()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Sees the store as it was at one moment."""
        snapshot = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {_POSTGRES_LIMITS}"
        with self._connection() as connection, connection.begin():
            _driver(connection).execute("BEGIN" if self.is_sqlite else snapshot)
            yield connection

    @contextmanager
    def writing(self, synced: bool = True) -> Iterator[Connection]:
        """Unless `synced`, SQLite does not wait for the disk: the change is safe there once any later one is."""
        with self._turn_to_write(), self._connection() as connection, connection.begin():
            if self.is_sqlite:
                _driver(connection).execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                # A reader that later writes fails at once instead of waiting its turn, so writers say so at the start.
                _driver(connection).execute("BEGIN IMMEDIATE")
            else:
                _driver(connection).execute(_POSTGRES_LIMITS)
            yield connection

    @contextmanager
    def writing_alone(self) -> Iterator[Connection]:
        """For operators' changes that span rows: one at a time, over all servers. SQLite has one writer anyway."""
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_OPERATORS_LOCK)))
            yield connection

    def empty_journal(self) -> bool:
        """Drop the copies of deleted rows that SQLite's journal still holds. False if a reader is in the way."""
        if not self.is_sqlite:
            return True
        with self._turn_to_write(), self._connection() as connection:
            try:
                # Writers are held up for as long as this waits.
                connection.exec_driver_sql("PRAGMA synchronous = FULL")
                connection.exec_driver_sql("PRAGMA busy_timeout = 2000")
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()
            finally:
                connection.invalidate()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise StoreError(f"{self.location}: {getattr(error, 'orig', error)}") from error
        except PoolTimeout as error:
            raise StoreError(f"{self.location}: every connection is busy") from error

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """First come, first served. SQLite's own waiters poll, with ever longer sleeps, and newcomers pass them."""
        if not self.is_sqlite:
            yield
            return
        self._writers.append(ticket := object())
        try:
            with self._writer_left:
                if not self._writer_left.wait_for(lambda: self._writers[0] is ticket, BUSY_TIMEOUT):
                    raise StoreError(f"{self.location}: database is locked")
            yield
        finally:
            with self._writer_left:
                self._writers.remove(ticket)
                self._writer_left.notify_all()
