"""Every open line, served on one beat."""

import asyncio
import math
from collections import deque

from ivr.tally import Tally
from ivr.telephony.clock import FrameClock
from ivr.telephony.line import Line
from verifier.audio import Seconds

LATE: Seconds = 0.06
_MOST_CLOSING = 500
_LINES_PER_BEAT = 100
_MOST_BEATS_UNREAD = 3


class Switchboard:
    """Each beat sends on every line. Many lines take turns to be read: 60 ms cost little more than 20."""

    def __init__(self, tally: Tally) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._tally = tally
        self._lines: deque[Line] = deque()  # the longest unread first
        self._loop = asyncio.get_running_loop()
        self._clock = FrameClock(self._beat)

    def add(self, line: Line) -> None:
        self._lines.appendleft(line)
        self.idle.clear()
        self._clock.start()

    def _beat(self, deadline: Seconds) -> None:
        talking = [line for line in self._lines if line.is_open]
        for line in talking:
            line.send_frame()
        now = self._loop.time()
        self._tally.frames += len(talking)
        if now - deadline > LATE:
            self._tally.late_frames += len(talking)
        count = len(self._lines)
        for _ in range(min(count, max(_LINES_PER_BEAT, math.ceil(count / _MOST_BEATS_UNREAD)))):
            if not (line := self._lines.popleft()).is_closed:
                line.poll(now)
            if not line.is_closed:
                self._lines.append(line)
        if len(self._lines) - len(talking) > _MOST_CLOSING:  # refused connections that will not go away
            for line in self._lines:
                if not line.is_open:
                    line.close()
        if not self._lines:
            self._clock.stop()
            self.idle.set()
