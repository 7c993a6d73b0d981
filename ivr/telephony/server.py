"""Accepts AudioSocket connections, and answers the calls that Asterisk announces."""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from ivr.audio.prompts import PromptSet
from ivr.results import CallRequest, Outcome
from ivr.session import Session
from ivr.session.actions import Action
from ivr.settings import AmiSettings, CallSettings, ServerSettings
from ivr.telephony.ami import AmiError
from ivr.telephony.audiosocket import AudioSocket
from ivr.telephony.driver import Driver, StartJob
from ivr.telephony.pbx import PATIENCE, Announcements, Health, Pbx
from ivr.telephony.switchboard import Switchboard, Tally
from verifier.audio import Seconds
from verifier.errors import InputError

_LONGEST_HESITATION: Seconds = 0.02
_AT_A_TIME = 16
_AFTER_FAILURE: Seconds = 0.5

Observer = Callable[[str, Action], None]

log = logging.getLogger(__name__)


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error


class Acceptor:
    """The fuller a worker is, from 0 to 1, the longer it hesitates, so a call goes to the one with most room."""

    def __init__(
        self,
        listener: socket.socket,
        admit: Callable[[socket.socket, str], None],
        fullness: Callable[[], float],
        may_take: Callable[[], bool],
    ) -> None:
        self.port = int(listener.getsockname()[1])
        self._listener = listener
        self._admit = admit
        self._fullness = fullness
        self._may_take = may_take
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        listener.setblocking(False)

    def open(self) -> None:
        self._loop.add_reader(self._listener, self._hesitate)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
            self._listener.close()

    def _hesitate(self) -> None:
        self._loop.remove_reader(self._listener)
        self._timer = self._loop.call_later(self._fullness() * _LONGEST_HESITATION, self._accept)

    def _accept(self) -> None:
        if not self._may_take():
            self._timer = self._loop.call_later(_LONGEST_HESITATION, self.open)
            return
        try:
            for _ in range(_AT_A_TIME):
                connection, address = self._listener.accept()
                self._admit(connection, address[0])
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:
            log.error("cannot take a call: %s", error.strerror)
            self._timer = self._loop.call_later(_AFTER_FAILURE, self.open)
            return
        self.open()


class Server:
    """Use with `async with`. `observer` sees each call's id and every action of its session.

    Unless `can_score`, it leaves new calls to the other processes that share `listener`.
    """

    def __init__(
        self,
        listen: ServerSettings,
        amis: Sequence[AmiSettings],
        start_job: StartJob,
        settings: CallSettings,
        prompts: PromptSet,
        observer: Observer = lambda call_id, action: None,
        listener: socket.socket | None = None,
        can_score: Callable[[], bool] = lambda: True,
    ) -> None:
        self.tally = Tally()
        self.live: dict[str, CallRequest] = {}  # by id
        self._announcements = Announcements()
        self.pbxs = {ami.address: Pbx(ami, listen, self._announcements) for ami in amis}
        self._listen = listen
        self._new_session = partial(Session, settings=settings, prompts=prompts)
        self._observer = observer
        self._calls: dict[AudioSocket, asyncio.Task[None]] = {}
        self._switchboard = Switchboard(self.tally)
        self._refuse = self._switchboard.refuse
        self._start_job = start_job
        listener = listener or listen_on(listen.host, listen.port)
        self._acceptor = Acceptor(listener, self._admit, lambda: len(self._calls) / listen.max_calls, can_score)
        self.port = self._acceptor.port

    async def __aenter__(self) -> Self:
        """Waits for no PBX that is merely down, but stops if none will ever work."""
        self._links = [asyncio.create_task(pbx.stay_connected()) for pbx in self.pbxs.values()]
        for pbx in self.pbxs.values():
            await pbx.tried.wait()
        if all(pbx.health in (Health.REFUSED, Health.TOO_OLD) for pbx in self.pbxs.values()):
            await self.__aexit__()
            raise InputError("; ".join(pbx.status for pbx in self.pbxs.values()))
        self._acceptor.open()
        return self

    async def drain(self) -> None:
        """Take no more calls, and wait for those in progress."""
        self._acceptor.close()
        while self._calls:
            await asyncio.wait(list(self._calls.values()))
        await self._switchboard.idle.wait()

    async def __aexit__(self, *_: object) -> None:
        for leg in list(self._calls):
            leg.hand_back()
        await self.drain()
        for link in self._links:
            link.cancel()
        await asyncio.wait(self._links)

    def _admit(self, connection: socket.socket, peer: str) -> None:
        leg = AudioSocket(connection, peer)
        self._switchboard.add(leg)
        if not self._listen.trusts(peer):
            self._refuse(leg, "untrusted", f"{peer} is not in [server] trusted_networks")
        elif len(self._calls) >= self._listen.max_calls:
            self._refuse(leg, "full", f"{len(self._calls)} calls are in progress, which is [server] max_calls")
        else:
            self._calls[leg] = asyncio.create_task(self._serve(leg))
            self.tally.peak_calls = max(self.tally.peak_calls, len(self._calls))

    async def _serve(self, leg: AudioSocket) -> None:
        try:
            await asyncio.wait([leg.call_id], timeout=PATIENCE)
            if leg.call_id.done() and (call_id := leg.call_id.result()):
                await self._conduct(leg, call_id)
        except Exception:
            log.exception("a call failed, and goes back to the dialplan unverified")
        finally:
            leg.hand_back()
            del self._calls[leg]

    async def _conduct(self, leg: AudioSocket, call_id: str) -> None:
        announcement = await self._announcements.claim(call_id)
        if announcement is None:
            healths = ", ".join(pbx.health for pbx in self.pbxs.values())
            self._refuse(leg, "unannounced", f"{call_id} was not announced over AMI, which is {healths}")
        if announcement is None or not leg.is_open:
            return
        request = self.live[call_id] = announcement.request
        try:
            driver = Driver(leg, self._new_session(request), self._start_job, partial(self._observer, call_id))
            outcome = await driver.run()
            self._record(request, outcome, driver.verdict.delay)
            if leg.is_open:
                await self.pbxs[announcement.pbx].set_result(announcement.channel, outcome)
        except AmiError as error:
            self.tally.undelivered += 1
            log.error("the dialplan did not get the result: %s", error, extra={"call_id": call_id})
        finally:
            del self.live[call_id]

    def _record(self, request: CallRequest, outcome: Outcome, verdict_delay: Seconds | None) -> None:
        self.tally.outcomes[request.purpose, outcome.result, outcome.reason] += 1
        fields: dict[str, object] = {
            "call_id": request.call_id,
            "purpose": request.purpose,
            "result": outcome.result,
            "reason": outcome.reason,
            "digits": outcome.digits,
        }
        if verdict_delay is not None:
            self.tally.verdict_delays.append(verdict_delay)
            fields["verdict_ms"] = round(1000 * verdict_delay, 1)
        log.info("a call ended", extra=fields)
