"""The job process itself: it takes numbered jobs from its worker, and sends back how each ended."""

import gc
import os
import signal
import sys
from functools import partial

from threadpoolctl import threadpool_limits

from ivr.admin.setup import open_store
from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.jobs.watchlist import load_watchlist
from ivr.service.ipc import Link, Ready
from ivr.service.job_client import FAILED, JobCancellation, JobReply, JobRequest, Orders
from ivr.service.logs import logging_as
from ivr.session.events import JobDone
from ivr.telephony.driver import JobEnd
from verifier.audio import Seconds

_NICENESS = 5  # on a shared core, audio comes first
_SWITCH_INTERVAL: Seconds = 0.002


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
