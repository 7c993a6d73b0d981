"""The worker processes of one machine, and what they report. While none can take a call, it is handed straight back."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ivr.results import CallRequest
from ivr.service import worker
from ivr.service.ipc import Child, Link, Message, Supervisor, spawn
from ivr.service.job_client import Orders
from ivr.service.worker import Report
from ivr.settings import join_address
from ivr.telephony.audiosocket import AudioSocket
from ivr.telephony.pbx import Health
from ivr.telephony.server import Acceptor, listen_on
from ivr.telephony.switchboard import Switchboard, Tally
from verifier.audio import Seconds

LONGEST_SILENCE: Seconds = 15  # after which a worker is taken to be stuck
_LONGEST_WAIT: Seconds = 2  # of a new call, for a worker that has fallen silent


class WorkerPool:
    address: str  # at which it listens, once it runs

    def __init__(self, orders: Orders, size: int) -> None:
        self.size = size
        self.reports: dict[int, Report] = {}  # the latest from each worker that is answering, by its number
        self.started = asyncio.Event()  # every worker has reported
        self.stopping = False
        self.on_tally: Callable[[Tally], None] = lambda tally: None
        self._orders = orders
        self._acceptor: Acceptor | None = None
        self._supervisors = [
            Supervisor(
                "a worker", partial(self._launch, n), partial(self._take, n), partial(self._forget, n), LONGEST_SILENCE
            )
            for n in range(size)
        ]

    @property
    def restarts(self) -> int:
        return sum(supervisor.restarts for supervisor in self._supervisors)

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
        settings = self._orders.config.server
        self._listener = listen_on(settings.host, settings.port)
        self._switchboard = Switchboard(Tally())
        self._acceptor = Acceptor(
            self._listener, self._hand_back, fullness=lambda: 1, may_take=self._no_worker_is_ready
        )
        self._acceptor.open()
        self.address = join_address(settings.host, self._acceptor.port)
        running = [asyncio.create_task(supervisor.run()) for supervisor in self._supervisors]
        try:
            await asyncio.gather(*running)
        finally:
            self.stop_now()
            await asyncio.wait(running)

    def drain(self) -> None:
        self.stopping = True
        if self._acceptor:
            self._acceptor.close()
        for supervisor in self._supervisors:
            supervisor.drain()

    def stop_now(self) -> None:
        self.drain()
        for supervisor in self._supervisors:
            supervisor.stop()

    async def _launch(self, number: int) -> tuple[Child, Link]:
        orders = replace(self._orders, worker=f"{socket.gethostname()} {self.address} {number}")
        return await spawn(worker.__name__, orders, self._listener)

    def _take(self, number: int, report: Message) -> None:
        assert isinstance(report, Report)
        self.reports[number] = report
        self.on_tally(report.tally)
        if len(self.reports) == self.size:
            self.started.set()

    def _forget(self, number: int) -> None:
        self.reports.pop(number, None)

    def _no_worker_is_ready(self) -> bool:
        recently = time.monotonic() - _LONGEST_WAIT
        return not any(report.can_score and report.made_at > recently for report in self.reports.values())

    def _hand_back(self, connection: socket.socket, peer: str) -> None:
        self._switchboard.add(leg := AudioSocket(connection, peer))
        self._switchboard.refuse(leg, "not-ready", "no worker is ready")
        self.on_tally(self._switchboard.tally.take())
