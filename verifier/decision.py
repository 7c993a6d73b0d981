"""The operator's setting, and what a score means under it."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Self

from verifier.errors import InputError
from verifier.validation import Settings, within

FEWEST_DIGITS, MOST_DIGITS = 4, 24
LOWEST_FALSE_ACCEPT_RATE = 1e-5
# Odds of 1 to 150 that this is the holder: more digits would only give an impostor more tries.
HOPELESS = -5.0
# Adaptation needs a score that an impostor reaches this much less often than the threshold for an accept.
_CONFIDENCE = 0.1


class Decision(StrEnum):
    ACCEPT = "accept"
    UNSURE = "unsure"  # ask for more
    REJECT = "reject"


@dataclass(frozen=True)
class OperatingPoint(Settings):
    # Per call, with every "ask for more" included.
    false_accept_rate: Annotated[float, within(LOWEST_FALSE_ACCEPT_RATE, 0.1)] = 0.001
    min_digits: int = 6
    max_digits: int = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        if not FEWEST_DIGITS <= self.min_digits <= self.max_digits <= MOST_DIGITS:
            limits = f"{FEWEST_DIGITS} <= min_digits <= max_digits <= {MOST_DIGITS}"
            raise InputError(f"need {limits}, not {self.min_digits} and {self.max_digits}")

    def decide(self, score: float, digits: int, threshold: float) -> Decision:
        if not math.isfinite(score):
            return Decision.REJECT
        if digits < self.min_digits:
            return Decision.UNSURE
        if score >= threshold:
            return Decision.ACCEPT
        return Decision.REJECT if digits >= self.max_digits or score < HOPELESS else Decision.UNSURE

    def for_learning(self) -> Self:
        """What an attempt must pass before a voiceprint adapts to it. A lenient policy does not make that easier."""
        rate = min(self.false_accept_rate, OperatingPoint.false_accept_rate) * _CONFIDENCE
        return replace(self, false_accept_rate=max(rate, LOWEST_FALSE_ACCEPT_RATE))
