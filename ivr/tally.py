"""What a server has done: counts and timings that name nobody."""

import copy
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Self

from verifier.audio import Seconds

_MOST_TIMINGS = 10_000


@dataclass
class Tally:
    frames: int = 0
    late_frames: int = 0
    peak_calls: int = 0
    undelivered: int = 0  # results that the dialplan did not get
    refusals: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by purpose, result and reason
    verdict_delays: deque[Seconds] = field(default_factory=lambda: deque(maxlen=_MOST_TIMINGS))

    def take(self) -> Self:
        """Returns the figures so far, and starts again from nothing."""
        taken = copy.copy(self)
        vars(self).update(vars(Tally()))
        return taken
