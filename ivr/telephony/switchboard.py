"""Every open line, served on one beat."""

import asyncio
import logging

from ivr.tally import Tally
from ivr.telephony.clock import FrameClock
from ivr.telephony.line import Line
from verifier.audio import Seconds

LATE: Seconds = 0.06
_MOST_CLOSING = 500

log = logging.getLogger(__name__)


class Switchboard:
    """Each beat sends on every line, and then reads those that are due."""

    def __init__(self, tally: Tally) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self.tally = tally
        self._lines: list[Line] = []
        self._loop = asyncio.get_running_loop()
        self._clock = FrameClock(self._beat)

    def add(self, line: Line) -> None:
        self._lines.append(line)
        self.idle.clear()
        self._clock.start()

    def refuse(self, line: Line, cause: str, why: str) -> None:
        log.warning("refused a call: %s", why, extra={"cause": cause})
        self.tally.refusals[cause] += 1
        line.hand_back()

    def _beat(self, deadline: Seconds) -> None:
        talking = [line for line in self._lines if line.is_open]
        for line in talking:
            line.send_frame()
        now = self._loop.time()
        self.tally.frames += len(talking)
        if now - deadline > LATE:
            self.tally.late_frames += len(talking)
        for line in [line for line in self._lines if line.read_by <= now and not line.is_closed]:
            line.poll(now)
        if closing := len(self._lines) - len(talking):
            self._clear_away(closing)

    def _clear_away(self, closing: int) -> None:
        if closing > _MOST_CLOSING:  # refused connections that will not go away
            for line in self._lines:
                if not line.is_open:
                    line.close()
        self._lines = [line for line in self._lines if not line.is_closed]
        if not self._lines:
            self._clock.stop()
            self.idle.set()
