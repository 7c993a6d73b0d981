"""Simulated callers against the real server, in real time or on a fast clock. A PBX, real or not, carries each call."""

import asyncio
import math
import selectors
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import ForkProcess
from typing import Any

from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.service.ipc import Child, Link, live_as_child
from ivr.service.job_client import JobClient
from ivr.service.job_process import run_jobs
from ivr.session.events import JobDone, JobFailed
from ivr.session.jobs import Job
from ivr.settings import AmiSettings, ServerSettings
from ivr.telephony.server import Observer, Server
from sim.backend import Backend, Traffic
from sim.callers.caller import Caller
from verifier.audio import Seconds

_RAMP: Seconds = 12  # shorter than a call, so that every line is busy at once
FEW_CALLS = 10  # at once, whose jobs can share a process with their audio


@dataclass(frozen=True)
class DialplanResult:
    """What a dialplan would go on to act upon."""

    result: str
    reason: str
    account: str


async def place_calls(
    server: Server, call: Callable[[Caller], Awaitable[DialplanResult]], callers: Iterable[Caller], concurrent: int
) -> Traffic:
    """A call counts as dropped unless the dialplan got the outcome that its caller heard."""
    waiting = iter(callers)
    dropped = 0

    async def keep_one_line_busy() -> None:
        nonlocal dropped
        for caller in waiting:
            got = await call(caller)
            heard = caller.outcome
            if heard is None or not (
                caller.hung_up or got == DialplanResult(heard.result, heard.reason, heard.account)
            ):
                dropped += 1

    lines = []
    for _ in range(concurrent):
        lines.append(asyncio.create_task(keep_one_line_busy()))
        await asyncio.sleep(min(0.2, _RAMP / concurrent))  # real calls do not all start in the same instant
    await asyncio.gather(*lines)
    return Traffic(server.tally.frames, server.tally.late_frames, server.tally.peak_calls, dropped)


@asynccontextmanager
async def running_server(
    backend: Backend, listen: ServerSettings, ami: AmiSettings, observer: Observer, fork: bool = False
) -> AsyncIterator[Server]:
    """With `fork`, jobs run in a second process, as they do for `dopline serve`."""
    runner = JobRunner(backend.verifier, backend.store, backend.settings, backend.prompts)
    async with (
        JobClient(partial(_fork, runner)) if fork else nullcontext(_PatientPool(runner)) as jobs,
        Server(listen, [ami], jobs.start, backend.settings, backend.prompts, observer) as server,
    ):
        yield server


async def _fork(runner: JobRunner) -> tuple[Child, Link]:
    """A scratch store's key is only in memory, so the process cannot be started afresh."""
    runner.store.close()  # each side opens its own connections when it next needs one
    return await fork_child(partial(run_jobs, runner))


async def fork_child(main: Callable[[Connection], None]) -> tuple[Child, Link]:
    ours, theirs = socket.socketpair()

    def run() -> None:
        ours.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        live_as_child(main, theirs.detach())

    with theirs:
        (child := _Forked(target=run, daemon=True)).start()
    return child, await Link.over(ours)


class _Forked(ForkProcess):
    """A forked process, as the service's `Child`."""

    pid: int

    async def wait(self) -> int:
        await asyncio.to_thread(self.join)
        return self.exitcode or 0


class _PatientPool(JobPool):
    """On a `FastLoop` no session stops waiting for a job, so however long one takes, it is not too late to save."""

    def start(self, job: Job[Any], asked_at: Seconds | None = None) -> asyncio.Future[JobDone | JobFailed]:
        return super().start(job, math.inf if isinstance(asyncio.get_running_loop(), FastLoop) else asked_at)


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
