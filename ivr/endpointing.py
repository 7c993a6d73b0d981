"""Where a caller's speech starts and ends, by webrtcvad and by the clock."""

import math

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
_END_FRAMES = round(END_SILENCE / FRAME)
_MARGIN_BYTES = _MARGIN_FRAMES * FRAME_BYTES
_LONGEST_BYTES = round(LONGEST_TURN / FRAME) * FRAME_BYTES
_ONSET_FRAMES = 3
# While frames flow they, not the clock, should end a word, so that the same audio is always cut alike.
_END_BY_CLOCK: Seconds = END_SILENCE + 0.1
_FRAME_SAMPLES = FRAME_BYTES // 2
_VAD_MODE = 1
_NOISE_FRAMES = 150
_NOISE_UPDATE_FRAMES = 10
_ABOVE_NOISE = 10 ** (7 / 10)


class SpeechDetector:
    """webrtcvad alone takes a car or a fan for speech, for as long as it lasts, so a frame must be loud as well."""

    def __init__(self) -> None:
        self._vad = webrtcvad.Vad(_VAD_MODE)
        self._powers = np.zeros(0, np.float32)
        self._frames_to_update = 0
        self._threshold = 0.0
        self._run = 0

    def runs_of_speech(self, pcm: bytes) -> list[int]:
        """For each frame, how many in a row have held speech.

        It takes whole frames, and every one of the call: webrtcvad and the noise floor both adapt to the line.
        """
        frames = np.frombuffer(pcm, "<i2").astype(np.float32).reshape(-1, _FRAME_SAMPLES)
        # Differences weigh rumble down. Over one sample, not two, they would also let a line's hiss hide a deep voice.
        change = frames[:, 2:] - frames[:, :-2]
        powers, earlier = np.vecdot(change, change), self._powers[-_NOISE_FRAMES:]
        self._powers = np.concatenate((earlier, powers))
        runs, is_voice = [], self._vad.is_speech
        for number, power in enumerate(powers.tolist()):
            if not self._frames_to_update:
                self._update_threshold(len(earlier) + number + 1)
            self._frames_to_update -= 1
            frame = pcm[number * FRAME_BYTES : (number + 1) * FRAME_BYTES]
            self._run = self._run + 1 if is_voice(frame, SAMPLE_RATE, _FRAME_SAMPLES) and power > self._threshold else 0
            runs.append(self._run)
        return runs

    def _update_threshold(self, end: int) -> None:
        recent = self._powers[max(0, end - _NOISE_FRAMES) : end].copy()
        recent.sort()
        self._threshold = recent.item(len(recent) // 4) * _ABOVE_NOISE
        self._frames_to_update = _NOISE_UPDATE_FRAMES


class Endpointer:
    """One for each call, fed from its first frame."""

    def __init__(self) -> None:
        self._detector = SpeechDetector()
        self._unframed = b""
        self._before = b""
        self._turn: bytearray | None = None
        self._opened_at: Seconds = 0  # the time of the turn's first sample
        self._audio_at: Seconds = 0
        self._speech_at: Seconds = 0
        self._speech_start: int | None = None  # these three count frames from the start of the turn
        self._speech_end = 0
        self._judged_end = 0

    def open(self, now: Seconds) -> None:
        """Start keeping audio, from one margin ago."""
        if now - self._audio_at > LONGEST_JITTER:
            self._before = b""
        self._turn = bytearray(self._before.rjust(_MARGIN_BYTES, b"\0"))
        self._opened_at = now - MARGIN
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
        pcm, self._unframed = pcm[:whole], pcm[whole:]
        self._before = (self._before + pcm)[-_MARGIN_BYTES:]
        runs = self._detector.runs_of_speech(pcm)
        if self._turn is not None:
            position = len(self._turn) // FRAME_BYTES
            self._turn += pcm[: _LONGEST_BYTES - len(self._turn)]
            self._find_speech(runs[: len(self._turn) // FRAME_BYTES - position], position, now)

    @property
    def has_new_speech(self) -> bool:
        return self._speech_end > self._judged_end

    @property
    def speech_end(self) -> int:
        """Moves on whenever the caller makes another sound."""
        return self._speech_end

    def speech_has_paused(self, now: Seconds) -> bool:
        """For long enough that `cut` has its whole margin."""
        return self._is_quiet_for(_MARGIN_FRAMES, now)

    def speech_has_ended(self, now: Seconds) -> bool:
        return self._is_quiet_for(_END_FRAMES, now)

    def next_change(self, now: Seconds) -> Seconds:
        """The earliest time at which the speech so far can pause or end. Later speech cannot do so within MARGIN."""
        if self._turn is None or not self.has_new_speech or self.speech_has_ended(now):
            return math.inf
        quiet = self._quiet_frames()
        to_come = (_MARGIN_FRAMES if quiet < _MARGIN_FRAMES else _END_FRAMES) - quiet
        return min(now + (to_come - 0.5) * FRAME, self._speech_at + _END_BY_CLOCK)

    def cut(self, now: Seconds) -> tuple[bytes, Seconds]:
        """The turn's speech so far, with margins, and the time of its first sample."""
        self._fill_gap(now)
        first, last = max(0, (self._speech_start or 0) - _MARGIN_FRAMES), self._speech_end + _MARGIN_FRAMES
        return bytes((self._turn or b"")[first * FRAME_BYTES : last * FRAME_BYTES]), self._opened_at + first * FRAME

    def mark_judged(self) -> None:
        self._judged_end = self._speech_end

    def forget_judged(self) -> None:
        """What was judged last was not the caller's answer, so leave it out of the next cut."""
        self._speech_start = self._judged_end + _MARGIN_FRAMES if self.has_new_speech else None

    def _is_quiet_for(self, frames: int, now: Seconds) -> bool:
        return self._quiet_frames() >= frames or now - self._speech_at > _END_BY_CLOCK

    def _quiet_frames(self) -> int:
        return len(self._turn or b"") // FRAME_BYTES - self._speech_end

    def _fill_gap(self, now: Seconds, arriving: int = 0) -> None:
        if self._turn is None or now - self._audio_at <= LONGEST_JITTER:
            return
        due = min(_LONGEST_BYTES, 2 * round((now - self._opened_at) * SAMPLE_RATE) - arriving)
        self._turn += bytes(max(0, due - len(self._turn)) // FRAME_BYTES * FRAME_BYTES)

    def _find_speech(self, runs: list[int], position: int, now: Seconds) -> None:
        for end, run in enumerate(runs, position + 1):
            if run >= _ONSET_FRAMES:
                self._speech_end = end
                self._speech_at = now - (position + len(runs) - end) * FRAME
                if self._speech_start is None:
                    self._speech_start = end - run
