"""The numbers behind the score distributions and the DET curve."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ivr.tuning.trials import Attempts, Impostors
from verifier.metrics import Floats, ScoreSet

_BINS, _DET_POINTS = 60, 200
_LEAST_RANGE = (-15, 15)


@dataclass(frozen=True)
class Picture:
    edges: list[float]
    genuine: list[float]  # the share in each bin
    impostor: list[float]
    unmarked: list[float]  # calls that were refused, and that nobody has marked
    det: list[tuple[float, float]]  # false accepts and false rejects, by each attempt's last score alone


def draw(genuine: Attempts, impostors: Impostors, unmarked: Attempts) -> Picture:
    sides = [(side.scores, side.sample.weights) for side in (genuine, impostors, unmarked)]
    ends = [np.quantile(finite, [0.001, 0.999]) for scores, _ in sides if len(finite := scores[np.isfinite(scores)])]
    extremes = np.concatenate([_LEAST_RANGE, *ends])
    edges = np.linspace(np.floor(extremes.min()), np.ceil(extremes.max()), _BINS + 1)
    first, second, third = (_shares(scores, weights, edges) for scores, weights in sides)
    return Picture(edges.tolist(), first, second, third, _det(genuine, impostors))


def _shares(scores: Floats, weights: Floats, edges: Floats) -> list[float]:
    totals = np.histogram(np.clip(scores, edges[0], edges[-1]), edges, weights=weights)[0]
    return [float(share) for share in totals / (totals.sum() or 1)]


def _det(genuine: Attempts, impostors: Impostors) -> list[tuple[float, float]]:
    if not (len(genuine.scores) and len(impostors.scores)):
        return []
    scores, nobody = np.append(genuine.scores, impostors.scores), np.zeros(0, str)
    trials = ScoreSet(scores, np.arange(len(scores)) < len(genuine.scores), nobody, nobody)
    errors = trials.errors(np.append(genuine.weights, impostors.sample.weights))
    rates = np.clip([errors.false_accepts, errors.false_rejects], 0, 1)
    # Points evenly spaced along the curve as it is drawn, on normal-deviate axes.
    along = np.diff(special.ndtri(np.clip(rates, 1e-6, 1 - 1e-6)), axis=0)[0]
    kept = np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], _DET_POINTS)).clip(0, len(along) - 1))
    return [(float(false_accepts), float(false_rejects)) for false_accepts, false_rejects in rates.T[kept]]
