"""A call's audio, 8 kHz s16le in frames of 20 ms: its prompts, finding the caller's speech, and removing echo."""

from collections.abc import Sequence

from verifier.audio import Seconds

FRAME: Seconds = 0.02
FRAME_BYTES = 320
SILENCE = bytes(FRAME_BYTES)
LONGEST_DELAY: Seconds = 1.5  # after which a prompt can still come back as an echo

Played = Sequence[tuple[Seconds, bytes]]  # prompts as PCM, timed from the first sample that was heard
