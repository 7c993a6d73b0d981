"""Connecting to SQLite or PostgreSQL, with the settings that keep data safe."""

import os
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event

from ivr.store.errors import StoreError

BUSY_TIMEOUT = 10
# A database that has gone away, or a server that died holding a row, must not hold a job for longer than its call.
_POSTGRES_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10, "keepalives_interval": 2}
_CONNECTIONS = 8  # kept open: one for each thread that runs jobs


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
    event.listen(engine, "begin", _begin_sqlite)
    return engine


def _connect_postgres(url: URL) -> Engine:
    """Keeps nothing in the session, neither settings nor prepared statements, since a pooler may share it."""
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            pool_timeout=BUSY_TIMEOUT,
            connect_args={**options, "prepare_threshold": None},
        )
    except ImportError as error:
        raise StoreError("PostgreSQL needs Dopline's `postgres` extra: pip install '.[postgres]'") from error
    event.listen(engine, "begin", _begin_postgres)
    return engine


def _begin_postgres(connection: Connection) -> None:
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{BUSY_TIMEOUT}s'; SET LOCAL idle_in_transaction_session_timeout = '60s'"
    )


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("read_only"):
        connection.exec_driver_sql("BEGIN")
        return
    if (synced := options.get("synced", True)) != connection.info.get("synced", True):
        connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
        connection.info["synced"] = synced
    # A reader that later writes fails at once instead of waiting its turn, so writers say so at the start.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
