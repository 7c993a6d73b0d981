"""Where a caller's speech starts and ends, by webrtcvad and by the clock."""

import math
from array import array

import numpy as np
import webrtcvad

from ivr.audio import FRAME, FRAME_BYTES
from verifier.audio import SAMPLE_RATE, Seconds

MARGIN: Seconds = 0.2
END_SILENCE: Seconds = 0.5
LONGEST_TURN: Seconds = 30
# Network jitter holds frames back for less than this. After a longer gap they were never sent.
LONGEST_JITTER: Seconds = 0.3

_FRAME_SAMPLES = FRAME_BYTES // 2
_MARGIN_FRAMES = round(MARGIN / FRAME)
_END_FRAMES = round(END_SILENCE / FRAME)
_MARGIN_BYTES = _MARGIN_FRAMES * FRAME_BYTES
_LONGEST_BYTES = round(LONGEST_TURN / FRAME) * FRAME_BYTES
_ONSET_FRAMES = 3  # fewer in a row are a click, not speech
# While frames flow they, not the clock, should end a word, so that the same audio is always cut alike.
_END_BY_CLOCK: Seconds = END_SILENCE + 0.1
_VAD_MODE = 1
# The noise floor is the lower quartile of the powers of this many frames.
_NOISE_FRAMES = 150
_NOISE_UPDATE_FRAMES = 25
_ABOVE_NOISE = 10 ** (7 / 10)


class SpeechDetector:
    """Finds the frames that hold speech: those that are well above the line's noise, and that webrtcvad accepts.

    webrtcvad alone takes a car or a fan for speech, for as long as it lasts.
    """

    def __init__(self) -> None:
        self._vad = webrtcvad.Vad(_VAD_MODE)
        self._vad_hears_speech = True
        self._powers = array("f")
        self._frames_seen = 0
        self._threshold = 0.0
        self._run = 0

    def runs_of_speech(self, pcm: bytes) -> list[tuple[int, int]]:
        """Each frame of speech in `pcm`, which holds whole frames: its number, and the length of its run so far."""
        frames = np.ndarray((len(pcm) // FRAME_BYTES, _FRAME_SAMPLES), "<i2", pcm).astype(np.float32)
        # Differences weigh rumble down. Over one sample, not two, they would also let a line's hiss hide a deep voice.
        change = frames[:, 2:] - frames[:, :-2]
        runs = []
        for number, power in enumerate(np.vecdot(change, change).tolist()):
            self._powers.append(power)
            if (self._frames_seen + number) % _NOISE_UPDATE_FRAMES == 0:
                del self._powers[:-_NOISE_FRAMES]
                self._threshold = np.sort(self._powers).item(len(self._powers) // 4) * _ABOVE_NOISE
            is_loud = power > self._threshold
            # webrtcvad needs quiet frames only until it calls one noise: they teach it the line, and end its hangover.
            if is_loud or self._vad_hears_speech:
                frame = pcm[number * FRAME_BYTES : (number + 1) * FRAME_BYTES]
                self._vad_hears_speech = self._vad.is_speech(frame, SAMPLE_RATE, _FRAME_SAMPLES)
            self._run = self._run + 1 if is_loud and self._vad_hears_speech else 0
            if self._run >= _ONSET_FRAMES:
                runs.append((number, self._run))
        self._frames_seen += len(frames)
        return runs


class Endpointer:
    """Cuts a caller's turns out of a call's audio. A call has one, and feeds it from its first frame."""

    def __init__(self) -> None:
        self._detector = SpeechDetector()
        self._unread = bytearray()
        self._before = b""  # the last margin of audio that was read
        self._turn: bytearray | None = None
        self._opened_at: Seconds = 0  # the time of the turn's first sample
        self._audio_at: Seconds = 0
        self._speech_at: Seconds = 0
        self._speech_start: int | None = None  # these three count frames from the start of the turn
        self._speech_end = 0
        self._judged_end = 0

    def open(self, now: Seconds) -> None:
        """Start a turn, with the audio from one margin ago."""
        if self._unread:
            self._detector.runs_of_speech(self._read_frames())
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
        """Take audio that ends at `now`. Between turns it is only kept, as much as the next one's noise floor needs."""
        if not pcm:
            return
        self._fill_gap(now, arriving=len(pcm))
        self._audio_at = now
        self._unread += pcm
        if self._turn is None:
            del self._unread[: max(0, len(self._unread) // FRAME_BYTES - _NOISE_FRAMES) * FRAME_BYTES]
            return
        frames = self._read_frames()
        position = len(self._turn) // FRAME_BYTES
        self._turn += frames[: _LONGEST_BYTES - len(self._turn)]
        for number, run in self._detector.runs_of_speech(frames):
            if (end := position + number + 1) * FRAME_BYTES <= len(self._turn):
                self._speech_end = end
                self._speech_at = now - (len(frames) // FRAME_BYTES - number - 1) * FRAME
                if self._speech_start is None:
                    self._speech_start = end - run

    @property
    def has_new_speech(self) -> bool:
        return self._speech_end > self._judged_end

    @property
    def speech_end(self) -> int:
        """The frame of the turn at which speech last stopped. It moves on whenever the caller makes another sound."""
        return self._speech_end

    def speech_has_paused(self, now: Seconds) -> bool:
        """Whether the caller has been quiet for long enough that `cut` has its whole margin."""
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
        first = max(0, (self._speech_start or 0) - _MARGIN_FRAMES)
        last = self._speech_end + _MARGIN_FRAMES
        return bytes((self._turn or b"")[first * FRAME_BYTES : last * FRAME_BYTES]), self._opened_at + first * FRAME

    def mark_judged(self) -> None:
        self._judged_end = self._speech_end

    def forget_judged(self) -> None:
        """Leave what was judged last out of the next cut, because it was not the caller's answer."""
        self._speech_start = self._judged_end + _MARGIN_FRAMES if self.has_new_speech else None

    def _read_frames(self) -> bytes:
        frames = bytes(self._unread[: len(self._unread) // FRAME_BYTES * FRAME_BYTES])
        del self._unread[: len(frames)]
        self._before = (self._before + frames)[-_MARGIN_BYTES:]
        return frames

    def _is_quiet_for(self, frames: int, now: Seconds) -> bool:
        return self._quiet_frames() >= frames or now - self._speech_at > _END_BY_CLOCK

    def _quiet_frames(self) -> int:
        return len(self._turn or b"") // FRAME_BYTES - self._speech_end

    def _fill_gap(self, now: Seconds, arriving: int = 0) -> None:
        if self._turn is None or now - self._audio_at <= LONGEST_JITTER:
            return
        due = min(_LONGEST_BYTES, 2 * round((now - self._opened_at) * SAMPLE_RATE) - arriving)
        self._turn += bytes(max(0, due - len(self._turn)) // FRAME_BYTES * FRAME_BYTES)
