"""A backup as an SQLite file: its checksum, and what can still be read of a damaged one."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

_HEADER_BYTES = 100
_CHECKSUM = slice(60, 64)  # the header's user version, which SQLite leaves to the application
_JOURNAL_MODE, _NOT_WAL = slice(18, 19), b"\x01"
_PAGE_SIZE, _PAGE_COUNT = slice(16, 18), slice(28, 32)
_LONGEST_GAP = 100_000  # rows, past which the rest of a table is taken to be lost


def add_checksum(path: Path) -> None:
    """Opening the file as a store puts it back in WAL mode, and so voids the checksum."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    with path.open("r+b") as file:
        checksum = _checksum(file)
        file.seek(_CHECKSUM.start)
        file.write(checksum)
        file.flush()
        os.fsync(file.fileno())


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


def copy_readable(damaged: Path, path: Path) -> None:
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
    """Each is sought anew, since a scan would end at the first bad page."""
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


def _checksum(file: BinaryIO) -> bytes:
    file.seek(_HEADER_BYTES)
    crc = 0
    while block := file.read(1 << 20):
        crc = zlib.crc32(block, crc)
    return crc.to_bytes(4)
