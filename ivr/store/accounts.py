"""Accounts as an operator sees them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, select

from ivr.store.attempts import Standing, standing_of
from ivr.store.connection import empty_journal
from ivr.store.database import Database, Owner, as_datetime
from ivr.store.errors import StoreError
from ivr.store.schema import accounts, codes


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


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, account: str) -> Account:
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            return self._describe(owner, self._code_expiries(connection, owner.id))

    def all(self) -> list[Account]:
        with self._database.reading() as connection:
            expiries = self._code_expiries(connection)
            rows = connection.execute(select(accounts)).mappings().all()
        return sorted((self._describe(self._database.owner(row), expiries) for row in rows), key=lambda a: a.name)

    def erase(self, account: str) -> None:
        """Destroys the account's key and everything sealed under it. Its audit trail stays."""
        with self._database.writing() as connection:
            owner = self._database.require(connection, account, lock=True)
            connection.execute(delete(accounts).where(accounts.c.id == owner.id))
            self._database.audit(connection, "erased", owner.id)
        if not empty_journal(self._database.engine):
            raise StoreError("erased, but the journal keeps a copy until another program stops reading the database")

    def _code_expiries(self, connection: Connection, account_id: str | None = None) -> dict[str, float]:
        usable = select(codes).where(codes.c.guesses_left > 0, codes.c.expires_at > self._database.now())
        rows = connection.execute(usable.where(codes.c.account_id == account_id) if account_id else usable)
        return {row.account_id: row.expires_at for row in rows}

    def _describe(self, owner: Owner, code_expiries: dict[str, float]) -> Account:
        row, standing = owner.row, standing_of(owner, self._database.now())
        locked_until = row["locked_until"] if standing is Standing.LOCKED else None
        return Account(
            owner.name,
            owner.id,
            standing,
            row["failures"],
            *(
                None if time is None else as_datetime(time)
                for time in (locked_until, row["enrolled_at"], row["verified_at"], code_expiries.get(owner.id))
            ),
        )
