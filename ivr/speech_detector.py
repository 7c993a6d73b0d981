"""Which frames of a line hold speech."""

import numpy as np
import webrtcvad

from ivr.playout import FRAME_BYTES
from verifier.audio import SAMPLE_RATE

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
