"""Runs the sessions' jobs on threads."""

import asyncio
import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from ivr.attempt import Adapt, Score, Screen
from ivr.events import JobDone, JobFailed
from ivr.jobs import Hear, Job, JobRunner, SaveEnrolment

JobEnd = asyncio.Future[JobDone | JobFailed]
StartJob = Callable[[Job[Any]], JobEnd]
_Waiting = deque[tuple[Future[Any], Callable[[], Any]]]


def give_way() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(8)


class JobPool:
    """The steps of a verdict queue behind neither other calls' first digits, nor slow jobs, nor the disk."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        calculating, self._storing = _DecidingFirst(), ThreadPoolExecutor(4, "storing")
        self._own: dict[type, Executor] = {
            Hear: calculating,
            Score: calculating,
            # Its ten round trips to a database server would hold up every other call's digits.
            Screen: calculating if runner.store.database.is_sqlite else self._storing,
            Adapt: ThreadPoolExecutor(1, "adapting"),
            SaveEnrolment: ThreadPoolExecutor(1, "enrolling", give_way),
        }

    def start(self, job: Job[Any]) -> JobEnd:
        threads = self._own.get(type(job), self._storing)
        return asyncio.get_running_loop().run_in_executor(threads, self._runner.run, job)


class _DecidingFirst(Executor):
    """One thread, since more would only fight over the interpreter."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "calculating")
        self._deciding: _Waiting = deque()
        self._others: _Waiting = deque()

    def submit(self, run: Callable[[Job[Any]], Any], job: Job[Any]) -> Future[Any]:  # type: ignore[override]
        end: Future[Any] = Future()
        queue = self._others if isinstance(job, Hear) and not job.may_decide else self._deciding
        queue.append((end, partial(run, job)))
        self._thread.submit(self._run_next)
        return end

    def _run_next(self) -> None:
        end, run = (self._deciding or self._others).popleft()
        if end.set_running_or_notify_cancel():
            end.set_result(run())
