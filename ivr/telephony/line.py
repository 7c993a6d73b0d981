"""One AudioSocket connection, as a source of events and a sink for audio."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from typing import cast

from ivr.events import Audio, Event, HungUp, Key
from ivr.playout import FRAME, FRAME_BYTES, Playout
from ivr.telephony.frames import FrameParser, Kind, encode
from verifier.audio import Seconds

CLOSING_TIME: Seconds = 2
_BYTES_PER_SECOND = FRAME_BYTES / FRAME
_MOST_AHEAD: Seconds = 10  # of twice real time
_LEAST_COST = 40  # bytes, so that a flood of empty frames counts too
_KEYS = frozenset(bytes([key]) for key in b"0123456789*#ABCD")

log = logging.getLogger(__name__)


class Line(asyncio.Protocol):
    def __init__(self, on_connected: Callable[["Line"], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self.call_id: asyncio.Future[str | None] = self._loop.create_future()  # None if the line closes first
        self.playout = Playout()
        self.listener: Callable[[Event], None] | None = None
        self.is_open = True
        self.peer = ""
        self._on_connected = on_connected
        self._parser = FrameParser()
        self._connected_at = self._loop.time()
        self._received = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # asyncio sets TCP_NODELAY itself.
        self._transport = cast(asyncio.Transport, transport)
        self.peer = (transport.get_extra_info("peername") or [""])[0]
        self._on_connected(self)

    def data_received(self, data: bytes) -> None:
        if not self.is_open:
            return
        allowance = (2 * (self._loop.time() - self._connected_at) + _MOST_AHEAD) * _BYTES_PER_SECOND
        for kind, payload in self._parser.feed(data):
            self._received += max(len(payload), _LEAST_COST)
            if self._received > allowance:
                self._drop("it sends far faster than real time")
            else:
                self._on_frame(kind, payload)
            if not self.is_open:
                return

    def pause_writing(self) -> None:
        self._drop("it does not read")

    def connection_lost(self, error: Exception | None) -> None:
        self._end()

    def send_frame(self) -> None:
        if self.is_open and not self._transport.is_closing():
            self._transport.write(encode(Kind.AUDIO, self.playout.next_frame()))

    def hand_back(self) -> None:
        """Return the call to the dialplan. Closing with input unread would reset the connection, so Asterisk closes."""
        if self.is_open:
            self._transport.write(encode(Kind.HANG_UP))
            self._loop.call_later(CLOSING_TIME, self._transport.abort)
            self._end()

    def _on_frame(self, kind: int, payload: bytes) -> None:
        if not self.call_id.done():
            if kind == Kind.UUID and len(payload) == 16:
                self.call_id.set_result(str(uuid.UUID(bytes=payload)))
            else:
                self._drop("it is not AudioSocket")
        elif kind == Kind.AUDIO and len(payload) % 2 == 0:
            if self.listener and payload:
                self.listener(Audio(payload))
        elif kind == Kind.KEY:
            if self.listener and payload in _KEYS:
                self.listener(Key(payload.decode()))
        elif kind in (Kind.HANG_UP, Kind.ERROR):
            self._transport.close()
            self._end()
        else:
            self._drop(f"a frame of type {kind:#04x} and {len(payload)} bytes is not 8 kHz audio or a key")

    def _drop(self, why: str) -> None:
        log.warning("dropped a connection from %s: %s", self.peer, why)
        self._transport.abort()
        self._end()

    def _end(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        if not self.call_id.done():
            self.call_id.set_result(None)
        if self.listener:
            self.listener(HungUp())
