"""Failed guesses at voices, accounts and codes over the last hour: in all, and from each caller id.

Caller ids can be forged, to hide behind many or to frame one. So these counts slow calls, and never refuse them.
"""

import logging
import re

from sqlalchemy import Connection, bindparam, func, select, text

from ivr.store.connection import run
from ivr.store.database import Database
from ivr.store.schema import guesses
from verifier.audio import Seconds

log = logging.getLogger(__name__)

PERIOD, PERIODS = 600, 6
LONGEST_WAIT_FOR_ALL: Seconds = 15
LONGEST_WAIT_FOR_ONE: Seconds = 120
_FIRST_WAIT: Seconds = 5
_SHARE_OF_ONE_CALLER = 1 / 20
_EVERYONE = ""
_WITHHELD = ("anonymous", "blocked", "private", "restricted", "unavailable", "unknown", "withheld")
# Some carriers spell those words on the keypad.
_KEYPAD = str.maketrans("abcdefghijklmnopqrstuvwxyz", "22233344455566677778889999")
_WITHHELD_NUMBERS = {"", *(word.translate(_KEYPAD) for word in _WITHHELD)}
_ADD = text(
    "INSERT INTO guesses VALUES (:source, :period, :failures) "
    "ON CONFLICT (source, period) DO UPDATE SET failures = guesses.failures + excluded.failures"
)
_TOTAL = select(func.coalesce(func.sum(guesses.c.failures), 0).label("failures")).where(
    guesses.c.source == bindparam("source"), guesses.c.period > bindparam("after")
)


def is_withheld(caller_id: str) -> bool:
    """Whether many callers share it: a word or noughts in place of a number, or an address such as anonymous@host."""
    user, at, _ = caller_id.lower().partition("@")
    return re.sub(r"\D", "", user.translate(_KEYPAD) if at else user).lstrip("0") in _WITHHELD_NUMBERS


class Guesses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def wait(self, caller_id: str = "") -> Seconds:
        """How long a new call is held before it may guess. It depends on no account, so it gives none away."""
        limit = self._database.rules.failures_per_hour
        with self._database.reading() as connection:
            overall = self._total(connection, _EVERYONE) / limit
            own = 0 if is_withheld(caller_id) else self._total(connection, self._source(caller_id))
        excess = own - max(5, int(limit * _SHARE_OF_ONE_CALLER))
        return max(
            min(_FIRST_WAIT * overall, LONGEST_WAIT_FOR_ALL) if overall >= 1 else 0.0,
            min(_FIRST_WAIT * (1 + excess), LONGEST_WAIT_FOR_ONE) if excess >= 0 else 0.0,
        )

    def add(self, connection: Connection, caller_id: str, failures: int) -> None:
        for source in [_EVERYONE] if is_withheld(caller_id) else [_EVERYONE, self._source(caller_id)]:
            run(connection, _ADD, source=source, period=self._period(), failures=failures)
        total = self._total(connection, _EVERYONE)
        limit = self._database.rules.failures_per_hour
        if total // limit > (total - failures) // limit:
            log.warning("%d failed guesses in the last hour; past %d, every call is slowed", total, limit)
            self._database.audit(connection, "alert", None, detail=f"{total} failed guesses in an hour")

    def _total(self, connection: Connection, source: str) -> int:
        return int(run(connection, _TOTAL, source=source, after=self._period() - PERIODS)[0]["failures"])

    def _source(self, caller_id: str) -> str:
        return self._database.digest("caller id", caller_id)

    def _period(self) -> int:
        return int(self._database.now() // PERIOD)
