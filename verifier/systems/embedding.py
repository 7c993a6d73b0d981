"""An optional further stream: a speaker-embedding network in the ONNX layout of WeSpeaker or 3D-Speaker."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from verifier.asr.acoustic import open_network
from verifier.asr.vocabulary import STATES_PER_WORD
from verifier.audio import SAMPLE_RATE, Quality, Samples
from verifier.audio.channel import without_pauses
from verifier.audio.features import Frames, Indices
from verifier.errors import InputError, import_extra
from verifier.systems.base import System
from verifier.types import Arrays

Vector = NDArray[np.float32]
Embed = Callable[[Samples], Vector]

WORDS_PER_BLOCK = 6
_WIDEBAND_RATE = 16_000
_BANDS = 80
_LEVEL, _HISS = 1500.0, 1.0  # in steps of 16-bit audio. The hiss keeps the empty bands above 4 kHz steady.
_SHORTEST = SAMPLE_RATE // 4
_ADAPTED_SHARE, _MOST_ADAPTED = 0.1, 0.5


def find_network(name: str) -> bytes:
    """`name` is an ONNX file, a folder that holds one, or the id of such a folder on the Hugging Face hub."""
    place = Path(name)
    if not place.exists():
        hub = import_extra("huggingface_hub", "embedding")
        try:
            place = Path(hub.snapshot_download(name, allow_patterns="*.onnx"))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name}: is no file or folder, and the hub could not supply it: {cause}") from error
    files = [place] if place.is_file() else sorted(place.rglob("*.onnx"))
    if len(files) != 1:
        raise InputError(f"{place}: holds {len(files)} ONNX files; name the one to use")
    return files[0].read_bytes()


class Extractor:
    def __init__(self, onnx: bytes) -> None:
        self._kaldi = import_extra("kaldi_native_fbank", "embedding")
        self._network = open_network(onnx)
        inputs = self._network.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 3 or inputs[0].shape[2] != _BANDS:
            raise InputError(f"a speaker-embedding network must take one input of (batch, frames, {_BANDS})")
        self._input = inputs[0].name
        self._options = self._kaldi.FbankOptions()
        self._options.mel_opts.num_bins = _BANDS
        self._options.frame_opts.dither = 0
        # WeSpeaker names its input "feats", and trains with Hamming windows. 3D-Speaker keeps Kaldi's own.
        self._options.frame_opts.window_type = "hamming" if self._input == "feats" else "povey"

    def __call__(self, speech: Samples) -> Vector:
        speech = np.pad(speech, (0, max(0, _SHORTEST - len(speech))))
        wideband = soxr.resample(speech * np.float32(_LEVEL / (speech.std() + 1e-9)), SAMPLE_RATE, _WIDEBAND_RATE)
        bank = self._kaldi.OnlineFbank(self._options)
        bank.accept_waveform(_WIDEBAND_RATE, wideband + np.random.default_rng(0).normal(0, _HISS, len(wideband)))
        energies = np.stack([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])
        return unit(self._network.run(None, {self._input: (energies - energies.mean(axis=0))[None]})[0].ravel())


class WithEmbedding:
    """A system's score plus the weighted cosine of whitened embeddings."""

    def __init__(self, system: System, arrays: Arrays, embed: Embed | None = None) -> None:
        self.arrays: Arrays = {**system.arrays, **arrays}
        self._system = system
        self._embed = embed or Extractor(arrays["embedding_onnx"].tobytes())
        self.frame_scores = system.frame_scores

    def observe(
        self, samples: Samples, states: Indices, power: Frames | None = None, quality: Quality | None = None
    ) -> Arrays:
        first_states = (states % STATES_PER_WORD == 0) & (np.diff(states, prepend=-1) != 0)
        return {
            **self._system.observe(samples, states, power, quality),
            "speech": without_pauses(samples, states)[0],
            "words": first_states.sum(),
        }

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        enrolled = self._whitened([np.concatenate([without_pauses(*take)[0] for take in takes])])
        return {**self._system.enrol(takes), "embedding": enrolled, "adapted_embedding": enrolled * 0}

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        heard = statistics["embedding"]
        return {**self._system.voiceprint_from(statistics), "embedding": heard, "adapted_embedding": heard * 0}

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        adapted = voiceprint["adapted_embedding"] * (1 - _ADAPTED_SHARE / _MOST_ADAPTED)
        return {
            **self._system.adapt(voiceprint, statistics),
            "embedding": voiceprint["embedding"],
            "adapted_embedding": adapted + _ADAPTED_SHARE * statistics["embedding"],
        }

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        return {**self._system.measure(observations), "embedding": self._whitened(list(_blocks(observations)))}

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        voices = np.array([unit(each["embedding"] + each["adapted_embedding"]) for each in voiceprints])
        cosines = voices @ np.array([each["embedding"] for each in attempts]).T
        return np.asarray(self._system.scores(voiceprints, attempts) + self.arrays["embedding_weight"] * cosines)

    def _whitened(self, blocks: Sequence[Samples]) -> Vector:
        vector = np.mean([self._embed(block) for block in blocks], axis=0)
        return unit((vector - self.arrays["embedding_mean"]) @ self.arrays["embedding_whitening"])


def unit(vector: Vector) -> Vector:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-12), np.float32)


def _blocks(observations: Sequence[Arrays]) -> Iterator[Samples]:
    """Such networks need a few seconds, so words after the last full block wait for the next."""
    first = 0
    words = 0
    for last, observation in enumerate(observations, 1):
        words += int(observation["words"])
        if words >= WORDS_PER_BLOCK or (first, last) == (0, len(observations)):
            yield np.concatenate([each["speech"] for each in observations[first:last]])
            first = last
            words = 0
