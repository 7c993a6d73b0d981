"""Accounts as an operator sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, select

from ivr.results import Standing
from ivr.settings import DAY
from ivr.store.attempts import standing_of
from ivr.store.database import Database, as_datetime_or_none
from ivr.store.errors import StoreError
from ivr.store.keys import Owner
from ivr.store.maintenance.expiry import IS_EXPIRING
from ivr.store.maintenance.revocations import Revocations
from ivr.store.schema import accounts, codes

_MOST_NAMED = 1000  # in one query


@dataclass(frozen=True)
class Account:
    name: str
    id: str  # random: what the audit trail calls it
    standing: Standing
    failures: int
    locked_until: datetime | None
    enrolled_at: datetime | None
    verified_at: datetime | None
    code_expires_at: datetime | None
    policy: str | None  # its own
    expires_at: datetime | None  # once its expiry is announced: the earliest that it is erased, unless it is used


@dataclass(eq=False)
class Accounts:
    _database: Database
    _revocations: Revocations

    def get(self, account: str) -> Account:
        with self._database.reading() as connection:
            return self.describe(connection, [self._database.require(connection, account).row])[0]

    def id_of(self, account: str) -> str | None:
        with self._database.reading() as connection:
            owner = self._database.find(connection, account)
        return owner.id if owner else None

    def all(self) -> list[Account]:
        with self._database.reading() as connection:
            rows = connection.execute(select(accounts)).mappings().all()
            return sorted(self.describe(connection, rows), key=lambda account: account.name)

    def expiring(self) -> list[Account]:
        """Those whose expiry is announced, the soonest first."""
        with self._database.reading() as connection:
            rows = connection.execute(select(accounts).where(IS_EXPIRING).order_by(accounts.c.used_at)).mappings().all()
            return self.describe(connection, rows)

    def create(self, account: str) -> None:
        """Does nothing if it exists."""
        with self._database.writing() as connection:
            self._database.find_or_create(connection, account)

    def erase(self, account: str) -> None:
        """Destroys the account's key and everything sealed under it. Its audit trail stays."""
        with self._revocations.revoking() as connection:
            owner = self._database.require(connection, account, lock=True)
            connection.execute(delete(accounts).where(accounts.c.id == owner.id))
            self._database.audit(connection, "erased", owner.id)
        if not self._database.empty_journal():
            raise StoreError("erased, but the journal keeps a copy until another program stops reading the database")

    def describe(self, connection: Connection, rows: Sequence[Mapping[Any, Any]]) -> list[Account]:
        usable = select(codes.c.account_id, codes.c.expires_at).where(
            codes.c.guesses_left > 0, codes.c.expires_at > self._database.now()
        )
        expiring = select(accounts.c.id).where(IS_EXPIRING)
        if len(rows) <= _MOST_NAMED:
            ids = [row["id"] for row in rows]
            usable = usable.where(codes.c.account_id.in_(ids))
            expiring = expiring.where(accounts.c.id.in_(ids))
        code_ends = {code.account_id: code.expires_at for code in connection.execute(usable)}
        announced = set(connection.scalars(expiring))
        return [
            self._describe(self._database.owner(row), code_ends.get(row["id"]), row["id"] in announced) for row in rows
        ]

    def _describe(self, owner: Owner, code_expires_at: float | None, is_expiring: bool) -> Account:
        row = owner.row
        standing = standing_of(owner, self._database.now())
        locked_until = row["locked_until"] if standing is Standing.LOCKED else None
        return Account(
            owner.name,
            owner.id,
            standing,
            row["failures"],
            as_datetime_or_none(locked_until),
            as_datetime_or_none(row["enrolled_at"]),
            as_datetime_or_none(row["verified_at"]),
            as_datetime_or_none(code_expires_at),
            row["policy"],
            as_datetime_or_none(row["used_at"] + self._database.rules.unused_days * DAY if is_expiring else None),
        )
