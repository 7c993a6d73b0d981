"""When the store locks, slows and forgets."""

from dataclasses import dataclass

from verifier.errors import InputError

DAY = 86400
CALL_DAYS = 30  # the consent wording names this
_RANGES = {
    "max_failures": (1, 1_000_000_000),
    "lock_minutes": (1, 525_600),
    "failures_per_hour": (10, 1_000_000_000),
    "unused_days": (30, 36_500),
    "audio_days": (0, CALL_DAYS),
}


@dataclass(frozen=True)
class Rules:
    max_failures: int = 5  # in a row, lock an account
    lock_minutes: int = 15  # the first lock; each further failure doubles it
    failures_per_hour: int = 200  # over all accounts and servers; past it, calls are slowed and an alert is raised
    unused_days: int = 1096  # without an enrolment or a verified call, erase an account
    audio_days: int = 0  # for which callers' answers are kept

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")
