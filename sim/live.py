"""Simulated callers in real time, against the real server. A PBX, real or not, carries each call."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from ivr.jobs import JobRunner
from ivr.network import AmiSettings, ServerSettings
from ivr.telephony.job_pool import JobPool
from ivr.telephony.server import Observer, Server
from sim.caller import Caller
from sim.transport import Stage, Traffic


@dataclass(frozen=True)
class DialplanResult:
    """What a dialplan would go on to act upon."""

    result: str
    reason: str
    account: str


def staged_server(stage: Stage, listen: ServerSettings, ami: AmiSettings, observer: Observer) -> Server:
    jobs = JobPool(JobRunner(stage.verifier, stage.store))
    return Server(listen, [ami], jobs.start, stage.settings, stage.prompts, observer)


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
        await asyncio.sleep(0.01)  # real calls do not all start in the same instant
    await asyncio.gather(*lines)
    return Traffic(server.tally.frames, server.tally.late_frames, server.tally.peak_calls, dropped)
