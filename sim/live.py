"""Simulated callers in real time, against the real server. A PBX, real or not, carries each call."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from ivr.events import JobDone, JobFailed
from ivr.job_process import JobProcess
from ivr.job_server import run_jobs
from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.link import Child, Link
from ivr.network import AmiSettings, ServerSettings
from ivr.session.jobs import Job
from ivr.telephony.server import Observer, Server
from sim.caller import Caller
from sim.fast_loop import FastLoop
from sim.forking import fork_child
from sim.transport import Stage, Traffic
from verifier.audio import Seconds

_RAMP: Seconds = 12  # shorter than a call, so that every line is busy at once
FEW_CALLS = 10  # at once, whose jobs can share a process with their audio


@dataclass(frozen=True)
class DialplanResult:
    """What a dialplan would go on to act upon."""

    result: str
    reason: str
    account: str


class _StagedPool(JobPool):
    """On a `FastLoop` no session stops waiting for a job, so however long one takes, it is not too late to save."""

    def start(self, job: Job[Any], asked_at: Seconds | None = None) -> asyncio.Future[JobDone | JobFailed]:
        return super().start(job, math.inf if isinstance(asyncio.get_running_loop(), FastLoop) else asked_at)


@asynccontextmanager
async def staged_server(
    stage: Stage, listen: ServerSettings, ami: AmiSettings, observer: Observer, fork: bool = False
) -> AsyncIterator[Server]:
    """With `fork`, jobs run in a second process, as they do for `dopline serve`."""
    runner = JobRunner(stage.verifier, stage.store, stage.settings, stage.prompts)
    async with (
        JobProcess(partial(_fork, runner)) if fork else nullcontext(_StagedPool(runner)) as jobs,
        Server(listen, [ami], jobs.start, stage.settings, stage.prompts, observer) as server,
    ):
        yield server


async def _fork(runner: JobRunner) -> tuple[Child, Link]:
    """A scratch store's key is only in memory, so the process cannot be started afresh."""
    runner.store.close()  # each side opens its own connections when it next needs one
    return await fork_child(partial(run_jobs, runner))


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
