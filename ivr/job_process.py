"""Runs a worker's jobs in a second process. Scoring then never holds up a frame, and a crash in it drops no line."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from ivr.events import JobDone, JobFailed
from ivr.job_server import FAILED, READY
from ivr.jobs import Job
from ivr.link import Child, Link
from ivr.telephony.job_pool import JobEnd
from verifier.audio import Seconds
from verifier.errors import InputError

RESTART_DELAY: Seconds = 1
_MOST_UNSENT_BYTES = 64 << 20

log = logging.getLogger(__name__)


class JobProcess:
    """Use with `async with`. If the process dies, the jobs that it had fail, and later ones wait for the next."""

    def __init__(self, launch: Callable[[], Awaitable[tuple[Child, Link]]]) -> None:
        self.is_ready = True
        self._launch = launch
        self._numbers = itertools.count()
        self._ends: dict[int, JobEnd] = {}

    async def __aenter__(self) -> Self:
        self.process, self._link = await self._launch()
        if (answer := await self._link.receive()) is not READY:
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
            while isinstance(message := await self._link.receive(), tuple) or message is READY:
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
                self._settle(number, FAILED)

    def _settle(self, number: int, result: JobDone | JobFailed) -> None:
        if (end := self._ends.get(number)) and not end.done():
            end.set_result(result)
