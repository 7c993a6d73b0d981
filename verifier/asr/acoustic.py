"""The small convolutional network that scores every HMM state at every frame."""

import hashlib

import numpy as np
import onnxruntime

from verifier.audio.features import Frames, mel_bank
from verifier.errors import InputError

MEL_BANDS = 40
_DYNAMIC_RANGE = 3e-7
# Undoes the pre-emphasis, by which a hiss would count as louder than a vowel.
_VOWEL_WEIGHTS = np.geomspace(8, 0.1, MEL_BANDS, dtype=np.float32)
_MOMENT = np.full(7, 1 / 7)  # frames


def network_input(power: Frames) -> Frames:
    """Log mel energies against the loudest moment, so that the level of the line does not matter."""
    energies = power @ mel_bank(power.shape[1], MEL_BANDS)
    loudness = np.correlate(np.log(energies @ _VOWEL_WEIGHTS), _MOMENT).max()
    return np.asarray(np.log(energies * np.float32(np.exp(-loudness)) + np.float32(_DYNAMIC_RANGE)) / 4 + 2, np.float32)


def both_views(mels: Frames) -> Frames:
    """The energies as they are, and against each band's mean, which takes out the handset: (frames, bands, 2)."""
    views = np.empty((*mels.shape, 2), np.float32)
    views[..., 0] = mels
    views[..., 1] = mels - np.full(len(mels), 1 / len(mels), np.float32) @ mels
    return views


def open_network(onnx: bytes) -> onnxruntime.InferenceSession:
    """An ONNX network that runs on one thread: a server's cores are better spent on separate calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"not a usable ONNX network: {error}") from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class AcousticModel:
    def __init__(self, onnx: bytes, id: str | None = None) -> None:
        self.onnx = onnx
        self.id = id or digest(onnx)  # names the weights, so a faster export of them keeps it
        self._session = open_network(onnx)

    def log_posteriors(self, power: Frames) -> Frames:
        """Each HMM state's log posterior, (frames, states), from power spectra, (frames, bins)."""
        scores: Frames = self._session.run(None, {"mels": both_views(network_input(power))[None]})[0]
        return scores[0, : len(power)]
