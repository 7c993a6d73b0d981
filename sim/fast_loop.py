"""An event loop that shortens its idle waits, so that calls over real sockets take less than real time."""

import asyncio
import selectors
import time
from typing import Any


class _HastySelector(selectors.DefaultSelector):
    def __init__(self, speed: float) -> None:
        super().__init__()
        self.skipped = 0.0
        self.jobs = 0
        self._speed = speed

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not timeout or self.jobs:
            return super().select(timeout)
        ready = super().select(timeout / self._speed)
        if not ready:
            self.skipped += timeout - timeout / self._speed
        return ready


class FastLoop(asyncio.SelectorEventLoop):
    """Work, here or in an executor, takes the time that it really takes, so a busy machine causes no false timeouts."""

    def __init__(self, speed: float) -> None:
        self._hasty = _HastySelector(speed)
        super().__init__(self._hasty)

    def time(self) -> float:
        return time.monotonic() + self._hasty.skipped

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        job = super().run_in_executor(executor, func, *args)
        self._hasty.jobs += 1
        job.add_done_callback(self._job_done)
        return job

    def _job_done(self, job: object) -> None:
        self._hasty.jobs -= 1
