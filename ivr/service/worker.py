"""A process that does nothing but carry calls' audio and conduct their sessions. `WorkerPool` starts it."""

import asyncio
import gc
import os
import resource
import signal
import socket
import time
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection

from ivr.results import CallRequest
from ivr.service.ipc import Link, Message, Supervisor, spawn
from ivr.service.job_client import JOB_PROCESS, JobClient, Orders
from ivr.service.logs import logging_as
from ivr.session.jobs import Recover
from ivr.telephony.pbx import Health
from ivr.telephony.server import Server
from ivr.telephony.switchboard import Tally
from verifier.audio import Seconds

REPORT_INTERVAL: Seconds = 0.25
_SPARE_FILES = 1024


@dataclass(frozen=True)
class Report(Message):
    made_at: Seconds  # by time.monotonic, which a machine's processes share
    pids: tuple[int, ...]  # its own and its job process's
    can_score: bool
    pbxs: dict[str, Health]  # by address
    live: list[CallRequest]
    tally: Tally  # since the last report


def main(parent: Connection, orders: Orders, listener: socket.socket) -> None:
    asyncio.run(_answer_calls(socket.socket(fileno=os.dup(parent.fileno())), orders, listener))


async def _answer_calls(parent: socket.socket, orders: Orders, listener: socket.socket) -> None:
    """On SIGTERM it lets its calls finish. If the link closes, it hands them back at once."""
    link = await Link.over(parent)
    config = orders.config
    _allow_files(config.server.max_calls + _SPARE_FILES)
    with logging_as(orders.log_format):
        gc.freeze()  # a full collection of the libraries' objects would take longer than a frame
        async with (
            JobClient(partial(spawn, JOB_PROCESS, orders)) as jobs,
            Server(
                config.server,
                config.ami,
                jobs.start,
                config.call,
                orders.prompts,
                listener=listener,
                can_score=lambda: jobs.supervisor.is_ready,
            ) as server,
        ):
            await jobs.start(Recover(""))
            await _report_until_stopped(link, server, jobs.supervisor)


async def _report_until_stopped(link: Link, server: Server, jobs: Supervisor) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def drain() -> None:
        await stop.wait()
        await server.drain()

    endings = [asyncio.create_task(drain()), asyncio.create_task(link.receive())]
    while not any(ending.done() for ending in endings):
        if not link.unsent_bytes:
            healths = {address: pbx.health for address, pbx in server.pbxs.items()}
            pids = (os.getpid(), jobs.child.pid)
            live = [*server.live.values()]
            link.send(Report(time.monotonic(), pids, jobs.is_ready, healths, live, server.tally.take()))
        await asyncio.wait(endings, timeout=REPORT_INTERVAL, return_when=asyncio.FIRST_COMPLETED)


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
