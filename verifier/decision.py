"""The operator's setting, and what a score means under it."""

from dataclasses import dataclass
from enum import StrEnum

from verifier.errors import InputError

FEWEST_DIGITS, MOST_DIGITS = 4, 24
LOWEST_FALSE_ACCEPT_RATE = 1e-5


class Decision(StrEnum):
    ACCEPT = "accept"
    UNSURE = "unsure"  # ask for more
    REJECT = "reject"


@dataclass(frozen=True)
class OperatingPoint:
    false_accept_rate: float = 0.001  # per call, with every "ask for more" included
    min_digits: int = 6
    max_digits: int = 12

    def __post_init__(self) -> None:
        if not LOWEST_FALSE_ACCEPT_RATE <= self.false_accept_rate <= 0.1:
            raise InputError(f"false_accept_rate must be from 0.00001 to 0.1, not {self.false_accept_rate}")
        if not FEWEST_DIGITS <= self.min_digits <= self.max_digits <= MOST_DIGITS:
            limits = f"{FEWEST_DIGITS} <= min_digits <= max_digits <= {MOST_DIGITS}"
            raise InputError(f"need {limits}, not {self.min_digits} and {self.max_digits}")
