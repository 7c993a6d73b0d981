"""From audio to segments of 14 MFCC and their Δ."""

from collections.abc import Sequence

import numpy as np

from verifier.audio import Samples
from verifier.derived import Arrays
from verifier.features import FRAMING, Frames, deltas, mel_cepstra
from verifier.hmm import Indices

CEPSTRA, _MEL_BANDS = 14, 26
_MEAN_REMOVED = 0.5  # the cepstral mean is partly the line's, and partly the voice's


def speech_frames(samples: Samples, states: Indices, power: Frames | None = None) -> Arrays:
    """The `features` of each frame whose state is not -1, and its place in `word_frames`."""
    power = FRAMING.power(samples) if power is None else power
    cepstra, chosen = mel_cepstra(power, _MEL_BANDS, CEPSTRA), np.flatnonzero(states >= 0)
    features = np.hstack([cepstra, deltas(cepstra) if len(cepstra) else cepstra])
    return {"features": features[chosen], "word_frames": chosen}


def one_call(observations: Sequence[Arrays], usual: Frames) -> Frames:
    """Turns end to end, with their cepstral mean moved towards the `usual` one."""
    frames = np.concatenate([each["features"] for each in observations])
    frames[:, :CEPSTRA] -= _MEAN_REMOVED * (frames[:, :CEPSTRA] - usual).sum(axis=0) / max(len(frames), 1)
    return np.asarray(frames)


def cut(frames: Frames, length: int, step: int) -> Frames:
    """(segments, length, features)"""
    return frames.take(np.arange(0, len(frames) - length + 1, step)[:, None] + np.arange(length), axis=0)
