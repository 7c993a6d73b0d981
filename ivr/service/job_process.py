"""The job process itself: it takes numbered jobs from its worker, and sends back how each ended."""

import gc
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from ivr.admin.setup import open_store
from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.jobs.watchlist import load_watchlist
from ivr.service.ipc import Ready
from ivr.service.job_client import FAILED, JobCancellation, JobReply, JobRequest, Orders
from ivr.service.logs import logging_as
from ivr.session.events import JobDone, JobFailed
from verifier.audio import Seconds

_NICENESS = 5  # on a shared core, audio comes first
_SWITCH_INTERVAL: Seconds = 0.002


def main(worker: Connection, orders: Orders) -> None:
    config = orders.config
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends with its link, after the calls have finished
    with logging_as(orders.log_format), open_store(config, actor="server") as store:
        load_watchlist(verifier := config.verifier.load(), store)
        run_jobs(JobRunner(verifier, store, config.call, orders.prompts, orders.worker), worker)


def run_jobs(runner: JobRunner, worker: Connection) -> None:
    """Until the link closes, with EOFError. Each job's own thread sends its reply."""
    os.nice(_NICENESS)
    threadpool_limits(1)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.freeze()
    worker.send(Ready())
    pool = JobPool(runner)
    sending = threading.Lock()
    ends: dict[int, Future[JobDone | JobFailed]] = {}

    def reply(number: int, end: Future[JobDone | JobFailed]) -> None:
        del ends[number]
        if not end.cancelled():
            message = JobReply(number, result if isinstance(result := end.result(), JobDone) else FAILED)
            with sending, suppress(ConnectionError):
                worker.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    while True:
        match worker.recv():
            case JobRequest(number, job, asked_at):
                ends[number] = pool.submit(runner.run, job, asked_at)
                ends[number].add_done_callback(partial(reply, number))
            case JobCancellation(number) if end := ends.get(number):
                end.cancel()
