"""Runs the sessions' jobs on threads, away from the beat."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ivr.attempt import Adapt
from ivr.events import JobDone, JobFailed
from ivr.jobs import Job, JobRunner, SaveEnrolment

_QUICK_THREADS = 4
_SLOW_JOBS = (Adapt, SaveEnrolment)


class JobPool:
    """Slow jobs have a thread of their own, so that no verdict queues behind them."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._quick = ThreadPoolExecutor(_QUICK_THREADS, "job")
        self._slow = ThreadPoolExecutor(1, "slow-job")

    def start(self, job: Job[Any]) -> asyncio.Future[JobDone | JobFailed]:
        threads = self._slow if isinstance(job, _SLOW_JOBS) else self._quick
        return asyncio.get_running_loop().run_in_executor(threads, self._runner.run, job)

    def close(self) -> None:
        self._quick.shutdown(wait=False, cancel_futures=True)
        self._slow.shutdown(wait=False, cancel_futures=True)
