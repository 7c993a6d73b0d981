"""Runs the sessions' jobs on threads."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import PriorityQueue
from typing import Any

from ivr.jobs.runner import JobRunner
from ivr.session.events import JobDone, JobFailed
from ivr.session.jobs import Conclude, Hear, Job, SaveEnrolment, WindUp
from verifier.audio import Seconds

_End = JobDone | JobFailed
_Queue = PriorityQueue[tuple[bool, int, Future[_End], Callable[[], _End]]]


class JobPool(Executor):
    """The steps of a verdict queue behind neither other calls' first digits, nor slow jobs, nor the disk."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._order = itertools.count()
        self._storing = _start_threads("storing", 4)
        self._own: dict[type, _Queue] = {
            Hear: _start_threads("calculating", 1),  # more would only fight over the interpreter
            WindUp: _start_threads("winding up", 1),
            SaveEnrolment: _start_threads("enrolling", 1),
        }

    def start(self, job: Job[Any], asked_at: Seconds | None = None) -> asyncio.Future[_End]:
        """As `submit`, for a session in this process."""
        return asyncio.get_running_loop().run_in_executor(self, self._runner.run, job, asked_at or time.monotonic())

    def submit(self, run: Callable[..., _End], job: Job[Any], asked_at: Seconds) -> Future[_End]:  # type: ignore[override]
        decides = isinstance(job, Hear | Conclude) and job.attempt is not None
        # Screening asks the store, and round trips to a database server would hold up every other call's digits.
        waits = decides and not self._runner.store.database.is_sqlite
        queue = self._storing if waits else self._own.get(type(job), self._storing)
        end: Future[_End] = Future()
        queue.put((not decides, next(self._order), end, partial(run, job, asked_at)))
        return end


def _start_threads(name: str, count: int) -> _Queue:
    queue: _Queue = PriorityQueue()
    for _ in range(count):
        threading.Thread(target=_work, args=[queue], name=name, daemon=True).start()
    return queue


def _work(queue: _Queue) -> None:
    while True:
        *_, end, run = queue.get()
        if end.set_running_or_notify_cancel():
            end.set_result(run())
        del end, run  # or an idle thread would keep a caller's audio
