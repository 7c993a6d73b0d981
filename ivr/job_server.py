"""The job process itself: it takes numbered jobs from its worker, and sends back how each ended."""

import gc
import os
import signal
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from ivr.config import Config
from ivr.events import JobDone, JobFailed
from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.link import Link, Message, Ready
from ivr.logs import logging_as
from ivr.session.jobs import Job
from ivr.setup import open_store
from ivr.telephony.driver import JobEnd
from ivr.watching import load_watchlist
from prompts.catalogue import PromptSet
from verifier.audio import Seconds

FAILED = JobFailed(RuntimeError("the job failed in its process"))  # whose log has the cause
_NICENESS = 5  # on a shared core, audio comes first
_SWITCH_INTERVAL: Seconds = 0.002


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


async def main(link: Link, orders: Orders) -> None:
    config = orders.config
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends with its link, after the calls have finished
    with logging_as(orders.log_format), open_store(config, actor="server") as store:
        load_watchlist(verifier := config.verifier.load(), store)
        await run_jobs(JobRunner(verifier, store, config.call, orders.prompts, orders.worker), link)


async def run_jobs(runner: JobRunner, link: Link) -> None:
    os.nice(_NICENESS)
    threadpool_limits(1)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.freeze()
    link.send(Ready())
    pool = JobPool(runner)
    ends: dict[int, JobEnd] = {}

    def answer(number: int, end: JobEnd) -> None:
        del ends[number]
        if not end.cancelled():
            link.send(JobReply(number, end.result() if isinstance(end.result(), JobDone) else FAILED))

    while message := await link.receive():
        match message:
            case JobRequest(number, job, asked_at):
                ends[number] = pool.start(job, asked_at)
                ends[number].add_done_callback(partial(answer, number))
            case JobCancellation(number) if number in ends:
                ends[number].cancel()
