"""Deletes what is past its time. An unused account is announced first, and waits for an operator if there is doubt.

Deleting is in batches, small enough not to hold up calls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, Table, delete, exists, func, insert, select, update

from ivr.settings import CALL_DAYS, DAY
from ivr.store.access import FAILURES_KEPT, LONGEST_IDLE
from ivr.store.attempts import Attempts
from ivr.store.challenges import Challenges
from ivr.store.database import Database
from ivr.store.errors import Conflict
from ivr.store.guesses import PERIOD, PERIODS
from ivr.store.maintenance.revocations import Revocations
from ivr.store.maintenance.running_clock import LEAST_JUMP, ClockReading, RunningClock
from ivr.store.schema import accounts, call_audio, calls, codes, guesses, login_failures, logins, running_clock
from ivr.store.schema import expiry_notices as notices
from ivr.store.schema import held_enrolments as held
from verifier.audio import Seconds

NOTICE: Seconds = 30 * DAY  # ahead of the date, or half the period if that is less
LEAST_WAIT: Seconds = 14 * DAY  # of running time, from the notice to the erasure
_USUAL_COUNT = 10  # of notices; an expiry of unusual size has more, and more than the usual share of accounts
_USUAL_SHARE = 0.1
_BATCH = 200
_SOUGHT_AT_ONCE = 100_000
_OWN_NOTICE = (notices.c.account_id == accounts.c.id) & (notices.c.used_at == accounts.c.used_at)
IS_EXPIRING = exists().where(_OWN_NOTICE)  # of an account


@dataclass(frozen=True)
class Outlook:
    """What is due to expire, and what holds it back."""

    announced: int  # accounts
    waiting: int  # those of them that `doubts` hold back
    doubts: list[str]
    overdue_accounts: int  # past their date by over a day, and still kept
    overdue_calls: int

    def __str__(self) -> str:
        text = f"accounts announced for expiry: {self.announced}"
        if self.doubts:
            text += f", of which {self.waiting} wait for an operator, because {', and '.join(self.doubts)}"
        if self.overdue_accounts or self.overdue_calls:
            text += f"; kept past their time: {self.overdue_accounts} accounts and {self.overdue_calls} calls"
        return text


@dataclass(frozen=True)
class Purged:
    """What one purge did."""

    calls: int
    held_enrolments: int
    announced: int  # accounts, like the rest
    withdrawn: int
    erased: int

    def __str__(self) -> str:
        return (
            f"purged {self.calls} calls and {self.held_enrolments} held enrolments; of unused accounts, "
            f"announced {self.announced}, withdrew the notice of {self.withdrawn} and erased {self.erased}"
        )


class Expiry:
    def __init__(
        self, database: Database, attempts: Attempts, challenges: Challenges, revocations: Revocations
    ) -> None:
        self._database = database
        self._attempts = attempts
        self._challenges = challenges
        self._revocations = revocations
        self._journal_holds_purged = False
        self.clock = RunningClock(database)

    def outlook(self) -> Outlook:
        with self._database.reading() as connection:
            reading = self.clock.read(connection)
            doubts = self._doubts(connection, reading)
            return Outlook(
                _count_notices(connection),
                _count_notices(connection, ~notices.c.confirmed) if doubts else 0,
                doubts,
                _count(connection, accounts, self._unused(reading.now - DAY)),
                _count(connection, calls, calls.c.ended_at <= reading.now - (CALL_DAYS + 1) * DAY),
            )

    def purge(self, reading: ClockReading | None = None) -> Purged:
        """A server gives its clock's reading. Without one, this counts as the daily command."""
        reading = reading or self.clock.tick_by_command()
        now = reading.now
        self._challenges.expire()
        self._attempts.recover()
        self._delete(guesses.c.period, guesses.c.period <= int(now // PERIOD) - PERIODS)
        self._delete(logins.c.digest, logins.c.seen_at <= now - LONGEST_IDLE)
        self._delete(login_failures.c.source, login_failures.c.failed_at <= now - FAILURES_KEPT)
        trusted = now if reading.is_settled else reading.earliest
        self._delete(codes.c.account_id, codes.c.expires_at <= trusted)
        audio = self._delete(call_audio.c.call_id, call_audio.c.expires_at <= trusted)
        ended = self._delete(calls.c.id, calls.c.ended_at <= trusted - CALL_DAYS * DAY)
        if reading.is_settled:  # so these are from a fast clock, which was corrected that long ago
            ended += self._delete(calls.c.id, calls.c.ended_at > now + LEAST_JUMP)
        dropped = self._delete(held.c.account_id, held.c.held_at <= trusted - CALL_DAYS * DAY, "held-enrolment-expired")
        announced, withdrawn = self._give_notice(reading)
        erased = self._erase(reading)
        if audio or ended or dropped or erased or self._journal_holds_purged:
            self._journal_holds_purged = not self._database.empty_journal()
        self._revocations.record()
        return Purged(ended, dropped, announced, withdrawn, erased)

    def keep(self, account: str) -> None:
        """Starts the account's period afresh, as a verified call does."""
        with self._database.writing() as connection:
            self._cancel(connection, [self._database.require(connection, account, lock=True).id])

    def cancel(self) -> int:
        """Keeps every account that is announced. Returns their number."""
        return self._in_batches(select(accounts.c.id).where(IS_EXPIRING), self._cancel)

    def confirm(self, count: int, at_once: bool = False) -> None:
        """Vouches for the clock, the period and the `count` notices. `at_once` ends their wait; dates stand."""
        with self._database.writing_alone() as connection:
            if (announced := _count_notices(connection)) != count:
                raise Conflict(f"{announced} accounts are announced, not {count}; see `dopline store expiry`")
            days = self._database.rules.unused_days
            connection.execute(update(notices).values(confirmed=True, **({"wait_until": 0} if at_once else {})))
            connection.execute(update(running_clock).values(jump=0, ticked_at=self._database.now(), unused_days=days))
            self._database.audit(connection, "expiry-confirmed", None, detail=f"{count} accounts, {days} days")

    def _doubts(self, connection: Connection, reading: ClockReading) -> list[str]:
        days = self._database.rules.unused_days
        jump = round(reading.jump / DAY)
        doubts = {
            f"the clock has jumped {jump} days ahead, or nothing has run for that long": jump > 0,
            f"unused_days is {days}, but accounts have been kept for longer": days < reading.unused_days,
            "an unusual number of accounts expire together": _is_unusual(connection),
        }
        return [doubt for doubt, is_there in doubts.items() if is_there]

    def _unused(self, at: float) -> ColumnElement[bool]:
        """Accounts whose period is over by then, and which nobody is enrolling."""
        unused = accounts.c.used_at <= at - self._database.rules.unused_days * DAY
        for enrolling in (codes, held):
            unused &= ~exists().where(enrolling.c.account_id == accounts.c.id)
        return unused

    def _give_notice(self, reading: ClockReading) -> tuple[int, int]:
        """Returns how many accounts were announced, and how many notices withdrawn."""
        due = self._unused(reading.now + min(NOTICE, self._database.rules.unused_days * DAY / 2))

        def announce(connection: Connection, ids: Sequence[str]) -> None:
            rows = connection.execute(select(accounts.c.id, accounts.c.used_at).where(accounts.c.id.in_(ids)))
            notice = insert(notices).values(wait_until=reading.running + LEAST_WAIT, confirmed=False)
            connection.execute(notice, [{"account_id": row.id, "used_at": row.used_at} for row in rows])
            self._audit(connection, "expiry-announced", ids)

        withdrawn = self._delete(notices.c.account_id, ~exists().where(_OWN_NOTICE, due), "expiry-withdrawn")
        has_notice = exists().where(notices.c.account_id == accounts.c.id)
        return self._in_batches(select(accounts.c.id).where(due, ~has_notice), announce), withdrawn

    def _erase(self, reading: ClockReading) -> int:
        with self._database.reading() as connection:
            is_unusual = _is_unusual(connection)
        beyond_doubt = accounts.c.used_at <= reading.earliest - reading.unused_days * DAY
        allowed = notices.c.confirmed if is_unusual else notices.c.confirmed | beyond_doubt
        has_waited = exists().where(_OWN_NOTICE, notices.c.wait_until <= reading.running, allowed)
        return self._delete(accounts.c.id, self._unused(reading.now) & has_waited, "expired")

    def _cancel(self, connection: Connection, ids: Sequence[str]) -> None:
        now = self._database.now()
        connection.execute(update(accounts).where(accounts.c.id.in_(ids), accounts.c.used_at < now).values(used_at=now))
        connection.execute(delete(notices).where(notices.c.account_id.in_(ids)))
        self._audit(connection, "expiry-cancelled", ids)

    def _delete(self, key: Column[Any], expired: ColumnElement[bool], audit_as: str = "") -> int:
        def drop(connection: Connection, keys: Sequence[Any]) -> None:
            connection.execute(delete(key.table).where(key.in_(keys)))
            self._audit(connection, audit_as, keys if audit_as else ())

        return self._in_batches(select(key).where(expired), drop)

    def _in_batches(self, query: Select[Any], act: Callable[[Connection, Sequence[Any]], None]) -> int:
        """Acts on the keys that `query` selects, which must take them out of its reach. Returns their number."""
        total = 0
        key = query.selected_columns[0]
        while True:
            with self._database.reading() as connection:
                found = connection.scalars(query.limit(_SOUGHT_AT_ONCE)).all()
            for start in range(0, len(found), _BATCH):
                with self._database.writing_alone() as connection:
                    # Locked and chosen again, since a call may have used an account in the meantime.
                    batch = query.where(key.in_(found[start : start + _BATCH])).with_for_update()
                    if keys := connection.scalars(batch).all():
                        act(connection, keys)
                total += len(keys)
            if len(found) < _SOUGHT_AT_ONCE:
                return total

    def _audit(self, connection: Connection, action: str, ids: Sequence[str]) -> None:
        for account_id in ids:
            self._database.audit(connection, action, account_id)


def _count_notices(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return _count(connection, notices, exists().where(_OWN_NOTICE), *conditions)


def _is_unusual(connection: Connection) -> bool:
    unconfirmed = _count_notices(connection, ~notices.c.confirmed)
    return unconfirmed > _USUAL_COUNT and unconfirmed > _USUAL_SHARE * _count(connection, accounts)


def _count(connection: Connection, table: Table, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(select(func.count()).select_from(table).where(*conditions)).scalar_one()
