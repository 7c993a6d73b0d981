"""Uploaded recordings."""

from anyio import CapacityLimiter

from ivr.recordings import LONGEST_ATTEMPT
from verifier.audio import Samples
from verifier.audio_files import decode_audio
from verifier.errors import InputError


class Uploads:
    """Few are worked on at once, so that they leave the processor to live calls."""

    def __init__(self) -> None:
        self.verifying, self.enrolling = CapacityLimiter(1), CapacityLimiter(1)


def decode(audio: bytes, channel: int | None, name: str = "the recording") -> Samples:
    """Called before the challenge is spent, so a file that is refused costs its speaker nothing.

    The attempt is not given back instead, or sending rubbish would be a free way to draw other digits.
    """
    try:
        return decode_audio(audio, name, channel, LONGEST_ATTEMPT)
    except InputError as error:
        raise InputError(f"{error}. This has not used up the challenge: answer it again before it expires") from error
