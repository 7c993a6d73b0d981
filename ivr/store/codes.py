"""One-time codes, which let a caller enrol one account."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection, case, delete, insert, update

from ivr.store.database import Database, as_datetime
from ivr.store.keys import Owner
from ivr.store.schema import codes
from verifier.errors import InputError

CODE_DIGITS = 8
GUESSES = 5
DEFAULT_LIFETIME = timedelta(hours=24)
LONGEST_LIFETIME = timedelta(days=30)


class CodeSpent(InputError):
    """Another call used the code first, or an operator replaced it."""


@dataclass(frozen=True)
class Code:
    digits: str = field(repr=False)
    expires_at: datetime


class Codes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, account: str, lifetime: timedelta = DEFAULT_LIFETIME) -> Code:
        """Creates the account if it is new, and replaces any earlier code."""
        if not timedelta(0) < lifetime <= LONGEST_LIFETIME:
            raise InputError(f"a code must last more than no time, and at most {LONGEST_LIFETIME.days} days")
        digits = f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"
        expires_at = self._database.now() + lifetime.total_seconds()
        with self._database.writing() as connection:
            owner = self._database.find_or_create(connection, account)
            digest = self._database.digest("code", owner.id, digits)
            connection.execute(delete(codes).where(codes.c.account_id == owner.id))
            connection.execute(
                insert(codes).values(account_id=owner.id, digest=digest, expires_at=expires_at, guesses_left=GUESSES)
            )
            self._database.audit(connection, "code-issued", owner.id)
        return Code(digits, as_datetime(expires_at))

    def check(self, account: str, code: str) -> bool:
        """A wrong code uses up a guess. A right one is spent only with an enrolment, so it survives a dropped call."""
        with self._database.writing() as connection:
            owner = self._database.find(connection, account)
            if owner is None:
                return False
            is_right = codes.c.digest == self._database.digest("code", owner.id, code)
            right = connection.scalar(
                update(codes)
                .where(codes.c.account_id == owner.id, codes.c.guesses_left > 0)
                .where(codes.c.expires_at > self._database.now())
                .values(guesses_left=codes.c.guesses_left - case((is_right, 0), else_=1))
                .returning(is_right)
            )
            self._database.audit(connection, "code-accepted" if right else "code-refused", owner.id)
            return bool(right)


def spend_code(database: Database, connection: Connection, owner: Owner, code: str | None) -> None:
    """Without `code`, any that the account has is withdrawn."""
    spent = connection.scalar(delete(codes).where(codes.c.account_id == owner.id).returning(codes.c.digest))
    if code is not None and spent != database.digest("code", owner.id, code):
        raise CodeSpent("the enrolment code has been used or replaced")
