"""AudioSocket's frames: a type byte, a big-endian 16-bit length, and the payload."""

import struct
from enum import IntEnum

_HEADER = struct.Struct(">BH")


class Kind(IntEnum):
    HANG_UP = 0x00
    UUID = 0x01
    KEY = 0x03
    AUDIO = 0x10  # 8 kHz s16le
    ERROR = 0xFF


def encode(kind: int, payload: bytes = b"") -> bytes:
    """Send it in one write: Asterisk drops the call if a payload trails its header by 5 ms."""
    return _HEADER.pack(kind, len(payload)) + payload


class FrameParser:
    """Takes bytes however TCP cut them up. It never holds more than one unfinished frame, of 64 kB at most."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        data = self._unfinished + data
        frames, position = [], 0
        while len(data) - position >= _HEADER.size:
            kind, length = _HEADER.unpack_from(data, position)
            end = position + _HEADER.size + length
            if end > len(data):
                break
            frames.append((kind, data[end - length : end]))
            position = end
        self._unfinished = data[position:]
        return frames
