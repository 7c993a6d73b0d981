"""Telephone speech from Piper voices. Needs the `voices` dependency group; nothing imports this during a call."""

import numpy as np
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from verifier.audio import SAMPLE_RATE, Samples
from verifier.audio.channel import speech_level

_LEVEL = 0.09  # about -21 dB of full scale
_SILENCE_BELOW_PEAK = 10 ** (-46 / 20)
_BLOCK = SAMPLE_RATE // 100
_SENTENCE_PAUSE = np.zeros(SAMPLE_RATE // 4, np.float32)


class Voice:
    def __init__(self, name: str, seed: int = 0) -> None:
        """`name` is one of rhasspy/piper-voices, such as en_US-ljspeech-medium."""
        locale, speaker, quality = name.split("-")
        path = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}.onnx"
        onnxruntime.set_seed(seed)
        self._piper = PiperVoice.load(
            hf_hub_download("rhasspy/piper-voices", path), hf_hub_download("rhasspy/piper-voices", f"{path}.json")
        )

    def say(self, text: str, slowness: float = 1, variation: float = 0.5) -> Samples:
        config = SynthesisConfig(length_scale=slowness, noise_scale=variation, noise_w_scale=variation)
        pieces = []
        for sentence in self._piper.synthesize(text, config):
            pieces += [_trim(soxr.resample(sentence.audio_float_array, sentence.sample_rate, SAMPLE_RATE))]
            pieces += [_SENTENCE_PAUSE]
        samples: Samples = np.concatenate(pieces[:-1])
        return samples * np.float32(min(_LEVEL / speech_level(samples), 0.8 / float(abs(samples).max())))


def _trim(samples: Samples) -> Samples:
    levels = samples[: len(samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).std(axis=1)
    loud = np.flatnonzero(levels > levels.max() * _SILENCE_BELOW_PEAK)
    return samples[max(0, loud[0] - 2) * _BLOCK : (loud[-1] + 3) * _BLOCK]
