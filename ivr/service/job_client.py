"""Runs a worker's jobs in a second process. Scoring then never holds up a frame, and a crash in it drops no line."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ivr.audio.prompts import PromptSet
from ivr.config import Config
from ivr.service.ipc import Launch, Message, Supervisor
from ivr.session.events import JobDone, JobFailed
from ivr.session.jobs import Job
from ivr.telephony.driver import JobEnd
from verifier.audio import Seconds

JOB_PROCESS = "ivr.service.job_process"  # by name, since the worker must not import what it runs
FAILED = JobFailed(RuntimeError("the job failed in its process"))  # whose log has the cause
_MOST_UNSENT_BYTES = 64 << 20
_TIME_TO_WIND_UP: Seconds = 2


@dataclass(frozen=True)
class Orders(Message):
    """The first message to a worker, which passes it on to its job process."""

    config: Config
    log_format: str
    prompts: PromptSet
    worker: str = ""  # its name, which the one that replaces it has too


@dataclass(frozen=True)
class JobRequest(Message):
    number: int
    job: Job[Any]
    asked_at: Seconds  # on time.monotonic, which a machine's processes share


@dataclass(frozen=True)
class JobCancellation(Message):
    number: int


@dataclass(frozen=True)
class JobReply(Message):
    number: int
    result: JobDone | JobFailed


class JobClient:
    """Use with `async with`. If the process dies, the jobs that it had fail, and later ones wait for the next."""

    def __init__(self, launch: Launch) -> None:
        self.supervisor = Supervisor("the job process", launch, self._take, self._fail_all)
        self._numbers = itertools.count()
        self._ends: dict[int, JobEnd] = {}
        self._waiting: dict[int, JobRequest] = {}  # for the next process

    async def __aenter__(self) -> Self:
        self._running = asyncio.create_task(self.supervisor.run())
        started = asyncio.create_task(self.supervisor.started.wait())
        await asyncio.wait([self._running, started], return_when=asyncio.FIRST_COMPLETED)
        if self._running.done():
            started.cancel()
            self._running.result()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._ends:
            await asyncio.wait(self._ends.values(), timeout=_TIME_TO_WIND_UP)
        self.supervisor.stop()
        await self._running

    def start(self, job: Job[Any]) -> JobEnd:
        number = next(self._numbers)
        end = self._ends[number] = asyncio.get_running_loop().create_future()
        end.add_done_callback(partial(self._forget, number))
        self._waiting[number] = JobRequest(number, job, time.monotonic())
        self._send_waiting()
        return end

    def _send_waiting(self) -> None:
        if link := self.supervisor.link:
            for request in self._waiting.values():
                link.send(request)
            self._waiting.clear()
            if link.unsent_bytes > _MOST_UNSENT_BYTES:
                self.supervisor.kill_child()  # it is stuck

    def _forget(self, number: int, end: JobEnd) -> None:
        del self._ends[number]
        if not self._waiting.pop(number, None) and end.cancelled() and self.supervisor.link:
            self.supervisor.link.send(JobCancellation(number))

    def _take(self, message: Message) -> None:
        if isinstance(message, JobReply):
            self._settle(message.number, message.result)
        else:
            self._send_waiting()

    def _fail_all(self) -> None:
        for number in self._ends.keys() - self._waiting.keys():
            self._settle(number, FAILED)

    def _settle(self, number: int, result: JobDone | JobFailed) -> None:
        if (end := self._ends.get(number)) and not end.done():
            end.set_result(result)
