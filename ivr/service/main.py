"""`dopline serve`: a process for HTTP and upkeep, which supervises the workers that answer calls.

No audio passes through this process, so nothing that it does can make a frame late.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from ivr.admin.setup import open_store
from ivr.admin.tuning.tuner import Tuner
from ivr.audio.prompts import PromptSet
from ivr.config import Config
from ivr.service.http import serving_http
from ivr.service.job_client import Orders
from ivr.service.logs import logging_as
from ivr.service.metrics import Metrics
from ivr.service.upkeep import StoreWatch, Upkeep
from ivr.service.worker_pool import WorkerPool
from ivr.store import DEFAULT_POLICY, Store
from ivr.telephony.pbx import Health

if TYPE_CHECKING:
    from ivr.jobs.pool import JobPool
    from ivr.recordings.challenges import Challenger
    from verifier.engine import Verifier

log = logging.getLogger(__name__)


class Service:
    """What an HTTP application is given. Read `pool` and `metrics` on the event loop, and use `store` off it.

    A server that only answers calls needs no verifier in this process. So Numba, SciPy and ONNX Runtime are imported
    only on first use: off the event loop, and under `loading`, since two threads can deadlock in one package's imports.
    """

    def __init__(self, config: Config, store: Store, workers: int, log_format: str) -> None:
        self.config = config
        self.store = store
        self.prompts = PromptSet.load(config.prompts.folder)
        self.pool = WorkerPool(Orders(config, log_format, self.prompts), workers)
        self.capacity = workers * config.server.max_calls
        self._store_watch = StoreWatch(store, config.store)
        self._upkeep = Upkeep(store)
        self.metrics = Metrics(self.pool, self.capacity, self._store_watch, self._upkeep)
        self.pool.on_tally = self.metrics.add
        self.tuner = Tuner(store, self.verifier)
        self._verifier: Verifier | None = None
        self._jobs: JobPool | None = None
        self.loading = threading.RLock()

    def verifier(self) -> Verifier:
        with self.loading:
            if self._verifier is None:
                self._verifier = self.config.verifier.load()
                threadpool_limits(1)
                gc.freeze()
        return self.store.local_model.apply(self._verifier)

    def challenger(self, store: Store) -> Challenger:
        with self.loading:
            from ivr.recordings.challenges import Challenger

        return Challenger(self.verifier(), store, self.config.call)

    def jobs(self) -> JobPool:
        """The threads that run the jobs of test calls."""
        with self.loading:
            from ivr.jobs.pool import JobPool
            from ivr.jobs.runner import JobRunner

            self._jobs = self._jobs or JobPool(JobRunner(self.verifier(), self.store, self.config.call, self.prompts))
        return self._jobs

    def obstacles(self) -> list[str]:
        """Why a new call should go to another server. Empty when this one is ready."""
        pool = self.pool
        found = {
            "stopping": pool.stopping,
            "no worker is running": not any(report.can_score for report in pool.reports.values()),
            "no PBX is connected": Health.CONNECTED not in pool.pbxs.values(),
            "full": 0 < len(pool.reports) * self.config.server.max_calls <= len(pool.live_calls),
            self._store_watch.problem: bool(self._store_watch.problem),
        }
        return [obstacle for obstacle, is_there in found.items() if is_there]

    async def run(self, app: ASGIApp) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        async with serving_http(app, self.config.http, self.config.server.trusts) as url:
            chores = [self._announce(url), self._store_watch.run(), self._upkeep.run()]
            tasks = [asyncio.create_task(chore) for chore in chores]
            try:
                await self.pool.run()
            finally:
                for task in tasks:
                    task.cancel()

    def _stop(self) -> None:
        if self.pool.stopping:
            self.pool.stop_now()
        else:
            log.info("stopping after the %d calls in progress; signal again to stop now", len(self.pool.live_calls))
            self.pool.drain()

    async def _announce(self, url: str) -> None:
        await self.pool.started.wait()
        log.info("answering calls", extra={"address": self.pool.address, "http": url, "workers": self.pool.size})


def _point_out_surprises(config: Config, store: Store) -> None:
    if not store.users.exist():
        log.info("nobody can log in to the console yet; run `dopline users add NAME`")
    default = store.policies.get(DEFAULT_POLICY, config.call.operating_point)
    if default.shadow or default.point != config.call.operating_point:
        log.warning("[policy] in the configuration is not in force; the default that was applied is %s", default)


def serve(config: Config, make_app: Callable[[Service], ASGIApp], workers: int, log_format: str) -> None:
    """Until SIGTERM or SIGINT, after which calls may finish. A second signal hands them back unverified."""
    with logging_as(log_format), open_store(config, actor="server") as store:
        _point_out_surprises(config, store)
        service = Service(config, store, workers, log_format)
        app = make_app(service)
        gc.freeze()  # a full collection of the libraries' objects would hold up a page
        asyncio.run(service.run(app))
