"""A process that does nothing but carry calls' audio and conduct their sessions. `Fleet` starts it."""

import asyncio
import gc
import os
import resource
import signal
import socket
from dataclasses import dataclass

from ivr.job_process import JobProcess
from ivr.job_server import Orders
from ivr.link import Link
from ivr.logs import logging_as
from ivr.results import CallRequest
from ivr.tally import Tally
from ivr.telephony.pbx import Health
from ivr.telephony.server import Server
from prompts.catalogue import PromptSet
from verifier.audio import Seconds
from verifier.errors import DoplineError

REPORT_INTERVAL: Seconds = 0.25
_SPARE_FILES = 1024


@dataclass(frozen=True)
class Report:
    pids: tuple[int, ...]  # its own and its job process's
    can_score: bool
    pbxs: dict[str, Health]  # by address
    live: list[CallRequest]
    tally: Tally  # since the last report


async def main(link: Link, listener: socket.socket) -> None:
    """On SIGTERM it lets its calls finish. If the link closes, it hands them back at once."""
    if not isinstance(orders := await link.receive(), Orders):
        return
    config = orders.config
    _allow_files(config.server.max_calls + _SPARE_FILES)
    try:
        with logging_as(orders.log_format):
            prompts = PromptSet.load(config.prompts.folder)
            gc.freeze()  # a full collection of the libraries' objects would take longer than a frame
            async with (
                JobProcess(orders.launch) as jobs,
                Server(config.server, config.ami, jobs.start, config.call, prompts, listener=listener) as server,
            ):
                await _report_until_stopped(link, server, jobs)
    except (DoplineError, OSError) as error:
        link.send(str(error))


async def _report_until_stopped(link: Link, server: Server, jobs: JobProcess) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def drain() -> None:
        await stop.wait()
        await server.drain()

    endings = [asyncio.create_task(drain()), asyncio.create_task(link.receive())]
    while not any(ending.done() for ending in endings):
        if not link.unsent_bytes:
            healths = {address: pbx.health for address, pbx in server.pbxs.items()}
            pids = (os.getpid(), jobs.process.pid)
            link.send(Report(pids, jobs.is_ready, healths, [*server.live.values()], server.tally.take()))
        await asyncio.wait(endings, timeout=REPORT_INTERVAL, return_when=asyncio.FIRST_COMPLETED)


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
