"""One 20 ms beat for all calls."""

import asyncio
from collections.abc import Callable

from ivr.playout import FRAME
from verifier.audio import Seconds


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
