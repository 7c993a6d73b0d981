"""Calls from real SIP phones, through a real Asterisk and the dialplan that Dopline ships, to the real server."""

import asyncio
import itertools
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ivr.admin.setup import ASTERISK_FOLDER, set_up
from ivr.config import CONFIG_NAME, read_config
from ivr.results import CallRequest
from ivr.session.actions import Action, Finish
from ivr.telephony.ami import AmiConnection, Fields
from ivr.telephony.pbx import EVENT
from ivr.telephony.switchboard import FrameClock
from sim.backend import Backend, Traffic
from sim.callers.caller import Caller
from sim.rig.asterisk import AsteriskProcess, loopback_only
from sim.rig.sip_phone import SipPhone
from sim.transports.live import FEW_CALLS, DialplanResult, place_calls, running_server
from verifier.audio import Seconds

_WINDING_UP: Seconds = 10  # for events that trail a hang-up
_DIALPLAN = """
[phones]
include => dopline-example-callers
include => dopline-example-agents
exten => _[ve][a-z].,1,Gosub(dopline-${EXTEN},s,1(${DB(accounts/${CALLERID(num)})}))
 same => n,UserEvent(Returned,Result: ${DOPLINE_RESULT},Reason: ${DOPLINE_REASON},Account: ${DOPLINE_ACCOUNT})
 same => n,Hangup()
"""


@dataclass
class _Call:
    caller: Caller
    phone: SipPhone
    call_id: str = ""
    result: DialplanResult | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)  # the dialplan has gone on from its Gosub
    finished: asyncio.Event = field(default_factory=asyncio.Event)


class RealPbx:
    """Asterisk, loaded with the files that `dopline init` wrote in `installation`."""

    def __init__(self, installation: Path, scratch: Path, more_dialplan: str, more_manager: str) -> None:
        self.config = read_config(installation / CONFIG_NAME)
        files = {path.name: path.read_text("utf-8") for path in (installation / ASTERISK_FOLDER).iterdir()}
        self.process = AsteriskProcess(scratch / "pbx", files, _DIALPLAN + more_dialplan, more_manager)
        self.on_event: Callable[[Fields], None] = lambda fields: None  # sees every UserEvent
        self._scratch = scratch
        self._numbers = map(str, itertools.count(1000))
        self._calls: dict[str, _Call] = {}  # by the phone's number
        self._early: dict[str, list[Action]] = defaultdict(list)  # by the id of a call not yet matched to a phone
        self._clock = FrameClock(self._beat)

    async def start(self) -> None:
        await self.process.start()
        operator = self.process.operator
        self.operator = AmiConnection(operator.host, operator.port, self._on_event)
        await self.operator.open()
        await self.operator.request("Login", Username=operator.username, Secret=operator.secret)
        self._clock.start()

    def stop(self) -> None:
        self._clock.stop()
        self.process.stop()
        with suppress(AttributeError):  # it never started
            self.operator.close()

    def observe(self, call_id: str, action: Action) -> None:
        call = next((call for call in self._calls.values() if call.call_id == call_id), None)
        if call is None:
            self._early[call_id].append(action)
            return
        call.caller.observe(action)
        if isinstance(action, Finish):
            call.finished.set()

    async def call(self, caller: Caller) -> DialplanResult:
        """Go straight to the subroutine that the caller's request names."""
        number = next(self._numbers)
        if caller.request.account:
            await self.operator.request("DBPut", Family="accounts", Key=number, Val=caller.request.account)
        call = await self._dial(caller, _subroutine(caller.request), number, b"Caller")
        with suppress(TimeoutError):
            await asyncio.wait_for((call.finished if caller.hung_up else call.settled).wait(), _WINDING_UP)
        del self._calls[number]
        return call.result or DialplanResult("", "", "")

    async def dial(self, caller: Caller, extension: str, number: str, name: bytes = b"Caller") -> None:
        await self._dial(caller, extension, number, name)
        del self._calls[number]

    async def _dial(self, caller: Caller, extension: str, number: str, name: bytes) -> _Call:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            call = self._calls[number] = _Call(caller, SipPhone(Path(folder), number, name))
            await call.phone.call(extension)
        return call

    def _on_event(self, name: str, fields: Mapping[str, str]) -> None:
        if name != "UserEvent":
            return
        self.on_event(fields)
        call = self._calls.get(fields.get("CallerIDNum", ""))
        if call and fields["UserEvent"] == EVENT:
            call.call_id = fields["CallId"]
            for action in self._early.pop(call.call_id, []):
                self.observe(call.call_id, action)
        elif call and fields["UserEvent"] == "Returned":
            call.result = DialplanResult(fields["Result"], fields["Reason"], fields.get("Account", ""))
            call.settled.set()

    def _beat(self, deadline: Seconds) -> None:
        for call in self._calls.values():
            if call.phone.in_call:
                pcm, key = call.caller.exchange(call.phone.hear())
                call.phone.speak(pcm)
                if key:
                    call.phone.press(key)
                if call.caller.hung_up:
                    call.phone.hang_up()


def _subroutine(request: CallRequest) -> str:
    return f"{request.purpose}-vouched" if request.vouched else request.purpose


@asynccontextmanager
async def real_pbx(installation: Path, more_dialplan: str = "", more_manager: str = "") -> AsyncIterator[RealPbx]:
    """Use inside `loopback_only`."""
    # Asterisk's control socket needs a short path.
    with tempfile.TemporaryDirectory(prefix="pbx") as scratch:
        pbx = RealPbx(installation, Path(scratch), more_dialplan, more_manager)
        try:
            await pbx.start()
            yield pbx
        finally:
            pbx.stop()


def run_calls(backend: Backend, callers: Iterable[Caller], concurrent: int) -> Traffic:
    async def run(installation: Path) -> Traffic:
        async with (
            real_pbx(installation) as pbx,
            running_server(
                backend, pbx.config.server, pbx.config.ami[0], pbx.observe, concurrent > FEW_CALLS
            ) as server,
        ):
            return await place_calls(server, pbx.call, callers, concurrent)

    with tempfile.TemporaryDirectory() as installation, loopback_only():
        set_up(Path(installation) / CONFIG_NAME)
        return asyncio.run(run(Path(installation)))
