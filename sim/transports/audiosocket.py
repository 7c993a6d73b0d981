"""Calls over TCP to the real server, from a stand-in for Asterisk."""

import asyncio
import math
import socket
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from ivr.audio import FRAME, FRAME_BYTES
from ivr.audio.prompts import PromptSet
from ivr.session.actions import Action, Finish, Play, Question
from ivr.settings import ServerSettings
from ivr.telephony.audiosocket import FrameParser, Kind, encode
from ivr.telephony.server import Server
from ivr.telephony.switchboard import LATE, FrameClock
from sim.backend import Backend, Traffic
from sim.callers.caller import Caller
from sim.rig.stand_in_ami import StandInAmi
from sim.transports.live import FEW_CALLS, DialplanResult, FastLoop, place_calls, running_server
from verifier.audio import Seconds
from verifier.types import DIGITS

_PAUSE = bytes(6 * FRAME_BYTES)  # longer than that between the digits of a group
_KEPT_BYTES = 500 * FRAME_BYTES
_QUESTIONS = {"ask-account": Question.ACCOUNT, "ask-code": Question.CODE, "ask-consent": Question.CONSENT}
SILENCE_LIMIT: Seconds = 2  # Asterisk's, on frames from the server
_READ_BYTES = 16384
_WINDING_UP: Seconds = 30  # for a session whose caller has gone

Framing = Callable[[bytes, str], Iterable[bytes]]


class PromptDetector:
    """Tells which prompts were played from the audio alone, for callers whose server is in another process.

    It matches bytes, so it works over AudioSocket and not through a codec.
    """

    def __init__(self, prompts: PromptSet) -> None:
        self._sounds = {name: prompts.recordings[name].strip(b"\0") for name in (*DIGITS, *_QUESTIONS)}

    def feed(self, heard: bytearray, pcm: bytes) -> Play | None:
        """The question that has just ended. `heard` is one call's audio since its last pause."""
        if not heard and _PAUSE.startswith(pcm):
            return None
        heard += pcm
        if not heard.endswith(_PAUSE):
            del heard[:-_KEPT_BYTES]
            return None
        sound = bytes(heard)
        names = list[str]()
        heard.clear()
        while name := self._ending_of(sound := sound.rstrip(b"\0")):
            names.insert(0, name)
            sound = sound[: -len(self._sounds[name])]
        if not names:
            return None
        asks = _QUESTIONS.get(names[-1], Question.DIGITS)
        return Play("", b"", asks, "".join(names) if asks is Question.DIGITS else "")

    def _ending_of(self, sound: bytes) -> str:
        return next((name for name, whole in self._sounds.items() if sound.endswith(whole[-FRAME_BYTES:])), "")


def whole_frames(pcm: bytes, key: str) -> list[bytes]:
    """The writes that carry 20 ms of a caller."""
    return [encode(Kind.AUDIO, pcm) + (encode(Kind.KEY, key.encode()) if key else b"")]


class _Leg:
    """Asterisk's end of one AudioSocket connection. It reads on its own beat, so a frame can seem 20 ms later."""

    def __init__(self, pbx: "StandInPbx", caller: Caller, framing: Framing) -> None:
        self.caller = caller
        self.closed = asyncio.Event()
        self.finished = asyncio.Event()
        self._pbx = pbx
        self._framing = framing
        self._parser = FrameParser()
        self._heard = bytearray()
        self._loop = asyncio.get_running_loop()
        self._frame_due = math.inf
        self.socket = socket.socket()
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def connect(self, port: int) -> None:
        await self._loop.sock_connect(self.socket, ("127.0.0.1", port))
        self.socket.send(encode(Kind.UUID, uuid.UUID(self.caller.request.call_id).bytes))
        self._last_frame_at = self._loop.time()

    def beat(self, deadline: Seconds) -> None:
        try:
            if received := self._receive():
                self._last_frame_at = deadline
                if self._pbx.detector and (question := self._pbx.detector.feed(self._heard, received)):
                    self.caller.observe(question)
            for data in self._framing(*self.caller.exchange(received)):
                self.socket.sendall(data)
        except OSError:
            self.closed.set()
        if self.caller.hung_up or deadline - self._last_frame_at > SILENCE_LIMIT:
            self.closed.set()

    def _receive(self) -> bytes:
        """Raises ConnectionError when the server has ended the call."""
        try:
            data = self.socket.recv(_READ_BYTES)
        except BlockingIOError:
            return b""
        frames = self._parser.feed(data)
        now = self._loop.time()
        if not data or not all(kind == Kind.AUDIO and payload for kind, payload in frames):
            raise ConnectionError
        for _ in frames:
            self._pbx.frames += 1
            self._pbx.late_frames += now - self._frame_due > LATE
            self._frame_due = min(now, self._frame_due) + FRAME
        return b"".join([payload for _, payload in frames])


class StandInPbx:
    """Asterisk's part in calls. Callers follow theirs through `observe`, or for a server elsewhere, a `detector`."""

    server: Server
    port: int

    def __init__(self, detector: PromptDetector | None = None) -> None:
        self.ami = StandInAmi()
        self.detector = detector
        self.frames = self.late_frames = 0  # as they arrived here
        self._legs: dict[str, _Leg] = {}
        self._connected: set[_Leg] = set()
        self._clock = FrameClock(self._beat)

    async def __aenter__(self) -> Self:
        await self.ami.start()
        self._clock.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._clock.stop()
        await self.ami.stop()

    def observe(self, call_id: str, action: Action) -> None:
        if leg := self._legs.get(call_id):
            leg.caller.observe(action)
            if isinstance(action, Finish):
                leg.finished.set()

    async def call(self, caller: Caller, framing: Framing = whole_frames) -> DialplanResult:
        call_id = caller.request.call_id
        channel = f"StandIn/{call_id}"
        leg = self._legs[call_id] = _Leg(self, caller, framing)
        self.ami.announce(caller.request, channel)
        with leg.socket, suppress(ConnectionError):
            await leg.connect(self.port)
            self._connected.add(leg)
            await leg.closed.wait()
            self._connected.remove(leg)
        variables = self.ami.variables.pop(channel, {})
        with suppress(TimeoutError):
            await asyncio.wait_for(leg.finished.wait(), 0 if self.detector else _WINDING_UP)
        del self._legs[call_id]
        if f"DOPLINE_RESULT_{call_id}" not in variables:
            return DialplanResult("error", "no-result", "")
        return DialplanResult(*(variables[f"DOPLINE_{name}_{call_id}"] for name in ("RESULT", "REASON", "ACCOUNT")))

    def _beat(self, deadline: Seconds) -> None:
        for leg in self._connected:
            if not leg.closed.is_set():
                leg.beat(deadline)


@asynccontextmanager
async def stand_in_pbx(
    backend: Backend, max_calls: int = ServerSettings.max_calls, fork: bool = False
) -> AsyncIterator[StandInPbx]:
    """The real server and a stand-in PBX, connected, on free loopback ports."""
    listen = ServerSettings(port=0, max_calls=max_calls)
    async with StandInPbx() as pbx, running_server(backend, listen, pbx.ami.settings, pbx.observe, fork) as pbx.server:
        pbx.port = pbx.server.port
        yield pbx


def run_calls(backend: Backend, callers: Iterable[Caller], concurrent: int, speed: float | None = None) -> Traffic:
    """With a `speed`, the server and the callers share the clock of a `FastLoop`. Without, they keep real time."""

    async def run() -> Traffic:
        async with stand_in_pbx(backend, 2 * concurrent, fork=concurrent > FEW_CALLS) as pbx:
            return await place_calls(pbx.server, pbx.call, callers, concurrent)

    with asyncio.Runner(loop_factory=partial(FastLoop, speed) if speed else None) as runner:
        return runner.run(run())
