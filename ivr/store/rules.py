"""When the store locks, slows and forgets."""

from dataclasses import dataclass
from typing import Annotated

from verifier.validation import Settings, within

DAY = 86400
CALL_DAYS = 30  # the consent wording names this
LONGEST_UNUSED_DAYS = 36_500


@dataclass(frozen=True)
class Rules(Settings):
    max_failures: Annotated[int, within(1, 1_000_000_000)] = 5  # in a row, lock an account
    lock_minutes: Annotated[int, within(1, 525_600)] = 15  # the first lock; each further failure doubles it
    # Over all accounts and servers. Past it, calls are slowed and an alert is raised.
    failures_per_hour: Annotated[int, within(10, 1_000_000_000)] = 200
    # Without an enrolment or a verified call for so long, an account is erased.
    unused_days: Annotated[int, within(30, LONGEST_UNUSED_DAYS)] = 1096
    audio_days: Annotated[int, within(0, CALL_DAYS)] = 0  # for which callers' answers are kept
