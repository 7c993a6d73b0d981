"""Speech as it is stored: for each take, two lengths in bytes, then its digits and its samples."""

import struct
from collections.abc import Sequence

from verifier.answer import Take
from verifier.audio import from_pcm, to_pcm

_LENGTHS = struct.Struct(">II")


def pack_takes(takes: Sequence[Take]) -> bytes:
    pieces = ((take.digits.encode("ascii"), to_pcm(take.samples)) for take in takes)
    return b"".join(_LENGTHS.pack(len(digits), len(pcm)) + digits + pcm for digits, pcm in pieces)


def unpack_takes(data: bytes) -> list[Take]:
    takes, end = [], 0
    while end < len(data):
        digits_length, pcm_length = _LENGTHS.unpack_from(data, end)
        start = end + _LENGTHS.size
        middle, end = start + digits_length, start + digits_length + pcm_length
        takes.append(Take(from_pcm(data[middle:end]), data[start:middle].decode("ascii")))
    return takes
