"""The worker processes of one machine: starting them, replacing any that die, and what they report."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

from ivr import worker
from ivr.job_process import RESTART_DELAY
from ivr.job_server import Orders
from ivr.link import Link, spawn
from ivr.results import CallRequest
from ivr.tally import Tally
from ivr.telephony.pbx import Health
from ivr.worker import Report
from verifier.audio import Seconds
from verifier.errors import InputError

LONGEST_SILENCE: Seconds = 15  # after which a worker is taken to be stuck

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, orders: Orders, listener: socket.socket, size: int) -> None:
        self.size = size
        self.reports: dict[int, Report] = {}  # the latest from each worker that is answering, by process id
        self.started = asyncio.Event()  # every worker has reported
        self.stopping = False
        self.on_tally: Callable[[Tally], None] = lambda tally: None
        self.restarts = 0
        self._orders = orders
        self._listener = listener
        self._workers: dict[asyncio.subprocess.Process, Link] = {}

    @property
    def live_calls(self) -> list[CallRequest]:
        return [call for report in self.reports.values() for call in report.live]

    @property
    def pbxs(self) -> dict[str, Health]:
        """A PBX counts as connected only if every worker is: any of them may get its next call."""
        healths = {ami.address: Health.CONNECTING for ami in self._orders.config.ami}
        for address in healths if self.reports else ():
            seen = [report.pbxs[address] for report in self.reports.values()]
            healths[address] = next((health for health in seen if health is not Health.CONNECTED), Health.CONNECTED)
        return healths

    async def run(self) -> None:
        """Until it is told to stop. Raises InputError if a worker cannot start the first time."""
        keepers = [asyncio.create_task(self._keep_one_running()) for _ in range(self.size)]
        try:
            await asyncio.gather(*keepers)
        finally:
            self.stop_now()
            await asyncio.wait(keepers)

    def drain(self) -> None:
        self.stopping = True
        self._listener.close()
        for process in self._workers:
            with suppress(ProcessLookupError):
                process.terminate()

    def stop_now(self) -> None:
        self.drain()
        for link in self._workers.values():
            link.close()

    async def _keep_one_running(self) -> None:
        while not self.stopping:
            why = await self._run_worker()
            if self.stopping:
                return
            if not self.started.is_set():
                self.stop_now()
                raise InputError(why)
            log.error("a worker ended, and will be replaced: %s", why)
            self.restarts += 1
            await asyncio.sleep(RESTART_DELAY)

    async def _run_worker(self) -> str:
        """Returns why it ended."""
        process, link = await spawn(worker.__name__, self._listener)
        self._workers[process] = link
        try:
            if self.stopping:
                return ""
            link.send(self._orders)
            return await self._follow(process, link) or f"its exit status was {await process.wait()}"
        finally:
            self.reports.pop(process.pid, None)
            link.close()
            await process.wait()
            del self._workers[process]

    async def _follow(self, process: asyncio.subprocess.Process, link: Link) -> str:
        message = await link.receive()
        while isinstance(message, Report):
            self.reports[process.pid] = message
            self.on_tally(message.tally)
            if len(self.reports) == self.size:
                self.started.set()
            try:
                message = await asyncio.wait_for(link.receive(), LONGEST_SILENCE)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                return f"it was stuck for {LONGEST_SILENCE:g} s"
        return str(message or "")
