"""An event loop with a clock of its own, for calls whose two ends are both in this process."""

import asyncio
import selectors
from typing import Any

from verifier.audio import Seconds


class _TimekeepingSelector(selectors.DefaultSelector):
    def __init__(self, speed: float) -> None:
        super().__init__()
        self.now: Seconds = 0
        self.jobs: set[asyncio.Future[Any]] = set()
        self._speed = speed

    def select(self, timeout: Seconds | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not timeout:
            return super().select(timeout)
        if self.jobs:
            return super().select()  # the end of a job wakes the loop
        ready = super().select(timeout / self._speed)
        if not ready:
            self.now += timeout
        return ready


class FastLoop(asyncio.SelectorEventLoop):
    """Its clock stands still during all work, here or in an executor, and runs `speed` times fast when there is none.

    So a call goes the same way however slow or busy the machine is.
    """

    def __init__(self, speed: float) -> None:
        self._timekeeper = _TimekeepingSelector(speed)
        super().__init__(self._timekeeper)

    def time(self) -> Seconds:
        return self._timekeeper.now

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        job = super().run_in_executor(executor, func, *args)
        self._timekeeper.jobs.add(job)
        job.add_done_callback(self._timekeeper.jobs.remove)
        return job
