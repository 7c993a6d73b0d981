"""The count of failures in a row, which locks an account."""

from enum import StrEnum

from sqlalchemy import bindparam, update

from ivr.store.database import Database
from ivr.store.owner import Owner
from ivr.store.rules import DAY
from ivr.store.schema import accounts
from ivr.store.voices import Voice

_LONGEST_LOCK = 3650 * DAY
_UPDATE = update(accounts).where(accounts.c.id == bindparam("of"))
_SUCCEED = update(accounts).where(
    accounts.c.name_digest == bindparam("digest"), accounts.c.enrolment_id == bindparam("enrolment")
)
_CLEARED = {"failures": 0, "locked_until": None}


class Standing(StrEnum):
    OPEN = "open"
    LOCKED = "locked"
    NOT_ENROLLED = "not-enrolled"  # or unknown


def standing_of(owner: Owner | None, now: float) -> Standing:
    if owner is None or owner.row["enrolment_id"] is None:
        return Standing.NOT_ENROLLED
    return Standing.LOCKED if (owner.row["locked_until"] or 0) > now else Standing.OPEN


class Attempts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def standing(self, account: str) -> Standing:
        with self._database.reading() as connection:
            return standing_of(self._database.find(connection, account), self._database.now())

    def begin(self, account: str) -> Standing:
        """Counts the attempt as a failure until it succeeds, so hanging up or calling in parallel gains nothing.

        Attempts during a lock are not counted: they cannot succeed, and would let anyone lengthen it.
        """
        rules = self._database.rules
        with self._database.writing() as connection:
            owner, now = self._database.find(connection, account, lock=True), self._database.now()
            standing = standing_of(owner, now)
            if owner and standing is Standing.OPEN:
                failures = owner.row["failures"] + 1
                doublings = failures - rules.max_failures
                until = now + min(60 * rules.lock_minutes << doublings, _LONGEST_LOCK) if doublings >= 0 else None
                connection.execute(_UPDATE, {"of": owner.id, "failures": failures, "locked_until": until})
            return standing

    def succeed(self, voice: Voice, in_shadow: bool = False) -> bool:
        """False if the account was erased or enrolled anew during the attempt: the caller is then not verified.

        This does not wait for the disk. The call's record does, for both, and nobody is verified without one.
        """
        now = self._database.now()
        own = {"digest": self._database.digest("name", voice.account), "enrolment": voice.enrolment_id}
        times = {} if in_shadow else {"verified_at": now, "used_at": now}
        with self._database.writing(synced=False) as connection:
            return bool(connection.execute(_SUCCEED, {**own, **times, **_CLEARED}).rowcount)

    def unlock(self, account: str) -> None:
        with self._database.writing() as connection:
            owner = self._database.require(connection, account)
            connection.execute(_UPDATE, {"of": owner.id, **_CLEARED})
            self._database.audit(connection, "unlocked", owner.id)
