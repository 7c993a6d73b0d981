"""Time as a store can trust it: that for which a server really ran, and how far the wall clock has jumped from it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, func, select, update

from ivr.results import Reason
from ivr.settings import CALL_DAYS, DAY, LONGEST_UNUSED_DAYS
from ivr.store.database import Database
from ivr.store.schema import accounts, audit, held_enrolments, running_clock
from verifier.audio import Seconds

LEAST_JUMP: Seconds = 7 * DAY  # a shorter gap is taken for what it seems: a server that was off
_LONGEST_TICK: Seconds = 3600  # a paused virtual machine may find that even its monotonic clock has leapt
_LONGEST_BETWEEN_COMMANDS: Seconds = 25 * 3600
_IS_MATCH = audit.c.detail.endswith(Reason.VOICE_MATCHED.value)
_DATES = (  # each with its account, and the audit entries that set it
    (accounts.c.used_at, accounts.c.id, audit.c.action.in_(["enrolment-saved", "expiry-cancelled"]) | _IS_MATCH),
    (held_enrolments.c.held_at, held_enrolments.c.account_id, audit.c.action == "enrolment-held"),
)


@dataclass(frozen=True)
class ClockReading:
    now: float  # by the wall clock
    running: Seconds  # all the time for which a server has run
    jump: Seconds  # how far the wall clock is ahead of where running time would have brought it
    jumped: Seconds  # the running time at its last jump
    unused_days: int  # the period that accounts have been kept for, which the configuration may have shortened

    @property
    def is_settled(self) -> bool:
        """Whether all calls from before the last jump are past their time, whichever clock was right."""
        return self.running - self.jumped >= CALL_DAYS * DAY

    @property
    def earliest(self) -> float:
        """The time by the wall clock, or without its jump if that is earlier."""
        return self.now - max(self.jump, 0)


class RunningClock:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.monotonic: Callable[[], float] = time.monotonic
        self._last_tick: tuple[Seconds, float] | None = None  # the running time, and the monotonic time

    def read(self, connection: Connection) -> ClockReading:
        return self._reading(connection, lambda running, _: running)

    def tick(self) -> ClockReading:
        """For a server. Each counts on from the total that it last saw, so several count no faster than one."""
        at = self.monotonic()

        def count(running: Seconds, _: Seconds) -> Seconds:
            if self._last_tick is None or running < self._last_tick[0]:  # the store was restored
                return running
            return max(running, self._last_tick[0] + min(at - self._last_tick[1], _LONGEST_TICK))

        reading = self._advance(count)
        self._last_tick = reading.running, at
        return reading

    def tick_by_command(self) -> ClockReading:
        """For a daily command in place of a server. Whatever the wall clock says, it counts for about a day at most."""
        return self._advance(lambda running, gap: running + min(max(gap, 0), _LONGEST_BETWEEN_COMMANDS))

    def _advance(self, count: Callable[[Seconds, Seconds], Seconds]) -> ClockReading:
        with self._database.writing_alone() as connection:
            reading = self._reading(connection, count)
            newest = connection.scalar(select(func.max(audit.c.id))) or 0
            self._correct_dates(connection, reading)
            kept = {name: value for name, value in vars(reading).items() if name != "now"}
            connection.execute(update(running_clock).values(ticked_at=reading.now, audit_id=newest, **kept))
        return reading

    def _reading(self, connection: Connection, count: Callable[[Seconds, Seconds], Seconds]) -> ClockReading:
        """`count` gives the new running time, from the old and the wall clock's gap since the last tick."""
        row = connection.execute(select(running_clock)).one()
        now = self._database.now()
        ticked_at = _ticked_at(connection, row, now)
        running = count(row.running, now - ticked_at)
        jump = row.jump
        jumped = row.jumped
        if abs(step := now - ticked_at - (running - row.running)) > LEAST_JUMP:
            jump += step
            jumped = running
        days = self._period_kept(connection, row.unused_days, min(ticked_at, now) - max(row.jump, 0))
        # A jump is believed once servers have run for as long again, or for so long that it no longer matters.
        if running - jumped >= max(CALL_DAYS * DAY, min(jump, days * DAY)) or abs(jump) <= LEAST_JUMP:
            jump = 0
        return ClockReading(now, running, jump, jumped, days)

    def _period_kept(self, connection: Connection, recorded: int | None, now: float) -> int:
        """A longer period counts once an account owes its life to it. A shorter one needs an operator's word."""
        configured = self._database.rules.unused_days
        oldest = connection.scalar(select(func.min(accounts.c.used_at)))
        if oldest is None:
            return configured
        idle_days = (now - oldest) / DAY
        if recorded is None:  # as in a store of an earlier format, which may have had any period
            return LONGEST_UNUSED_DAYS if idle_days > configured + 1 else configured
        return max(recorded, configured) if idle_days > recorded else recorded

    def _correct_dates(self, connection: Connection, reading: ClockReading) -> None:
        """What was enrolled or used under a slow clock must not look old, nor under a fast one be kept for ever."""
        row = connection.execute(select(running_clock)).one()
        last_tick = _ticked_at(connection, row, reading.now) - row.jump
        backdated = select(audit.c.account_id).where(audit.c.id > row.audit_id, audit.c.at < last_tick - LEAST_JUMP)
        for date, account_id, cause in _DATES:
            redate = update(date.table).where(account_id.in_(backdated.where(cause)), date < last_tick)
            connection.execute(redate.values({date: reading.now - reading.jump}))
            if reading.is_settled:
                connection.execute(
                    update(date.table).where(date > reading.now + LEAST_JUMP).values({date: reading.now})
                )


def _ticked_at(connection: Connection, row: Row[Any], now: float) -> float:
    """A clock that has never ticked starts at the audit trail's first entry."""
    return row.ticked_at or connection.scalar(select(audit.c.at).order_by(audit.c.id).limit(1)) or now
