"""Runs the sessions' jobs on threads."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from ivr.jobs.runner import JobRunner
from ivr.session.events import JobDone, JobFailed
from ivr.session.jobs import Hear, Job, SaveEnrolment, WindUp
from ivr.store.attempts import ABANDONED_AFTER
from verifier.audio import Seconds

_RETRY_INTERVAL: Seconds = 1
_Waiting = deque[tuple[Future[Any], Callable[[], Any]]]


class JobPool:
    """The steps of a verdict queue behind neither other calls' first digits, nor slow jobs, nor the disk."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._storing = ThreadPoolExecutor(4, "storing")
        self._own: dict[type, Executor] = {
            Hear: _DecidingFirst(),
            WindUp: ThreadPoolExecutor(1, "winding up"),
            SaveEnrolment: ThreadPoolExecutor(1, "enrolling"),
        }

    def start(self, job: Job[Any], asked_at: Seconds | None = None) -> asyncio.Future[JobDone | JobFailed]:
        """`asked_at` is on `time.monotonic`, and is now unless it is given."""
        asked_at = asked_at or time.monotonic()
        # Screening asks the store, and round trips to a database server would hold up every other call's digits.
        waits = isinstance(job, Hear) and job.attempt and not self._runner.store.database.is_sqlite
        threads = self._storing if waits else self._own.get(type(job), self._storing)
        run = partial(asyncio.get_running_loop().run_in_executor, threads, self._runner.run, job, asked_at)
        if isinstance(job, WindUp) and job.unrecorded:
            return asyncio.create_task(_keep_trying(run, asked_at + ABANDONED_AFTER))
        return run()


async def _keep_trying(run: Callable[[], asyncio.Future[JobDone | JobFailed]], until: Seconds) -> JobDone | JobFailed:
    while isinstance(end := await run(), JobFailed) and time.monotonic() < until:
        await asyncio.sleep(_RETRY_INTERVAL)
    return end


class _DecidingFirst(Executor):
    """One thread, since more would only fight over the interpreter."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "calculating")
        self._deciding: _Waiting = deque()
        self._others: _Waiting = deque()

    def submit(self, run: Callable[..., Any], job: Hear, asked_at: Seconds) -> Future[Any]:  # type: ignore[override]
        end: Future[Any] = Future()
        (self._deciding if job.attempt else self._others).append((end, partial(run, job, asked_at)))
        self._thread.submit(self._run_next)
        return end

    def _run_next(self) -> None:
        end, run = (self._deciding or self._others).popleft()
        if end.set_running_or_notify_cancel():
            end.set_result(run())
