"""Backing up, restoring and rotating the key. A backup is an SQLite store, whichever database it came from."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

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
        with Store(sqlite_url(partial), Key()) as copy, copy.database.writing() as target:
            _copy(store, target)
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
            _copy(source, target)
            if target.dialect.name == "postgresql":
                target.execute(text("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit"))
            store.database.audit(target, "restored", None)


def rotate_key(url: URL, key_file: Path, actor: str) -> Path:
    """Returns where the old key now is. If this is cut short, running it again finishes the job."""
    old, new_file = Key.read(key_file), key_file.with_name(f"{key_file.name}.new")
    if not new_file.exists():
        _write_durably(new_file, Key())
    new = Key.read(new_file)
    try:
        store = Store(url, old, actor=actor, create=False)
    except StoreError:
        store = Store(url, new, actor=actor, create=False)
    with store:
        store.database.rotate_key(new)
        store.database.empty_journal()
    retired = key_file.with_name(f"{key_file.name}.until-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    _write_durably(retired, old)
    status = key_file.stat()
    os.chown(new_file, status.st_uid, status.st_gid)
    new_file.chmod(status.st_mode)
    new_file.replace(key_file)
    return retired


def _copy(source: Store, target: Connection) -> None:
    target.execute(delete(store_keys))
    with source.database.reading() as connection:
        for table in metadata.sorted_tables:
            rows = connection.execute(select(table), execution_options={"yield_per": _ROWS_AT_ONCE}).mappings()
            for batch in rows.partitions(_ROWS_AT_ONCE):
                target.execute(insert(table), [dict(row) for row in batch])


def _write_durably(path: Path, key: Key) -> None:
    partial = path.with_name(f".{path.name}")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(key.as_text())
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
