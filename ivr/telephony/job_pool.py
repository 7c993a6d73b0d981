"""Runs the sessions' jobs on threads."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ivr.attempt import Adapt
from ivr.events import JobDone, JobFailed
from ivr.jobs import Hear, Job, JobRunner, SaveEnrolment

JobEnd = asyncio.Future[JobDone | JobFailed]
StartJob = Callable[[Job[Any]], JobEnd]


def give_way() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(8)


class JobPool:
    """Hearing and slow jobs have threads of their own, so that the steps of a verdict queue behind neither."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._others = ThreadPoolExecutor(4, "job")
        self._own: dict[type, ThreadPoolExecutor] = {
            Hear: ThreadPoolExecutor(1, "hearing"),
            Adapt: ThreadPoolExecutor(1, "adapting"),
            SaveEnrolment: ThreadPoolExecutor(1, "enrolling", give_way),
        }

    def start(self, job: Job[Any]) -> JobEnd:
        threads = self._others if isinstance(job, Hear) and job.may_decide else self._own.get(type(job), self._others)
        return asyncio.get_running_loop().run_in_executor(threads, self._runner.run, job)
