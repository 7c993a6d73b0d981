"""Viterbi decoding through a network of left-to-right word models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.features import Frames

Indices = NDArray[np.int32]
START = -1


@dataclass(frozen=True, eq=False)
class Alignment:
    score: float  # minus infinity when the frames are too few for any path
    states: Indices  # (frames,): the column of the scores that each frame used
    units: Indices  # (visits,): the units passed through, in order
    bounds: Indices  # (visits + 1,): the first frame of each visit, then the number of frames


class Network:
    """Units joined by arcs. A unit is a chain of states, each of which lasts one frame or more."""

    def __init__(
        self, units: Sequence[Sequence[int]], arcs: Sequence[tuple[int, int, float]], finals: Sequence[int]
    ) -> None:
        """`units` list score columns. An arc is (from a unit or START, to a unit, log weight)."""
        self._columns = np.array([column for unit in units for column in unit], np.int32)
        self._firsts = np.cumsum([0, *map(len, units)], dtype=np.int32)
        self._arcs = np.array([arc[:2] for arc in arcs], np.int32)
        self._weights = np.array([arc[2] for arc in arcs], np.float64)
        self._finals = np.array(finals, np.int32)

    def decode(self, scores: Frames) -> Alignment:
        """The best path, given each state's log likelihood at each frame: (frames, columns)."""
        scores = np.ascontiguousarray(scores, np.float32)
        return Alignment(*_viterbi(scores, self._columns, self._firsts, self._arcs, self._weights, self._finals))


@numba.njit(cache=True, nogil=True)
def _viterbi(
    scores: Frames, columns: Indices, firsts: Indices, arcs: Indices, weights: NDArray[np.float64], finals: Indices
) -> tuple[float, Indices, Indices, Indices]:
    frames, nodes, units = len(scores), len(columns), len(firsts) - 1
    best, arriving = np.full(nodes, -np.inf), np.full(nodes, -np.inf)
    moved = np.zeros((frames, nodes), np.bool_)
    source = np.zeros((frames, units), np.int32)
    for t in range(frames):
        for node in range(1, nodes):
            arriving[node] = best[node - 1]
        for unit in range(units):
            arriving[firsts[unit]] = -np.inf
        for arc in range(len(arcs)):
            origin, unit = arcs[arc, 0], arcs[arc, 1]
            before = best[firsts[origin + 1] - 1] if origin != START else (0.0 if t == 0 else -np.inf)
            if before + weights[arc] > arriving[firsts[unit]]:
                arriving[firsts[unit]] = before + weights[arc]
                source[t, unit] = origin
        for node in range(nodes):
            moved[t, node] = arriving[node] > best[node]
            best[node] = max(arriving[node], best[node]) + scores[t, columns[node]]

    score, unit = -np.inf, 0
    for final in finals:
        if best[firsts[final + 1] - 1] > score:
            score, unit = best[firsts[final + 1] - 1], final
    states = np.zeros(frames, np.int32)
    visited, bounds = np.zeros(frames, np.int32), np.full(frames + 1, frames, np.int32)
    node, visit = firsts[unit + 1] - 1, frames
    for t in range(frames - 1 if score > -np.inf else -1, -1, -1):
        states[t] = columns[node]
        if moved[t, node] and node == firsts[unit]:
            visit -= 1
            visited[visit], bounds[visit] = unit, t
            unit = source[t, unit]
            node = firsts[unit + 1] - 1
        elif moved[t, node]:
            node -= 1
    return score, states, visited[visit:], bounds[visit:]
