"""AudioSocket, by which Asterisk sends a call's audio and keys: its frames, and one connection.

Its socket is read only when its session is due. With hundreds of calls, that costs far less than reading each frame.
"""

import asyncio
import logging
import socket
import struct
import uuid
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache

from ivr.audio import FRAME, FRAME_BYTES
from ivr.session.actions import Playout
from ivr.session.events import Audio, Event, HungUp, KeyPress, Listener, Tick
from verifier.audio import Seconds

CLOSING_TIME: Seconds = 2
_HEADER = struct.Struct(">BH")
_READ_BYTES = 16384  # on each beat, so that a flood cannot take the other calls' time
_SEND_BUFFER = 32768
_KEYS = frozenset(bytes([key]) for key in b"0123456789*#ABCD")
_TICK = Tick()
_BYTES_PER_SECOND = 2 * FRAME_BYTES / FRAME  # twice real time
_HEAD_START: Seconds = 5
_LEAST_COST = 40  # bytes, so that a flood of empty messages counts too

log = logging.getLogger(__name__)


class Kind(IntEnum):
    HANG_UP = 0x00
    UUID = 0x01
    KEY = 0x03
    AUDIO = 0x10  # 8 kHz s16le
    ERROR = 0xFF


def encode(kind: int, payload: bytes = b"") -> bytes:
    """Send it in one write: Asterisk drops the call if a payload trails its header by 5 ms."""
    return _HEADER.pack(kind, len(payload)) + payload


_AUDIO = Kind.AUDIO.value
_AUDIO_HEADER = _HEADER.pack(_AUDIO, FRAME_BYTES)
_USUAL_SIZE = _HEADER.size + FRAME_BYTES


@lru_cache
def _usual_frames(count: int) -> struct.Struct:
    return struct.Struct(f"{_HEADER.size}s{FRAME_BYTES}s" * count)


class FrameParser:
    """Takes bytes however TCP cut them up. It never holds more than one unfinished frame, of 64 kB at most."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """Each whole frame's kind and payload."""
        data = self._unfinished + data
        frames = []
        position = 0
        while len(data) - position >= _HEADER.size:
            kind, length = _HEADER.unpack_from(data, position)
            end = position + _HEADER.size + length
            if end > len(data):
                break
            frames.append((kind, data[end - length : end]))
            position = end
        self._unfinished = data[position:]
        return frames

    def feed_usual(self, data: bytes) -> bytes:
        """A quick way for nearly every read: the audio, if `data` is just whole frames of 20 ms. Otherwise nothing."""
        count, rest = divmod(len(data), _USUAL_SIZE)
        if rest or self._unfinished:
            return b""
        fields = _usual_frames(count).unpack(data)
        return b"".join(fields[1::2]) if fields[::2] == (_AUDIO_HEADER,) * count else b""


class Allowance:
    """How much a caller may send."""

    def __init__(self, now: Seconds) -> None:
        self._spent_until = now - _HEAD_START

    def covers(self, size: int, messages: int, now: Seconds) -> bool:
        """Charges for what has just arrived."""
        self._spent_until += max(size, _LEAST_COST * messages) / _BYTES_PER_SECOND
        return self._spent_until <= now


class AudioSocket:
    """One connection from Asterisk, as a source of events and a sink for audio."""

    def __init__(self, connection: socket.socket, peer: str) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self.call_id: asyncio.Future[str | None] = loop.create_future()  # None if the leg closes first
        self.playout = Playout(_AUDIO_HEADER)
        self.listener: Listener | None = None
        self.is_open = True  # the caller is there, and has not been handed back
        self.is_closed = False  # the socket is closed, which may be a while after the call has ended
        self.read_by: Seconds = 0
        self.peer = peer
        self._socket = connection
        self._parser = FrameParser()
        self._now = loop.time()
        self._allowance = Allowance(self._now)
        self._close_by: Seconds = 0
        connection.setblocking(False)
        with suppress(OSError):  # the peer has gone already, which the first read will show
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)

    def send(self, frame: bytes) -> None:
        try:
            if self._socket.send(frame) < len(frame):
                raise BlockingIOError
        except BlockingIOError:
            self._drop("it does not read")
        except OSError:
            self.close()

    def poll(self, now: Seconds) -> None:
        """Due at `read_by`, until `is_closed`. The listener hears of whatever came, or else of the time."""
        self._now = now
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            data = None
        except OSError:
            data = b""
        if data == b"" or (not self.is_open and now > self._close_by):
            self.close()
        elif self.is_open:
            if not (data and self._take(data)) and self.is_open:
                self._pass_on(_TICK, now)
            if data and len(data) == _READ_BYTES:
                self.read_by = 0

    def tell(self, event: Event) -> None:
        now = self._loop.time()
        if self.is_open and now - self._now > FRAME:
            self.poll(now)
        self._pass_on(event, now)

    def hand_back(self) -> None:
        """Return the call to the dialplan. Closing with input unread would reset the connection, so Asterisk closes."""
        if self.is_open:
            self.send(encode(Kind.HANG_UP))
            self._close_by = self._loop.time() + CLOSING_TIME
            self._end(by_server=True)

    def close(self) -> None:
        self.is_closed = True
        self._socket.close()
        self._end()

    def _take(self, data: bytes) -> bool:
        """Whether the listener was told anything."""
        pcm = self._parser.feed_usual(data) if self.listener else b""
        frames = [] if pcm else self._parser.feed(data)
        if not self._allowance.covers(len(data), len(frames), self._now):
            self._drop("it sends far faster than real time")
            return False
        if pcm:
            self._pass_on(Audio(pcm), self._now)
            return True
        told = False
        if len(frames) > 1 and all(kind == _AUDIO and len(payload) % 2 == 0 for kind, payload in frames):
            frames = [(_AUDIO, b"".join([payload for _, payload in frames]))]
        for kind, payload in frames:
            if event := self._read_frame(kind, payload):
                self._pass_on(event, self._now)
                told = True
            if not self.is_open:
                break
        return told

    def _read_frame(self, kind: int, payload: bytes) -> Event | None:
        if not self.call_id.done():
            if kind == Kind.UUID and len(payload) == 16:
                self.call_id.set_result(str(uuid.UUID(bytes=payload)))
            else:
                self._drop("it is not AudioSocket")
        elif kind == _AUDIO and len(payload) % 2 == 0:
            return Audio(payload) if payload else None
        elif kind == Kind.KEY:
            return KeyPress(payload.decode()) if payload in _KEYS else None
        elif kind in (Kind.HANG_UP, Kind.ERROR):
            self.close()
        else:
            self._drop(f"a frame of type {kind:#04x} and {len(payload)} bytes is not 8 kHz audio or a key")
        return None

    def _drop(self, why: str) -> None:
        log.warning("dropped a connection from %s: %s", self.peer, why)
        self.close()

    def _end(self, by_server: bool = False) -> None:
        if not self.is_open:
            return
        self.is_open = False
        if not self.call_id.done():
            self.call_id.set_result(None)
        self._pass_on(HungUp(by_server), self._now)

    def _pass_on(self, event: Event, now: Seconds) -> None:
        due = self.listener(event, now) if self.listener else 0
        self.read_by = due if self.is_open else 0
