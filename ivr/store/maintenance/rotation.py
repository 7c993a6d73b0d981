"""Replacing the installation's key, in the database and in its file."""

import os
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import URL

from ivr.store.errors import StoreError
from ivr.store.keys import Key
from ivr.store.store import Store


def rotate_key(url: URL, key_file: Path, actor: str) -> Path:
    """Returns where the old key now is. If this is cut short, running it again finishes the job."""
    key_file = key_file.resolve()  # a link stays a link, and the new key lands where the old one was kept
    old = Key.read(key_file)
    new_file = key_file.with_name(f"{key_file.name}.new")
    if not new_file.exists():
        _write_durably(new_file, Key())
    status = key_file.stat()
    os.chown(new_file, status.st_uid, status.st_gid)
    new_file.chmod(status.st_mode)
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
    new_file.replace(key_file)
    return retired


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
