"""Runs a worker's jobs in a second process. Scoring then never holds up a frame, and a crash in it drops no line."""

import asyncio
import gc
import itertools
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

from threadpoolctl import threadpool_limits

from ivr.config import Config
from ivr.events import JobDone, JobFailed
from ivr.jobs import Job, JobRunner
from ivr.link import Child, Link, spawn
from ivr.logs import logging_as
from ivr.setup import open_store
from ivr.telephony.job_pool import JobEnd, JobPool
from verifier.audio import Seconds
from verifier.errors import InputError

RESTART_DELAY: Seconds = 1
_READY = True
_NICENESS = 5  # on a shared core, audio comes first
_SWITCH_INTERVAL: Seconds = 0.002
_MOST_UNSENT_BYTES = 64 << 20
# The cause is in the job process's log.
_FAILED = JobFailed(RuntimeError("the job failed in its process"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Orders:
    config: Config
    log_format: str

    async def launch(self) -> tuple[Child, Link]:
        process, link = await spawn(__name__)
        link.send(self)
        return process, link


class JobProcess:
    """Use with `async with`. If the process dies, the jobs that it had fail, and later ones wait for the next."""

    def __init__(self, launch: Callable[[], Awaitable[tuple[Child, Link]]]) -> None:
        self.is_ready = True
        self._launch = launch
        self._numbers = itertools.count()
        self._ends: dict[int, JobEnd] = {}

    async def __aenter__(self) -> Self:
        self.process, self._link = await self._launch()
        if (answer := await self._link.receive()) is not _READY:
            status = await self.process.wait()
            raise InputError(str(answer or f"the job process ended with status {status}"))
        self._following = asyncio.create_task(self._follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._following.cancel()
        self._link.close()
        await self.process.wait()

    def start(self, job: Job[Any]) -> JobEnd:
        number = next(self._numbers)
        end = self._ends[number] = asyncio.get_running_loop().create_future()
        end.add_done_callback(partial(self._forget, number))
        self._link.send((number, job))
        if self._link.unsent_bytes > _MOST_UNSENT_BYTES:
            with suppress(ProcessLookupError):
                self.process.kill()  # it is stuck
        return end

    def _forget(self, number: int, end: JobEnd) -> None:
        del self._ends[number]
        if end.cancelled():
            self._link.send((number, None))

    async def _follow(self) -> None:
        while True:
            while isinstance(message := await self._link.receive(), tuple) or message is _READY:
                self.is_ready = True
                if isinstance(message, tuple):
                    self._settle(*message)
            self.is_ready = False
            self._link.close()
            status = await self.process.wait()
            log.error("the job process ended, and will be replaced: %s", message or f"its exit status was {status}")
            await asyncio.sleep(RESTART_DELAY if message else 0)
            self.process, self._link = await self._launch()
            for number in list(self._ends):
                self._settle(number, _FAILED)

    def _settle(self, number: int, result: JobDone | JobFailed) -> None:
        if (end := self._ends.get(number)) and not end.done():
            end.set_result(result)


async def main(link: Link) -> None:
    if not isinstance(orders := await link.receive(), Orders):
        return
    config = orders.config
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends with its link, after the calls have finished
    try:
        with logging_as(orders.log_format), open_store(config, actor="server") as store:
            await run_jobs(JobRunner(config.verifier.load(), store), link)
    except (InputError, OSError) as error:
        link.send(str(error))


async def run_jobs(runner: JobRunner, link: Link) -> None:
    os.nice(_NICENESS)
    threadpool_limits(1)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.freeze()
    link.send(_READY)
    pool = JobPool(runner)
    ends: dict[int, JobEnd] = {}

    def answer(number: int, end: JobEnd) -> None:
        del ends[number]
        if not end.cancelled():
            link.send((number, end.result() if isinstance(end.result(), JobDone) else _FAILED))

    while message := await link.receive():
        number, job = cast(tuple[int, Job[Any] | None], message)
        if job is not None:
            ends[number] = pool.start(job)
            ends[number].add_done_callback(partial(answer, number))
        elif number in ends:
            ends[number].cancel()
