"""Enrolment speech sent down simulated lines, so that a voiceprint holds what survives them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from verifier.audio import Samples
from verifier.channel import Line, LineKind
from verifier.features import FRAMING
from verifier.hmm import Indices

_LINE = LineKind((0.1, 0.5), (11, 26), 4, (), (0, 0.03))
_GSM_LINE = LineKind((0.1, 0.4), (18, 30), 4, ("gsm",), (0, 0.03))  # its codec triples the time
_MARGIN = 5  # frames


def line_copies(takes: Sequence[tuple[Samples, Indices]], lines: int, gsm: int = 0) -> tuple[list[Samples], Indices]:
    """The takes end to end, as recorded and then down each line, and their states. The lines never change."""
    samples, states = map(np.concatenate, zip(*(without_pauses(*take) for take in takes), strict=True))
    rng = np.random.default_rng(0)
    return [samples, *(line.carry(samples, rng) for line in _lines(lines, gsm))], states


def without_pauses(samples: Samples, states: Indices) -> tuple[Samples, Indices]:
    near_speech = np.convolve(np.append(states >= 0, 0), np.ones(2 * _MARGIN + 1))[_MARGIN:][: len(states)] > 0
    return samples[: len(states) * FRAMING.hop].reshape(-1, FRAMING.hop)[near_speech].ravel(), states[near_speech]


@cache
def _lines(count: int, gsm: int) -> list[Line]:
    rng = np.random.default_rng(0)
    return [kind.draw(rng) for kind in [_LINE] * count + [_GSM_LINE] * gsm]
