"""Backing up and restoring. A backup is an SQLite store with a checksum, whichever database it came from."""

import logging
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, cast

from sqlalchemy import URL, Connection, NullPool, create_engine, delete, insert, select, text
from sqlalchemy.exc import DBAPIError

from ivr.store.connection import Transactions, sqlite_url
from ivr.store.database import UNFINISHED_RESTORE, as_datetime, migrate
from ivr.store.errors import Damaged, StoreError
from ivr.store.keys import Key
from ivr.store.maintenance.damage import Damage, find_damage
from ivr.store.maintenance.revocations import LOST, Revocation, revocations_in
from ivr.store.schema import accounts, attempts, audit, expiry_notices, metadata, running_clock, store_keys
from ivr.store.store import Store
from verifier.errors import InputError

_HEADER_BYTES = 100
_CHECKSUM = slice(60, 64)  # the header's user version, which SQLite leaves to the application
_JOURNAL_MODE = slice(18, 19)
_NOT_WAL = b"\x01"
_PAGE_SIZE, _PAGE_COUNT = slice(16, 18), slice(28, 32)
_LONGEST_GAP = 100_000  # rows, past which the rest of a table is taken to be lost
_ROWS_AT_ONCE = 200
_TO_SALVAGE = "Nothing was restored. Use another backup, or add --salvage to restore what is sound"

log = logging.getLogger(__name__)


def back_up(store: Store, path: Path) -> None:
    """Copies the store at one moment, still encrypted, while calls go on. The file appears only when it is whole."""
    if path.exists():
        raise InputError(f"{path}: exists already; name a new file")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder")
    try:
        store.audit.note("backed-up")
    except StoreError as error:  # as on a full disk, when a backup is needed most
        log.warning("this backup is not in the audit trail: %s", error)
    store.revocations.record()
    with TemporaryDirectory(dir=path.parent, prefix=".dopline-") as folder, _faults_of(path):
        partial = Path(folder, "backup.db")
        if store.database.is_sqlite:
            _copy_pages(store, partial)
        else:
            with Store(sqlite_url(partial), Key()) as copy, copy.database.writing() as target:
                _copy_rows(store, target)
        _add_checksum(partial)
        partial.rename(path)


def _copy_pages(source: Store, path: Path) -> None:
    path.touch(0o600)
    with source.database.reading() as connection, closing(sqlite3.connect(path)) as target:
        cast(sqlite3.Connection, connection.connection.driver_connection).backup(target)


def _copy_rows(source: Store, target: Connection) -> None:
    for table in (store_keys, running_clock):
        target.execute(delete(table))
    with source.database.reading() as connection:
        for table in metadata.sorted_tables:
            rows = connection.execute(select(table), execution_options={"yield_per": _ROWS_AT_ONCE}).mappings()
            for batch in rows.partitions(_ROWS_AT_ONCE):
                target.execute(insert(table), [dict(row) for row in batch])


def _add_checksum(path: Path) -> None:
    """Writes one into the header. Opening the file as a store puts it back in WAL mode, which voids it."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    with path.open("r+b") as file:
        checksum = _checksum(file)
        file.seek(_CHECKSUM.start)
        file.write(checksum)
        file.flush()
        os.fsync(file.fileno())


def _checksum(file: BinaryIO) -> bytes:
    file.seek(_HEADER_BYTES)
    crc = 0
    while block := file.read(1 << 20):
        crc = zlib.crc32(block, crc)
    return crc.to_bytes(4)


def fault_in(path: Path) -> str:
    """What is wrong with the file, if anything. Backups of format 0003 and before have no checksum."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        has_checksum = header[_JOURNAL_MODE] == _NOT_WAL and any(header[_CHECKSUM])
        if has_checksum:
            return "" if header[_CHECKSUM] == _checksum(file) else "its checksum is wrong"
    with closing(sqlite3.connect(path)) as connection:
        try:
            return "" if connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",) else "it is malformed"
        except sqlite3.DatabaseError as error:
            return str(error)


@dataclass(frozen=True)
class Restored:
    accounts: int
    repeated: list[Revocation]  # what was in the backup, and has been taken away again
    listed_until: datetime | None  # the newest revocation's time, or the backup's; None if there is no sound list
    fault: str  # in the backup's file, if it was salvaged
    left_out: list[Damage]


def restore(
    backup: Path,
    url: URL,
    key: Key,
    actor: str,
    revocations_folders: Sequence[Path] = (),
    *,
    old_key: Key | None = None,
    old_database: Path | None = None,
    salvage: bool = False,
) -> Restored:
    """Fills a database from a backup. It must be missing or empty, so that nothing is ever overwritten.

    `old_key` opens a backup from before a rotation. `old_database` is the store that this replaces, whose audit trail
    is read for revocations. With `salvage`, what is damaged is left out; without it, damage refuses the backup.
    """
    for path in filter(None, (backup, old_database)):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
    if url.get_backend_name() == "sqlite":
        database = Path(str(url.database)).resolve()
        # SQLite would delete this journal on making a new database beside it.
        if (journal := Path(f"{database}-wal")).exists() and not database.exists():
            raise InputError(f"{journal}: holds the old database's newest data; stop the servers, and move it too")
    with TemporaryDirectory(prefix="dopline-") as folder:
        copy, fault = _sound_copy(backup, Path(folder), salvage)
        with _faults_of(backup, copy):
            source = Store(sqlite_url(copy), old_key or key, actor=actor, create=False, folders=revocations_folders)
        with source:
            left_out = find_damage(source.database)
            if left_out and not salvage:
                count = len({damage.account_id for damage in left_out})
                raise Damaged(f"{backup}: is damaged, in the data of {count} accounts. {_TO_SALVAGE}")
            repeated, listed_until = _revoke_again(source, revocations_folders, old_database)
            _mend(source, left_out, is_salvaged=bool(fault or left_out))
            if old_key:
                source.database.rotate_key(key)
            _fill(url, source)
            source.revocations.record()
            return Restored(source.browse.overview().accounts, repeated, listed_until, fault, left_out)


def _sound_copy(backup: Path, folder: Path, salvage: bool) -> tuple[Path, str]:
    """A copy, since opening a store upgrades it, and what was wrong with the file."""
    copy = Path(shutil.copyfile(backup, folder / "backup.db"))
    if not (fault := fault_in(copy)):
        return copy, ""
    if not salvage:
        raise Damaged(f"{backup}: is damaged, or is no backup: {fault}. {_TO_SALVAGE}")
    with _faults_of(backup):
        _copy_readable(copy, salvaged := folder / "salvaged.db")
    return salvaged, fault


def _copy_readable(damaged: Path, path: Path) -> None:
    """Makes a sound file with the same tables, and each row that can be read and belongs to something."""
    with damaged.open("r+b") as file:  # SQLite refuses a file that is shorter than its header says
        header = file.read(_HEADER_BYTES)
        whole = int.from_bytes(header[_PAGE_SIZE]) * int.from_bytes(header[_PAGE_COUNT])
        if header.startswith(b"SQLite") and whole > damaged.stat().st_size:
            file.truncate(whole)
    with closing(sqlite3.connect(damaged)) as source, closing(sqlite3.connect(path)) as target:
        schema = source.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
        for kind, name, statement in sorted(schema, key=lambda entry: entry[0] != "table"):
            target.execute(statement)
            for row in _readable_rows(source, name) if kind == "table" else ():
                with suppress(sqlite3.IntegrityError):
                    target.execute(f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' * len(row))})", row)
        while orphans := target.execute("PRAGMA foreign_key_check").fetchall():
            for name, rowid, *_ in orphans:
                target.execute(f"DELETE FROM {_quoted(name)} WHERE rowid = ?", [rowid])
        target.commit()


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """Each row is sought anew, since a scan would end at the first bad page."""
    query = f"SELECT rowid, * FROM {_quoted(table)} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    rowid = gap = 0
    while gap < _LONGEST_GAP:
        try:
            if (row := source.execute(query, [rowid]).fetchone()) is None:
                return
            yield row[1:]
            rowid = max(rowid, row[0])
            gap = 0
        except sqlite3.DatabaseError:
            gap += 1
        rowid += 1


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _revoke_again(
    source: Store, folders: Sequence[Path], old_database: Path | None
) -> tuple[list[Revocation], datetime | None]:
    """Returns what was taken away again, and the time up to which that is known to be all.

    A file's own time says nothing of that, since copying an old list gives it a new one.
    """
    listed = source.revocations.listed()
    has_list = bool(old_database or (source.revocations.files_found() and all(listed)))
    if old_database:
        if (entries := _revocations_in_file(old_database, source)) is None:
            raise InputError(f"{old_database}: cannot be read, or is not the store that the backup was made from")
        listed += entries
    # Before format 0004 there was no list, but the old database may have been moved aside. It need not be the last.
    for path in [] if has_list else [path for folder in folders for path in sorted(folder.glob("*")) if path.is_file()]:
        listed += _revocations_in_file(path, source) or []
    with source.database.reading() as connection:
        backed_up_at = connection.scalar(select(audit.c.at).order_by(audit.c.id.desc()).limit(1)) or 0
    until = as_datetime(max([backed_up_at, *(entry.at for entry in listed if entry)]))
    mattered = source.revocations.repeat(filter(None, listed))
    repeated = [entry for entry in mattered if entry.action != LOST]
    if not has_list:  # so that the list which begins now cannot pass for a whole one
        source.audit.note(LOST)
    return repeated, until if has_list and (old_database or repeated == mattered) else None


def _revocations_in_file(path: Path, source: Store) -> list[Revocation] | None:
    """None unless it is an SQLite store with the same beginning as `source`. The file is left as it is."""
    first = select(audit).order_by(audit.c.id).limit(1)
    options = {"uri": "true", "mode": "ro", "immutable": "0" if Path(f"{path}-wal").exists() else "1"}
    engine = create_engine(URL.create("sqlite", database=path.absolute().as_uri(), query=options), poolclass=NullPool)
    with source.database.reading() as own, suppress(DBAPIError), engine.connect() as connection:
        if connection.execute(first).first() == own.execute(first).first():
            return list(revocations_in(connection).values())
    return None


def _mend(source: Store, left_out: Sequence[Damage], is_salvaged: bool) -> None:
    with source.database.writing() as connection:
        for damage in left_out:
            connection.execute(damage.removal)
        if is_salvaged:
            connection.execute(delete(attempts))  # whose digits are not examined
            if connection.scalar(select(running_clock.c.id)) is None:
                connection.execute(insert(running_clock).values(id=1, running=0, audit_id=0, jump=0, jumped=0))
        # An account may have been used since its notice, so each gets a new one.
        connection.execute(delete(expiry_notices))
        source.database.audit(connection, "restored", None, detail="salvaged" if is_salvaged else "")


def _fill(url: URL, source: Store) -> None:
    """The database is marked first, so that if the copying is cut short it cannot pass for an empty store."""
    with closing(Transactions(url)) as database:

        def check_is_empty(connection: Connection) -> None:
            if any(connection.scalar(select(table.c.id).limit(1)) for table in (accounts, audit)):
                advice = "stop the servers and move it away with any -wal file, or name an empty database"
                raise InputError(f"{database.location}: is in use; {advice}")

        with database.writing_alone() as target:
            migrate(target, create=True)
            check_is_empty(target)
            target.execute(delete(store_keys))
            target.execute(insert(store_keys).values(name=UNFINISHED_RESTORE, wrapped_key=b""))
        with database.writing_alone() as target:
            check_is_empty(target)
            _copy_rows(source, target)
            if not database.is_sqlite:
                target.execute(text("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit"))


@contextmanager
def _faults_of(backup: Path, copy: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (StoreError, sqlite3.Error) as error:
        raise StoreError(f"{backup}: {str(error).removeprefix(f'{copy}: ')}") from error
