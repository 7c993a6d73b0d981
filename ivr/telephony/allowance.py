"""How much a caller may send."""

from ivr.playout import FRAME, FRAME_BYTES
from verifier.audio import Seconds

_BYTES_PER_SECOND = 2 * FRAME_BYTES / FRAME  # twice real time
_HEAD_START: Seconds = 5
_LEAST_COST = 40  # bytes, so that a flood of empty messages counts too


class Allowance:
    def __init__(self, now: Seconds) -> None:
        self._spent_until = now - _HEAD_START

    def covers(self, size: int, messages: int, now: Seconds) -> bool:
        """Charges for what has just arrived."""
        self._spent_until += max(size, _LEAST_COST * messages) / _BYTES_PER_SECOND
        return self._spent_until <= now
