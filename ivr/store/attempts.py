"""The count of failures in a row, which locks an account."""

from enum import StrEnum

from sqlalchemy import update

from ivr.store.database import Database, Owner
from ivr.store.schema import accounts
from ivr.store.voices import Voice


class Standing(StrEnum):
    OPEN = "open"
    LOCKED = "locked"
    NOT_ENROLLED = "not-enrolled"  # or unknown


def standing_of(owner: Owner | None, max_failures: int) -> Standing:
    if owner is None or owner.row["enrolment_id"] is None:
        return Standing.NOT_ENROLLED
    return Standing.LOCKED if owner.row["failures"] >= max_failures else Standing.OPEN


class Attempts:
    def __init__(self, database: Database, max_failures: int) -> None:
        self._database = database
        self._max_failures = max_failures

    def standing(self, account: str) -> Standing:
        with self._database.reading() as connection:
            return standing_of(self._database.find(connection, account), self._max_failures)

    def begin(self, account: str) -> Standing:
        """Counts the attempt as a failure until it succeeds, so hanging up or calling in parallel gains nothing."""
        with self._database.writing() as connection:
            owner = self._database.find(connection, account)
            if owner is None or owner.row["enrolment_id"] is None:
                return Standing.NOT_ENROLLED
            counted = connection.execute(
                update(accounts)
                .where(accounts.c.id == owner.id, accounts.c.failures < self._max_failures)
                .values(failures=accounts.c.failures + 1, attempted_at=self._database.now())
            )
            return Standing.OPEN if counted.rowcount else Standing.LOCKED

    def succeed(self, voice: Voice) -> bool:
        """False if the account was erased or enrolled anew during the attempt: the caller is then not verified."""
        with self._database.writing() as connection:
            owner = self._database.find(connection, voice.account)
            if owner is None:
                return False
            cleared = connection.execute(
                update(accounts)
                .where(accounts.c.id == owner.id, accounts.c.enrolment_id == voice.enrolment_id)
                .values(failures=0, verified_at=self._database.now())
            )
            return bool(cleared.rowcount)

    def unlock(self, account: str) -> None:
        with self._database.writing() as connection:
            owner = self._database.require(connection, account)
            connection.execute(update(accounts).where(accounts.c.id == owner.id).values(failures=0))
            self._database.audit(connection, "unlocked", owner.id)
