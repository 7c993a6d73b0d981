"""A mixture whose components are runs of S means, each run with one diagonal variance and one weight.

Each input frame meets one of the model's means. The first meets the first, and the last the last. In between, the path
may skip one mean at a time, and may repeat a mean but not twice running: Itakura's constraints.

Segments are (segments, S, features). With S = 1 this is a Gaussian mixture model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio.features import Frames, Indices

Gain = Callable[[int, int], Frames]  # how well input frame s suits mean j, for every pair
_Cell = tuple[int, bool]  # a mean, and whether the path has just repeated it

SHORTLIST = 5  # the world's best components for a segment; the rest add almost nothing to any speaker's density
_BATCH = 512
_LEAST_COUNT = 1e-3


def warp(gain: Gain, length: int) -> Frames:
    """The greatest total gain along any path."""
    return reduce(np.maximum, _totals(gain, length)[-1].values())


def warp_path(gain: Gain, length: int) -> NDArray[np.intp]:
    """The mean that each frame meets on the best path: (length, ...)."""
    path: list[NDArray[np.intp]] = []
    allowed: dict[_Cell, NDArray[np.bool_]] = {}
    for totals, origins in zip(_totals(gain, length)[::-1], _lattice(length)[::-1], strict=True):
        choice = np.argmax([np.where(allowed.get(cell, not path), totals[cell], -np.inf) for cell in origins], axis=0)
        path.append(np.array([mean for mean, _ in origins])[choice])
        earlier = {origin for own in origins.values() for origin in own}
        allowed = {origin: np.array([origin in own for own in origins.values()])[choice] for origin in earlier}
    return np.array(path[::-1])


def _totals(gain: Gain, length: int) -> list[dict[_Cell, Frames]]:
    totals = [{(0, False): gain(0, 0)}]
    for frame, cells in enumerate(_lattice(length)[1:], 1):
        gains = {mean: gain(frame, mean) for mean in {mean for mean, _ in cells}}
        best = {cell: reduce(np.maximum, [totals[-1][origin] for origin in own]) for cell, own in cells.items()}
        totals.append({cell: best[cell] + gains[cell[0]] for cell in cells})
    return totals


@cache
def _lattice(length: int) -> list[dict[_Cell, list[_Cell]]]:
    """For each frame, the cells that some whole path passes through, and the cells that lead to each."""
    lattice: list[dict[_Cell, list[_Cell]]] = [{(0, False): []}]
    for _ in range(1, length):
        cells: dict[_Cell, list[_Cell]] = {}
        for mean, repeated in lattice[-1]:
            for step in range(repeated, 3):
                cells.setdefault((mean + step, step == 0), []).append((mean, repeated))
        lattice.append(cells)
    useful = {(length - 1, False), (length - 1, True)}
    for frame in reversed(range(length)):
        lattice[frame] = {cell: origins for cell, origins in lattice[frame].items() if cell in useful}
        useful = {origin for origins in lattice[frame].values() for origin in origins}
    return lattice


@dataclass(frozen=True, eq=False)
class Accumulators:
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
        densities = warp(self._gain(segments, shortlist, means), self.length) + self._levels[shortlist.T]
        return _log_sum(densities)

    def statistics(self, segments: Frames, count: int = SHORTLIST) -> Accumulators:
        shortlist = self.shortlist(segments, count)
        gain = self._gain(segments, shortlist)
        densities = warp(gain, self.length) + self._levels[shortlist.T]
        totals = _log_sum(densities)
        shares, paths = np.exp(densities - totals), warp_path(gain, self.length)
        return Accumulators(
            float(totals.sum(dtype=float)), *_accumulate(segments, shortlist, shares, paths, self.means)
        )

    def reestimated(self, heard: Accumulators, floor: Frames) -> Self:
        """One step of expectation-maximisation, with variances of at least `floor`."""
        moves = heard.sums / (heard.counts[..., None] + _LEAST_COUNT)
        scatter = heard.squares - (moves * (2 * heard.sums - heard.counts[..., None] * moves)).sum(axis=1)
        counts = heard.counts.sum(axis=1) + _LEAST_COUNT
        variances = np.maximum(scatter / counts[:, None], floor)
        weights = (counts / counts.sum()).astype(np.float32)
        return replace(self, weights=weights, means=self.means + moves, variances=variances)

    def split(self, rng: np.random.Generator) -> Self:
        """Twice the components, each pair a little to either side of its parent."""
        nudge = (0.2 * np.sqrt(self.variances) * rng.choice([-1, 1], self.variances.shape))[:, None]
        means = np.concatenate([self.means + nudge, self.means - nudge], dtype=np.float32)
        weights, variances = np.tile(self.weights / 2, 2).astype(np.float32), np.tile(self.variances, (2, 1))
        return replace(self, weights=weights, means=means, variances=variances)

    def _all_densities(self, segments: Frames) -> Frames:
        # Every path uses each input frame once, under one variance, so the squares of the input need no warping.
        slopes, offsets = self._linear_terms
        densities = warp(lambda frame, mean: segments[:, frame] @ slopes[mean] + offsets[mean], self.length)
        return np.asarray(densities + self._levels - np.square(segments).sum(axis=1) @ (self._precisions.T / 2))

    def _gain(self, segments: Frames, shortlist: Indices, means: Frames | None = None) -> Gain:
        own = self.means if means is None else means
        return lambda frame, mean: _closeness(segments, shortlist, own, self._precisions, frame, mean)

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
    chosen, kept = np.zeros((len(values), count), np.int32), np.empty(count, np.float32)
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
                mean = paths[frame, rank, n]
                counts[component, mean] += share
                for d in range(width):
                    distance = segments[n, frame, d] - means[component, mean, d]
                    sums[component, mean, d] += share * distance
                    squares[component, d] += share * distance * distance
    return counts, sums, squares
