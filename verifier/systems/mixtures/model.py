"""A mixture whose components are runs of S means, each run with one diagonal variance and one weight.

Each input frame meets one of the model's means. The first meets the first, and the last the last. In between, the path
may skip one mean at a time, and may repeat a mean but not twice running: Itakura's constraints.

Segments are (segments, S, features). With S = 1 this is a Gaussian mixture model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from itertools import pairwise, product

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio.features import Frames, Indices

Gain = Callable[[int, int], Frames]  # how well input frame s suits mean j, for every pair

SHORTLIST = 5  # the world's best components for a segment; the rest add almost nothing to any speaker's density
_BATCH = 512
_LEAST_COUNT = 1e-3


@cache
def warps(length: int) -> NDArray[np.intp]:
    """Every path, as the mean that each frame meets: (paths, S). There are 3 for S = 3, and 16 for S = 5."""
    ending_right = (steps for steps in product((0, 1, 2), repeat=length - 1) if sum(steps) == length - 1)
    return np.cumsum([(0, *steps) for steps in ending_right if (0, 0) not in pairwise(steps)], axis=1)


def _totals(gain: Gain, length: int) -> list[Frames]:
    """The gain along each of `warps`."""
    shared = cache(gain)
    return [reduce(np.add, map(shared, range(length), path)) for path in warps(length).tolist()]


def _best_total(gain: Gain, length: int) -> Frames:
    return reduce(np.maximum, _totals(gain, length))


@dataclass(frozen=True, eq=False)
class Accumulators:
    """What one pass over the segments gathers for re-estimation, or for adaptation."""

    likelihood: float
    counts: Frames  # (components, S): the frames that met each mean
    sums: Frames  # (components, S, features), of their distances from it
    squares: Frames  # (components, features)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Frames  # (components,)
    means: Frames  # (components, S, features)
    variances: Frames  # (components, features)

    @property
    def length(self) -> int:
        return int(self.means.shape[1])

    def shortlist(self, segments: Frames, count: int = SHORTLIST) -> Indices:
        """The components that best explain each segment, the best first: (segments, count)."""
        starts = range(0, max(len(segments), 1), _BATCH)
        count = min(count, len(self.weights))
        return np.concatenate([_highest(self._all_densities(segments[i : i + _BATCH]), count) for i in starts])

    def log_densities(self, segments: Frames, shortlist: Indices, means: Frames | None = None) -> Frames:
        """Of each segment, from its shortlisted components. `means` are a speaker's, in place of the world's."""
        gain = partial(_closeness, segments, shortlist, self.means if means is None else means, self._precisions)
        return _log_sum(_best_total(gain, self.length) + self._levels[shortlist.T])

    def statistics(self, segments: Frames) -> Accumulators:
        shortlist = self.shortlist(segments)
        along = np.array(_totals(partial(_closeness, segments, shortlist, self.means, self._precisions), self.length))
        densities = along.max(axis=0) + self._levels[shortlist.T]
        totals = _log_sum(densities)
        paths = warps(self.length)[along.argmax(axis=0)]
        sums = _accumulate(segments, shortlist, np.exp(densities - totals), paths, self.means)
        return Accumulators(float(totals.sum(dtype=float)), *sums)

    def reestimated(self, heard: Accumulators, floor: Frames) -> "Mixture":
        """One step of expectation-maximisation, with variances of at least `floor`."""
        moves = heard.sums / (heard.counts[..., None] + _LEAST_COUNT)
        scatter = heard.squares - (moves * (2 * heard.sums - heard.counts[..., None] * moves)).sum(axis=1)
        counts = heard.counts.sum(axis=1) + _LEAST_COUNT
        variances = np.maximum(scatter / counts[:, None], floor)
        return Mixture((counts / counts.sum()).astype(np.float32), self.means + moves, variances)

    def split(self, rng: np.random.Generator) -> "Mixture":
        """Twice the components, each pair a little to either side of its parent."""
        nudge = (0.2 * np.sqrt(self.variances) * rng.choice([-1, 1], self.variances.shape))[:, None]
        means = np.concatenate([self.means + nudge, self.means - nudge], dtype=np.float32)
        return Mixture(np.tile(self.weights / 2, 2).astype(np.float32), means, np.tile(self.variances, (2, 1)))

    def _all_densities(self, segments: Frames) -> Frames:
        # Every path uses each input frame once, under one variance, so the squares of the input need no warping.
        slopes, offsets = self._linear_terms
        densities = _best_total(lambda frame, mean: segments[:, frame] @ slopes[mean] + offsets[mean], self.length)
        return np.asarray(densities + self._levels - np.square(segments).sum(axis=1) @ (self._precisions.T / 2))

    @cached_property
    def _precisions(self) -> Frames:
        return np.asarray(1 / self.variances, np.float32)

    @cached_property
    def _levels(self) -> Frames:
        return np.asarray(np.log(self.weights) - self.length / 2 * np.log(2 * np.pi * self.variances).sum(axis=1))

    @cached_property
    def _linear_terms(self) -> tuple[Frames, Frames]:
        slopes = self.means * self._precisions[:, None]
        return slopes.transpose(1, 2, 0).copy(), (slopes * self.means / -2).sum(axis=2).T.copy()


def _log_sum(logs: Frames) -> Frames:
    top = logs.max(axis=0)
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))


@numba.njit(cache=True, nogil=True)
def _highest(values: Frames, count: int) -> Indices:
    chosen = np.zeros((len(values), count), np.int32)
    kept = np.empty(count, np.float32)
    for row in range(len(values)):
        kept[:] = -np.inf
        for column in range(values.shape[1]):
            value, place = values[row, column], count - 1
            if value > kept[place]:
                while place and value > kept[place - 1]:
                    kept[place], chosen[row, place] = kept[place - 1], chosen[row, place - 1]
                    place -= 1
                kept[place], chosen[row, place] = value, column
    return chosen


@numba.njit(cache=True, nogil=True, fastmath=True)
def _closeness(
    segments: Frames, shortlist: Indices, means: Frames, precisions: Frames, frame: int, mean: int
) -> Frames:
    """Minus half the squared distance from one frame of each segment to one mean: (shortlisted, segments)."""
    closeness = np.empty(shortlist.shape[::-1], np.float32)
    for n in range(len(segments)):
        heard = segments[n, frame]
        for rank in range(shortlist.shape[1]):
            centre, precision, distance = means[shortlist[n, rank], mean], precisions[shortlist[n, rank]], np.float32(0)
            for d in range(len(heard)):
                distance += (heard[d] - centre[d]) * (heard[d] - centre[d]) * precision[d]
            closeness[rank, n] = -distance / 2
    return closeness


@numba.njit(cache=True, nogil=True, fastmath=True)
def _accumulate(
    segments: Frames, shortlist: Indices, shares: Frames, paths: NDArray[np.intp], means: Frames
) -> tuple[Frames, Frames, Frames]:
    components, length, width = means.shape
    counts, sums = np.zeros((components, length), np.float32), np.zeros(means.shape, np.float32)
    squares = np.zeros((components, width), np.float32)
    for n in range(len(segments)):
        for rank in range(shortlist.shape[1]):
            component, share = shortlist[n, rank], shares[rank, n]
            for frame in range(length if share > 1e-6 else 0):
                mean = paths[rank, n, frame]
                counts[component, mean] += share
                for d in range(width):
                    distance = segments[n, frame, d] - means[component, mean, d]
                    sums[component, mean, d] += share * distance
                    squares[component, d] += share * distance * distance
    return counts, sums, squares
