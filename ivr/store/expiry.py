"""Deletes whatever is past its time, in batches small enough not to hold up calls."""

from typing import Any

from sqlalchemy import Column, ColumnElement, delete, exists, select

from ivr.store.database import Database
from ivr.store.guesses import PERIOD, PERIODS
from ivr.store.logins import FAILURES_KEPT, LONGEST_IDLE
from ivr.store.rules import CALL_DAYS, DAY
from ivr.store.schema import (
    accounts,
    call_audio,
    calls,
    challenges,
    codes,
    guesses,
    held_enrolments,
    login_failures,
    logins,
)

_BATCH = 200


class Expiry:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._journal_holds_purged = False

    def purge(self) -> int:
        """Returns the number of calls deleted."""
        now, held = self._database.now(), held_enrolments
        self._delete(codes.c.account_id, codes.c.expires_at <= now)
        self._delete(guesses.c.period, guesses.c.period <= int(now // PERIOD) - PERIODS)
        self._delete(challenges.c.digest, challenges.c.expires_at <= now)
        self._delete(logins.c.digest, logins.c.seen_at <= now - LONGEST_IDLE)
        self._delete(login_failures.c.source, login_failures.c.failed_at <= now - FAILURES_KEPT)
        unused = accounts.c.used_at <= now - self._database.rules.unused_days * DAY
        for enrolling in (codes, held):
            unused &= ~exists().where(enrolling.c.account_id == accounts.c.id)
        deleted = [
            self._delete(calls.c.id, calls.c.ended_at <= now - CALL_DAYS * DAY),
            self._delete(call_audio.c.call_id, call_audio.c.expires_at <= now),
            self._delete(held.c.account_id, held.c.held_at <= now - CALL_DAYS * DAY, "held-enrolment-expired"),
            self._delete(accounts.c.id, unused, "expired"),
        ]
        if any(deleted) or self._journal_holds_purged:
            self._journal_holds_purged = not self._database.empty_journal()
        return deleted[0]

    def _delete(self, key: Column[Any], expired: ColumnElement[bool], audit_as: str = "") -> int:
        batch = select(key).where(expired).limit(_BATCH).correlate(None)
        total = 0
        while True:
            with self._database.writing() as connection:
                keys = connection.scalars(delete(key.table).where(key.in_(batch), expired).returning(key)).all()
                for account_id in keys if audit_as else ():
                    self._database.audit(connection, audit_as, account_id)
            total += len(keys)
            if len(keys) < _BATCH:
                return total
