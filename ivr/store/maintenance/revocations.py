"""A list, outside the database, of what was erased or revoked, so that a restore does not bring it back.

It is a copy of those entries of the audit trail, a JSON object a line, so it names no caller.
"""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select, text, update

from ivr.store.database import Database
from ivr.store.schema import IS_REVOCATION, accounts, audit, held_enrolments, logins, tokens, users

LOST = "revocations-lost"  # the audit action of a restore that had no whole list to go by

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Revocation:
    """An audit entry without its id, which a restored store gives out again."""

    at: float
    actor: str
    action: str
    account_id: str | None
    detail: str


class Revocations:
    def __init__(self, database: Database, folders: Sequence[Path]) -> None:
        self._database = database
        # The name is the store's own, and outlasts a rotation of its key.
        name = f"revocations-{database.digest('revocations')[:12]}.jsonl"
        self.files = [folder / name for folder in dict.fromkeys(folders)]
        self._recorded = 0  # the newest audit id that this process has seen into the file
        self._has_warned = False

    @contextmanager
    def revoking(self) -> Iterator[Connection]:
        """A transaction that takes something away. One runs at a time, so their audit ids commit in order."""
        with self._database.writing_alone() as connection:
            yield connection
        self.record()

    def record(self) -> None:
        """Brings the list up to date. If it cannot be written, the audit trail still has all for a later time."""
        if not self.files:
            return
        file = next((each for each in self.files if _is_writable(each)), self.files[0])
        try:
            after = self._recorded if file.exists() else 0
            with self._database.reading() as connection:
                entries = revocations_in(connection, after)
            listed = set(_read(file)) if file.exists() and not after else set()
            _append(file, [entry for entry in entries.values() if entry not in listed])
            self._recorded = max(entries, default=after)
            self._has_warned = False
        except OSError as error:
            if not self._has_warned:
                log.warning("%s: %s; a restore could bring back what is erased or revoked", file, error.strerror)
            self._has_warned = True

    def files_found(self) -> list[Path]:
        return [file for file in self.files if file.exists()]

    def listed(self) -> list[Revocation | None]:
        """With None for each line that is damaged."""
        return [entry for file in self.files_found() for entry in _read(file)]

    def is_writable(self) -> bool:
        return any(map(_is_writable, self.files))

    def unlisted(self) -> int:
        with self._database.reading() as connection:
            return len(set(revocations_in(connection).values()) - set(self.listed()))

    def repeat(self, entries: Iterable[Revocation]) -> list[Revocation]:
        """Carries out those that the audit trail lacks, and adds them to it. Returns those that mattered."""
        with self._database.writing_alone() as connection:
            known = set(revocations_in(connection).values())
            repeated = []
            for entry in dict.fromkeys(entries):
                if entry not in known:
                    connection.execute(insert(audit), vars(entry))
                    if _carry_out(connection, entry):
                        repeated.append(entry)
        return repeated


def revocations_in(connection: Connection, after: int = 0) -> dict[int, Revocation]:
    """By audit id, oldest first. It reads a store of any format."""
    query = select(audit.c.id, *(audit.c[field.name] for field in fields(Revocation))).order_by(audit.c.id)
    rows = connection.execute(query.where(text(IS_REVOCATION), audit.c.id > after))
    return {row.id: Revocation(*row[1:]) for row in rows}


def _carry_out(connection: Connection, entry: Revocation) -> bool:
    name, _, role = entry.detail.partition(", ")
    change = update(users).where(users.c.name == name)
    match entry.action:
        case "erased" | "expired":
            result = connection.execute(delete(accounts).where(accounts.c.id == entry.account_id))
        case "enrolment-discarded" | "held-enrolment-expired":
            result = connection.execute(delete(held_enrolments).where(held_enrolments.c.account_id == entry.account_id))
        case "token-revoked":
            result = connection.execute(delete(tokens).where(tokens.c.name == name))
        case "user-removed":
            result = connection.execute(delete(users).where(users.c.name == name))
        case "role-changed":
            result = connection.execute(change.values(role=role))
        case "password-changed":
            connection.execute(delete(logins).where(logins.c.user_name == name))
            result = connection.execute(change.values(password_hash=""))  # which no password matches
        case other:
            return other == LOST
    return bool(result.rowcount)


def _is_writable(file: Path) -> bool:
    return os.access(file if file.exists() else file.parent, os.W_OK)


def _read(file: Path) -> Iterator[Revocation | None]:
    for line in filter(None, file.read_bytes().splitlines()):
        try:
            yield Revocation(**json.loads(line))
        except (ValueError, TypeError):
            yield None


def _append(file: Path, entries: Sequence[Revocation]) -> None:
    """Makes the file even for no entries: an empty list is a whole one."""
    is_new = not file.exists()
    with open(file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as opened:
        if is_new and os.geteuid() == 0:  # or one command under sudo would shut the service out
            os.chown(file, file.parent.stat().st_uid, file.parent.stat().st_gid)
        # The newline comes first, to end any line that a full disk cut short.
        opened.write("".join(f"\n{json.dumps(vars(entry))}" for entry in entries).encode())
        opened.flush()
        if entries:
            os.fsync(opened.fileno())
