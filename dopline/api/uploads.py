"""Uploaded recordings."""

import io

import numpy as np
import soundfile
import soxr
from anyio import CapacityLimiter

from ivr.recordings import LONGEST_ATTEMPT
from verifier.audio import SAMPLE_RATE, Samples
from verifier.errors import InputError

_HIGHEST_RATE = 48_000


class Uploads:
    """Few are worked on at once, so that they leave the processor to live calls."""

    def __init__(self) -> None:
        self.verifying, self.enrolling = CapacityLimiter(1), CapacityLimiter(1)


def decode(audio: bytes, name: str = "the recording") -> Samples:
    """In memory: a voice is never on the disk in the clear."""
    try:
        with soundfile.SoundFile(io.BytesIO(audio)) as file:
            rate = file.samplerate
            if file.channels != 1 or not SAMPLE_RATE <= rate <= _HIGHEST_RATE:
                raise InputError(f"{name} must be mono, at 8 to 48 kHz; it has {file.channels} channel(s) at {rate} Hz")
            samples = file.read(round(LONGEST_ATTEMPT * rate) + 1, dtype="float32")
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name} is not a WAV, FLAC, Ogg or MP3 file: {error.error_string}") from error
    if len(samples) > LONGEST_ATTEMPT * rate:
        raise InputError(f"{name} is longer than the limit of {LONGEST_ATTEMPT:.0f} s")
    if not np.isfinite(samples).all():
        raise InputError(f"{name} holds samples that are not numbers")
    samples = samples.clip(-1, 1)
    return np.asarray(soxr.resample(samples, rate, SAMPLE_RATE) if rate > SAMPLE_RATE else samples)
