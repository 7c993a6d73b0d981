"""Turns a session's actions into the frames that a driver sends."""

from collections.abc import Sequence

from ivr.actions import Action, Play, StopPlaying
from verifier.audio import Seconds

FRAME: Seconds = 0.02
FRAME_BYTES = 320
SILENCE = bytes(FRAME_BYTES)
LONGEST_DELAY: Seconds = 1.5  # after which a prompt can still come back as an echo

Played = Sequence[tuple[Seconds, bytes]]  # prompts as PCM, timed from the first sample that was heard


class Playout:
    """The prompt that is being played, frame by frame."""

    def __init__(self) -> None:
        self._pcm = b""
        self._position = 0

    def apply(self, action: Action) -> None:
        """Takes every action, and ignores those that are not about playing."""
        if isinstance(action, Play | StopPlaying):
            self._pcm = action.pcm if isinstance(action, Play) else b""
            self._position = 0

    def next_frame(self) -> bytes:
        """The next 20 ms, silent between prompts."""
        frame = self._pcm[self._position : self._position + FRAME_BYTES]
        self._position += FRAME_BYTES
        return frame.ljust(FRAME_BYTES, b"\0") if frame else SILENCE
