"""Where a caller's speech starts and ends, by webrtcvad and by the clock."""

from collections import deque

import numpy as np
import webrtcvad

from ivr.playout import FRAME, FRAME_BYTES
from verifier.audio import SAMPLE_RATE, Seconds

MARGIN: Seconds = 0.2
END_SILENCE: Seconds = 0.5
LONGEST_TURN: Seconds = 30
# Network jitter holds frames back for less than this. After a longer gap they were never sent.
LONGEST_JITTER: Seconds = 0.3

_MARGIN_FRAMES = round(MARGIN / FRAME)
_LONGEST_BYTES = round(LONGEST_TURN / FRAME) * FRAME_BYTES
_ONSET_FRAMES = 3
_NOISE_FRAMES = 150
_NOISE_UPDATE_FRAMES = 10
_ABOVE_NOISE = 10 ** (7 / 10)
_VAD_MODE = 1
# While frames flow they, not the clock, should end a word, so that the same audio is always cut alike.
_CLOCK_GRACE: Seconds = 0.1


class Endpointer:
    """One for each call, fed from its first frame: webrtcvad and the noise floor both adapt to the line."""

    def __init__(self) -> None:
        self._vad = webrtcvad.Vad(_VAD_MODE)
        self._unframed = b""
        self._powers: deque[float] = deque(maxlen=_NOISE_FRAMES)
        self._frames_seen = 0
        self._threshold = 0.0
        self._run = 0
        self._before: deque[bytes] = deque(maxlen=_MARGIN_FRAMES)
        self._turn: bytearray | None = None
        self._audio_at: Seconds = 0
        self._speech_at: Seconds = 0
        self._speech_start: int | None = None  # these three count frames from the start of the turn
        self._speech_end = 0
        self._judged_end = 0
        self.opened_at: Seconds = 0  # the time of the turn's first sample

    def open(self, now: Seconds) -> None:
        """Start keeping audio, from one margin ago."""
        if now - self._audio_at > LONGEST_JITTER:
            self._before.clear()
        self._turn = bytearray(b"".join(self._before).rjust(_MARGIN_FRAMES * FRAME_BYTES, b"\0"))
        self.opened_at = now - MARGIN
        self._audio_at = now
        self._speech_start = None
        self._speech_end = self._judged_end = 0

    def close(self) -> None:
        self._turn = None

    def feed(self, pcm: bytes, now: Seconds) -> None:
        if not pcm:
            return
        self._fill_gap(now, arriving=len(pcm))
        self._audio_at = now
        pcm = self._unframed + pcm
        whole = len(pcm) - len(pcm) % FRAME_BYTES
        self._unframed = pcm[whole:]
        frames = np.frombuffer(pcm, "<i2", whole // 2).astype(np.float32).reshape(-1, FRAME_BYTES // 2)
        # Differences weigh rumble down. Over one sample, not two, they would also let a line's hiss hide a deep voice.
        change = frames[:, 2:] - frames[:, :-2]
        for start, power in zip(range(0, whole, FRAME_BYTES), np.vecdot(change, change).tolist(), strict=True):
            self._take_frame(pcm[start : start + FRAME_BYTES], power, now)

    @property
    def has_new_speech(self) -> bool:
        return self._speech_end > self._judged_end

    @property
    def speech_end(self) -> int:
        """Moves on whenever the caller makes another sound."""
        return self._speech_end

    def speech_has_paused(self, now: Seconds) -> bool:
        """For long enough that `cut` has its whole margin."""
        return self._is_quiet_for(MARGIN, now)

    def speech_has_ended(self, now: Seconds) -> bool:
        return self._is_quiet_for(END_SILENCE, now)

    def cut(self, now: Seconds) -> tuple[bytes, slice]:
        """The turn's audio so far, and the samples in it that hold speech, with margins."""
        self._fill_gap(now)
        first, last = max(0, (self._speech_start or 0) - _MARGIN_FRAMES), self._speech_end + _MARGIN_FRAMES
        return bytes(self._turn or b""), slice(first * FRAME_BYTES // 2, last * FRAME_BYTES // 2)

    def mark_judged(self) -> None:
        self._judged_end = self._speech_end

    def forget_judged(self) -> None:
        """What was judged last was not the caller's answer, so leave it out of the next cut."""
        self._speech_start = self._judged_end + _MARGIN_FRAMES if self.has_new_speech else None

    def _is_quiet_for(self, length: Seconds, now: Seconds) -> bool:
        quiet_frames = len(self._turn or b"") // FRAME_BYTES - self._speech_end
        return quiet_frames >= length / FRAME or now - self._speech_at > END_SILENCE + _CLOCK_GRACE

    def _fill_gap(self, now: Seconds, arriving: int = 0) -> None:
        if self._turn is None or now - self._audio_at <= LONGEST_JITTER:
            return
        due = min(_LONGEST_BYTES, 2 * round((now - self.opened_at) * SAMPLE_RATE) - arriving)
        self._turn += bytes(max(0, due - len(self._turn)) // FRAME_BYTES * FRAME_BYTES)

    def _take_frame(self, frame: bytes, power: float, now: Seconds) -> None:
        # webrtcvad alone takes a car or a fan for speech, for as long as it lasts.
        loud = self._rises_above_noise(power)
        self._run = self._run + 1 if self._vad.is_speech(frame, SAMPLE_RATE) and loud else 0
        self._before.append(frame)
        if self._turn is None or len(self._turn) >= _LONGEST_BYTES:
            return
        self._turn += frame
        if self._run >= _ONSET_FRAMES:
            self._speech_end = len(self._turn) // FRAME_BYTES
            self._speech_at = now
            if self._speech_start is None:
                self._speech_start = self._speech_end - self._run

    def _rises_above_noise(self, power: float) -> bool:
        self._powers.append(power)
        if self._frames_seen % _NOISE_UPDATE_FRAMES == 0:
            self._threshold = sorted(self._powers)[len(self._powers) // 4] * _ABOVE_NOISE
        self._frames_seen += 1
        return power > self._threshold
