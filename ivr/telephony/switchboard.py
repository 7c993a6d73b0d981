"""Every open connection, served on one 20 ms beat, and the counts of what was served."""

import asyncio
import copy
import logging
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from ivr.audio import FRAME
from ivr.telephony.audiosocket import AudioSocket
from verifier.audio import Seconds

_MOST_TIMINGS = 10_000

LATE: Seconds = 0.06
_MOST_CLOSING = 500

log = logging.getLogger(__name__)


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


class FrameClock:
    """Calls `beat` with each deadline. Deadlines are absolute, so a late beat is followed by early ones, not by drift.

    The loop reads its sockets between beats even while catching up, so a stall here never looks like a silent caller.
    """

    def __init__(self, beat: Callable[[Seconds], None]) -> None:
        self._beat = beat
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        if self._timer is None:
            self._schedule(self._loop.time())

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _schedule(self, deadline: Seconds) -> None:
        self._timer = self._loop.call_at(deadline, self._fire, deadline)

    def _fire(self, deadline: Seconds) -> None:
        self._schedule(deadline + FRAME)
        self._beat(deadline)


class Switchboard:
    """Each beat sends on every leg, and then reads those that are due."""

    def __init__(self, tally: Tally) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self.tally = tally
        self._legs: list[AudioSocket] = []
        self._loop = asyncio.get_running_loop()
        self._clock = FrameClock(self._beat)

    def add(self, leg: AudioSocket) -> None:
        self._legs.append(leg)
        self.idle.clear()
        self._clock.start()

    def refuse(self, leg: AudioSocket, cause: str, why: str) -> None:
        log.warning("refused a call: %s", why, extra={"cause": cause})
        self.tally.refusals[cause] += 1
        leg.hand_back()

    def _beat(self, deadline: Seconds) -> None:
        began = self._loop.time()
        due = []
        talking = 0
        for leg in self._legs:
            if leg.is_open:
                leg.send(next(leg.playout.frames))
                talking += 1
            if leg.read_by <= began:
                due.append(leg)
        now = self._loop.time()
        self.tally.frames += talking
        if now - deadline > LATE:
            self.tally.late_frames += talking
        for leg in due:
            if not leg.is_closed:
                leg.poll(now)
        if closing := len(self._legs) - talking:
            self._clear_away(closing)

    def _clear_away(self, closing: int) -> None:
        if closing > _MOST_CLOSING:  # refused connections that will not go away
            for leg in self._legs:
                if not leg.is_open:
                    leg.close()
        self._legs = [leg for leg in self._legs if not leg.is_closed]
        if not self._legs:
            self._clock.stop()
            self.idle.set()
