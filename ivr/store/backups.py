"""Backing up and restoring. A backup is an SQLite store, whichever database it came from."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from sqlalchemy import URL, Connection, delete, insert, select, text

from ivr.store.connection import sqlite_url
from ivr.store.errors import StoreError
from ivr.store.keys import Key
from ivr.store.schema import accounts, audit, metadata, store_keys
from ivr.store.store import Store
from verifier.errors import InputError

_ROWS_AT_ONCE = 200


def back_up(store: Store, path: Path) -> None:
    """The store at one moment, still encrypted. Calls go on meanwhile. The file appears only when it is whole."""
    if path.exists():
        raise InputError(f"{path}: exists already; name a new file")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder")
    store.audit.note("backed-up")
    with TemporaryDirectory(dir=path.parent, prefix=".dopline-") as folder:
        partial = Path(folder, "backup.db")
        if store.database.is_sqlite:
            _copy_pages(store, partial)
        else:
            with Store(sqlite_url(partial), Key()) as copy, copy.database.writing() as target:
                _copy_rows(store, target)
        partial.rename(path)


def restore(backup: Path, url: URL, key: Key, actor: str) -> None:
    """Only into a database that is missing or empty, so that nothing is ever overwritten."""
    if not backup.is_file():
        raise InputError(f"{backup}: no such file")
    # SQLite would delete this journal on making a new database beside it.
    journal = Path(f"{url.database}-wal")
    if url.get_backend_name() == "sqlite" and journal.exists() and not Path(str(url.database)).exists():
        raise InputError(f"{journal}: holds the old database's newest data; stop the servers, and move it too")
    with TemporaryDirectory(prefix="dopline-") as folder:
        # Opening a store upgrades it, and the backup must stay as it is.
        copy = sqlite_url(Path(shutil.copyfile(backup, Path(folder, "backup.db"))))
        try:
            source = Store(copy, key, create=False)
        except StoreError as error:
            raise StoreError(f"{backup}: {str(error).removeprefix(f'{copy.database}: ')}") from error
        with source, Store(url, key, actor=actor) as store, store.database.writing() as target:
            if any(target.scalar(select(table.c.id).limit(1)) for table in (accounts, audit)):
                advice = "stop the servers and move it away with any -wal file, or name an empty database"
                raise InputError(f"{store.database.location}: is in use; {advice}")
            _copy_rows(source, target)
            if target.dialect.name == "postgresql":
                target.execute(text("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit"))
            store.database.audit(target, "restored", None)


def _copy_pages(source: Store, path: Path) -> None:
    path.touch(0o600)
    with source.database.reading() as connection, closing(sqlite3.connect(path)) as target:
        try:
            cast(sqlite3.Connection, connection.connection.driver_connection).backup(target)
        except sqlite3.Error as error:
            raise StoreError(f"the backup failed: {error}") from error


def _copy_rows(source: Store, target: Connection) -> None:
    target.execute(delete(store_keys))
    with source.database.reading() as connection:
        for table in metadata.sorted_tables:
            rows = connection.execute(select(table), execution_options={"yield_per": _ROWS_AT_ONCE}).mappings()
            for batch in rows.partitions(_ROWS_AT_ONCE):
                target.execute(insert(table), [dict(row) for row in batch])
