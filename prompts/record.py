"""Record every text in a prompts folder with Piper: `uv run --group voices python -m prompts.record [FOLDER]`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from ivr.audio.prompts import BUNDLED, read_texts
from verifier.audio import SAMPLE_RATE, Samples
from verifier.audio.channel import speech_level
from verifier.types import DIGITS

_LEVEL = 0.09  # about -21 dB of full scale
_SILENCE_BELOW_PEAK = 10 ** (-46 / 20)
_BLOCK = SAMPLE_RATE // 100
_SENTENCE_PAUSE = np.zeros(SAMPLE_RATE // 4, np.float32)
VOICE = "en_US-ljspeech-medium"
# The voice learnt from sentences, and slurs a lone word ("poor", "fine") unless its punctuation suits.
_DIGIT_FORMS = {"1": "{};", "4": "{},", "6": "{},", "9": "{}:"}


class Voice:
    """Telephone speech from a Piper voice."""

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


def record(folder: Path, only: Sequence[str] = ()) -> None:
    voice = Voice(VOICE)
    for name, text in read_texts(folder).items():
        if only and name not in only:
            continue
        samples = (
            voice.say(_DIGIT_FORMS.get(name, '"{}"').format(text.strip(".").lower()), slowness=1.2, variation=0)
            if name in DIGITS
            else voice.say(text, slowness=0.87, variation=0.4)
        )
        soundfile.write(folder / f"{name}.wav", samples, SAMPLE_RATE, "ULAW")
        print(f"{name}.wav  {len(samples) / SAMPLE_RATE:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Record every text in a folder's texts.toml.")
    parser.add_argument("folder", nargs="?", type=Path, default=BUNDLED)
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME")
    record(**vars(parser.parse_args()))
