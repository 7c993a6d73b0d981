"""The count of failures in a row, which locks an account, and the attempts that are under way.

An attempt counts as a failure from its start, so hanging up or calling in parallel gains nothing. One that is
withdrawn is taken off the count again, and the next attempt under that name is asked its digits, so that withdrawing
never brings a new prompt. Attempts during a lock are free, so their digits pass only to one another. A name that has no
voice must not stand out by that, so its failed attempts are kept, to tell when it would be locked.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, insert, select, update

from ivr.results import Reason, Result, Standing
from ivr.settings import CALL_DAYS, DAY
from ivr.store.connection import run
from ivr.store.database import Database
from ivr.store.errors import Conflict
from ivr.store.keys import Owner
from ivr.store.schema import accounts, attempts
from verifier.audio import Seconds

ABANDONED_AFTER: Seconds = 1800  # far longer than any call or challenge, so an older attempt was left by a fault
_LONGEST_LOCK = 3650 * DAY
_CLOCK_SKEW: Seconds = 300  # between servers
_UPDATE = update(accounts).where(accounts.c.id == bindparam("of"))
_CLEARED = {"failures": 0, "locked_at": None, "locked_until": None}
_OPEN = insert(attempts)
_THIS = attempts.c.call_id == bindparam("call")
_CLOSE = delete(attempts).where(_THIS).returning(attempts.c.is_counted, attempts.c.worker)
_KEEP_AS_FAILED = (
    update(attempts)
    .where(_THIS, attempts.c.is_counted)
    .values(worker=None, sealed_digits=b"")
    .returning(attempts.c.call_id)
)
_UNDER_WAY = attempts.c.worker.is_not(None)
_FAILED = attempts.c.sealed_digits == b""
_OF_NAME = (attempts.c.name_digest == bindparam("digest")) & (attempts.c.is_counted == bindparam("counted"))
_OLDEST_WITHDRAWN = (
    select(attempts.c.call_id, attempts.c.sealed_digits)
    .where(_OF_NAME, ~_UNDER_WAY, ~_FAILED)
    .order_by(attempts.c.begun_at)
    .limit(1)
)
_FAILURES = select(func.count().label("failures"), func.max(attempts.c.begun_at).label("last")).where(
    _OF_NAME, _UNDER_WAY | _FAILED
)
_CLOSE_ALL = delete(attempts).where(attempts.c.name_digest == bindparam("digest"))


class VoiceGone(Conflict):
    """The account was erased or enrolled anew during the attempt."""


class Count(Enum):
    """How an attempt counts towards the lock."""

    PASSED = auto()
    FAILED = auto()
    WITHDRAWN = auto()  # by a caller who asked for a person, or by a fault of ours


@dataclass(frozen=True)
class AttemptEnd:
    count: Count
    enrolment_id: str | None = field(default=None, repr=False)  # of the voice that was passed
    in_shadow: bool = False


def standing_of(owner: Owner | None, now: float) -> Standing:
    """A lock that was set in the future was set by a wrong clock, and has lapsed. The next failure sets it again."""
    if owner is None or owner.row["enrolment_id"] is None:
        return Standing.NOT_ENROLLED
    since, until = owner.row["locked_at"] or 0, owner.row["locked_until"] or 0
    return Standing.LOCKED if since - _CLOCK_SKEW <= now < until else Standing.OPEN


def is_locked(now: float) -> ColumnElement[bool]:
    """As `standing_of`, in SQL."""
    since, until = accounts.c.locked_at, accounts.c.locked_until
    return until.is_not(None) & (until > now) & (since.is_(None) | (since <= now + _CLOCK_SKEW))


def clear_failures(connection: Connection, owner: Owner, **changes: Any) -> None:
    run(connection, _UPDATE, of=owner.id, **_CLEARED, **changes)
    run(connection, _CLOSE_ALL, digest=owner.row["name_digest"])


class Attempts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def standing(self, account: str) -> Standing:
        with self._database.reading() as connection:
            return standing_of(self._database.find(connection, account), self._database.now())

    def begin(self, account: str, call_id: str, digits: str = "", worker: str = "") -> tuple[Standing, str]:
        """The account's standing, and the digits to ask for: `digits`, or those of an attempt that was withdrawn.

        Attempts during a lock are not counted: they cannot succeed, and would let anyone lengthen it. `worker` names
        the process that carries the call, for `recover`.
        """
        database = self._database
        # Only a power cut could lose this, and an attempt that ends in a fault does not count.
        with database.writing(synced=False) as connection:
            owner = database.find(connection, account, lock=True)
            now = database.now()
            digest = owner.row["name_digest"] if owner else database.name_digest(connection, account)
            standing = standing_of(owner, now)
            is_counted = standing is Standing.OPEN
            if standing is Standing.NOT_ENROLLED:
                is_counted = self._would_be_open(connection, digest, now)
            elif owner and is_counted:
                run(connection, _UPDATE, of=owner.id, **self._after_failures(owner.row["failures"] + 1, now))
            if digits and (withdrawn := run(connection, _OLDEST_WITHDRAWN, digest=digest, counted=is_counted)):
                run(connection, _CLOSE, call=withdrawn[0]["call_id"])
                digits = database.lookup_key.open(withdrawn[0]["sealed_digits"], "prompt", digest).decode() or digits
            row = {
                "call_id": call_id,
                "name_digest": digest,
                "account_id": owner.id if owner else None,
                "is_counted": is_counted,
                "begun_at": now,
                "worker": worker,
                "sealed_digits": database.lookup_key.seal(digits.encode(), "prompt", digest),
            }
            run(connection, _OPEN, **row)
        return standing, digits

    def end(self, connection: Connection, owner: Owner | None, call_id: str, end: AttemptEnd) -> None:
        """Within the transaction that records the call, in which `owner` is locked."""
        now = self._database.now()
        if end.count is Count.WITHDRAWN:
            self._withdraw(connection, attempts.c.call_id == call_id)
        elif end.count is Count.FAILED:
            self._fail(connection, owner, call_id, now)
        elif owner is None or owner.row["enrolment_id"] != end.enrolment_id:
            raise VoiceGone
        else:
            verified_at = owner.row["verified_at"] if end.in_shadow else now
            clear_failures(connection, owner, verified_at=verified_at, used_at=max(now, owner.row["used_at"]))

    def recover(self, worker: str | None = None) -> int:
        """Withdraws the attempts that a dead worker left, or else those that are too old to be under way."""
        database = self._database
        now = self._database.now()
        left = attempts.c.begun_at < now - ABANDONED_AFTER if worker is None else attempts.c.worker == worker
        unknown = attempts.c.account_id.is_(None) & (attempts.c.begun_at < now - CALL_DAYS * DAY)
        with database.writing() as connection:
            withdrawn = self._withdraw(connection, left)
            for row in withdrawn:
                database.audit(connection, "verify", row.account_id, row.call_id, f"{Result.ERROR} {Reason.FAULT}")
            connection.execute(delete(attempts).where(unknown))
        return len(withdrawn)

    def unlock(self, account: str) -> None:
        with self._database.writing() as connection:
            owner = self._database.require(connection, account, lock=True)
            clear_failures(connection, owner)
            self._database.audit(connection, "unlocked", owner.id)

    def _fail(self, connection: Connection, owner: Owner | None, call_id: str, now: float) -> None:
        if standing_of(owner, now) is Standing.NOT_ENROLLED and run(connection, _KEEP_AS_FAILED, call=call_id):
            return
        closed = run(connection, _CLOSE, call=call_id)
        if not (owner and closed and closed[0]["is_counted"]):
            return
        if closed[0]["worker"] is None:  # `recover` took it for abandoned, as under another server's fast clock
            count = self._after_failures(owner.row["failures"] + 1, now)
            run(connection, _UPDATE, of=owner.id, **count)
            owner = Owner({**owner.row, **count}, owner.key)
        if standing_of(owner, now) is Standing.LOCKED:
            self._database.audit(connection, "locked", owner.id, call_id, f"{owner.row['failures']} failures")

    def _would_be_open(self, connection: Connection, digest: str, now: float) -> bool:
        [row] = run(connection, _FAILURES, digest=digest, counted=True)
        return bool(now >= (self._after_failures(row["failures"], row["last"])["locked_until"] or 0))

    def _after_failures(self, failures: int, now: float) -> dict[str, Any]:
        rules = self._database.rules
        if (doublings := failures - rules.max_failures) < 0:
            return {**_CLEARED, "failures": failures}
        length = min(60 * rules.lock_minutes << doublings, _LONGEST_LOCK)
        return {"failures": failures, "locked_at": now, "locked_until": now + length}

    def _withdraw(self, connection: Connection, which: ColumnElement[bool]) -> list[Row[Any]]:
        """Each was let in while its account was open, so the account is open again without it."""
        rows = list(
            connection.execute(update(attempts).where(which, _UNDER_WAY).values(worker=None).returning(attempts))
        )
        for row in rows:
            if row.is_counted:
                refund = _UPDATE.values({**_CLEARED, "failures": accounts.c.failures - 1})
                connection.execute(refund.where(accounts.c.failures > 0), {"of": row.account_id})
        return rows
