"""Answers the calls that Asterisk announces."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Self

from ivr.actions import Action
from ivr.events import Tick
from ivr.jobs import JobRunner
from ivr.network import AmiSettings, ServerSettings
from ivr.session import Session
from ivr.settings import CallSettings
from ivr.telephony.ami import AmiError
from ivr.telephony.announcements import PATIENCE
from ivr.telephony.clock import FrameClock
from ivr.telephony.driver import Driver
from ivr.telephony.line import Line
from ivr.telephony.pbx import Health, Pbx
from prompts.catalogue import PromptSet
from verifier.audio import Seconds
from verifier.errors import InputError

LATE: Seconds = 0.06
_WORKERS = 4  # more than one, so that an enrolment or a slow disk does not hold up verdicts
_TICK = Tick()

Observer = Callable[[str, Action], None]
log = logging.getLogger(__name__)


@dataclass
class Counters:
    frames: int = 0
    late_frames: int = 0
    peak_calls: int = 0
    refused_calls: int = 0


class Server:
    """Use with `async with`. `observer` sees each call's id and every action of its session."""

    def __init__(
        self,
        listen: ServerSettings,
        ami: AmiSettings,
        runner: JobRunner,
        settings: CallSettings,
        prompts: PromptSet,
        observer: Observer = lambda call_id, action: None,
    ) -> None:
        self.pbx = Pbx(ami, listen)
        self.counters = Counters()
        self._listen = listen
        self._runner = runner
        self._new_session = partial(Session, settings=settings, prompts=prompts)
        self._observer = observer
        self._calls: dict[Line, asyncio.Task[None]] = {}
        self._loop = asyncio.get_running_loop()
        self._clock = FrameClock(self._beat)
        self._workers = ThreadPoolExecutor(_WORKERS, "job")

    @property
    def port(self) -> int:
        return int(self._listener.sockets[0].getsockname()[1])

    @property
    def call_count(self) -> int:
        return len(self._calls)

    async def __aenter__(self) -> Self:
        """Waits for no PBX that is merely down, but stops at one that will never work."""
        host, port = self._listen.host, self._listen.port
        try:
            self._listener = await self._loop.create_server(lambda: Line(self._admit), host, port, backlog=1024)
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        self._link = asyncio.create_task(self.pbx.stay_connected())
        await self.pbx.tried.wait()
        if self.pbx.health in (Health.REFUSED, Health.TOO_OLD):
            await self.__aexit__()
            raise InputError(self.pbx.status)
        return self

    async def drain(self) -> None:
        """Take no more calls, and wait for those in progress."""
        self._listener.close()
        while self._calls:
            await asyncio.wait(list(self._calls.values()))

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        for line in list(self._calls):
            line.hand_back()
        await self.drain()
        self._link.cancel()
        await asyncio.wait([self._link])
        self._workers.shutdown(wait=False)

    def _admit(self, line: Line) -> None:
        if not self._listen.trusts(line.peer):
            self._refuse(line, f"{line.peer} is not in [server] trusted_networks")
        elif len(self._calls) >= self._listen.max_calls:
            self._refuse(line, f"{len(self._calls)} calls are in progress, which is [server] max_calls")
        else:
            self._calls[line] = asyncio.create_task(self._serve(line))
            self.counters.peak_calls = max(self.counters.peak_calls, len(self._calls))
            self._clock.start()

    def _refuse(self, line: Line, why: str) -> None:
        log.warning("refused a call: %s", why)
        self.counters.refused_calls += 1
        line.hand_back()

    def _beat(self, deadline: Seconds) -> None:
        lines = [line for line in self._calls if line.is_open]
        for line in lines:
            line.send_frame()
        self.counters.frames += len(lines)
        if self._loop.time() - deadline > LATE:
            self.counters.late_frames += len(lines)
        for line in lines:
            if line.is_open and line.listener:
                line.listener(_TICK)

    async def _serve(self, line: Line) -> None:
        try:
            await asyncio.wait([line.call_id], timeout=PATIENCE)
            if line.call_id.done() and (call_id := line.call_id.result()):
                await self._conduct(line, call_id)
        except Exception:
            log.exception("a call failed, and goes back to the dialplan unverified")
        finally:
            line.hand_back()
            del self._calls[line]
            if not self._calls:
                self._clock.stop()

    async def _conduct(self, line: Line, call_id: str) -> None:
        announcement = await self.pbx.announcements.claim(call_id)
        if announcement is None:
            self._refuse(line, f"{call_id} was not announced over AMI, which is {self.pbx.health}")
        if announcement is None or not line.is_open:
            return
        session = self._new_session(announcement.request)
        outcome = await Driver(line, session, self._runner, self._workers, partial(self._observer, call_id)).run()
        log.info("call %s: %s: %s (%s)", call_id, announcement.request.purpose, outcome.result, outcome.reason)
        if line.is_open:
            try:
                await self.pbx.set_result(announcement.channel, outcome)
            except AmiError as error:
                log.error("call %s: the dialplan did not get the result: %s", call_id, error)
