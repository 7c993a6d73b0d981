"""Viterbi decoding through a graph of left-to-right word models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio.features import Frames, Indices

START = -1


@dataclass(frozen=True, eq=False)
class Alignment:
    score: float  # minus infinity when the frames are too few for any path
    states: Indices  # (frames,): the column of the scores that each frame used
    units: Indices  # (visits,): the units passed through, in order
    bounds: Indices  # (visits + 1,): the first frame of each visit, then the number of frames


class Graph:
    """Units joined by arcs. A unit is a chain of states, each of which lasts one frame or more."""

    def __init__(
        self, units: Sequence[Sequence[int]], arcs: Sequence[tuple[int, int, float]], finals: Sequence[int]
    ) -> None:
        """`units` list score columns. An arc is (from a unit or START, to a unit, log weight)."""
        self._columns = np.array([column for unit in units for column in unit], np.uint32)
        self._firsts = np.cumsum([0, *map(len, units)], dtype=np.int32)
        ways_in: list[list[tuple[int, float]]] = [[] for _ in units]
        for origin, unit, weight in arcs:
            ways_in[unit].append((origin, weight))
        # Units with the same ways in share a junction, at which the best is found once a frame.
        junctions: dict[tuple[tuple[int, float], ...], int] = {}
        self._entries = np.array([junctions.setdefault(tuple(ways), len(junctions)) for ways in ways_in], np.int32)
        self._arcs = np.array([(origin, at) for ways, at in junctions.items() for origin, _ in ways], np.int32)
        self._weights = np.array([weight for ways in junctions for _, weight in ways], np.float64)
        self._finals = np.array(finals, np.int32)

    def decode(self, scores: Frames) -> Alignment:
        """The best path, given each state's log likelihood at each frame: (frames, columns)."""
        scores = np.ascontiguousarray(scores, np.float32)
        layout = self._columns, self._firsts, self._entries, self._arcs, self._weights, self._finals
        return Alignment(*_viterbi(scores, *layout))


@numba.njit(cache=True, nogil=True)
def _viterbi(
    scores: Frames,
    columns: NDArray[np.uint32],
    firsts: Indices,
    entries: Indices,
    arcs: Indices,
    weights: NDArray[np.float64],
    finals: Indices,
) -> tuple[float, Indices, Indices, Indices]:
    frames, nodes, units = len(scores), len(columns), len(entries)
    best = np.full(nodes, -np.inf)  # the best score of a path that is now at each node
    arriving = np.full(nodes, -np.inf)
    entering = np.full(units, -np.inf)  # by junction
    leaving = np.full(units + 1, -np.inf)  # START is the last
    moved = np.zeros((frames, nodes), np.bool_)
    source = np.zeros((frames, units), np.int32)
    for t in range(frames):
        for unit in range(units):
            leaving[unit] = best[firsts[unit + 1] - 1]
        entering[:] = -np.inf
        leaving[START] = 0.0 if t == 0 else -np.inf
        for arc in range(len(arcs)):
            origin, junction = arcs[arc, 0], arcs[arc, 1]
            if leaving[origin] + weights[arc] > entering[junction]:
                entering[junction], source[t, junction] = leaving[origin] + weights[arc], origin
        for node in range(nodes - 1):
            arriving[node + 1] = best[node]
        for unit in range(units):
            arriving[firsts[unit]] = entering[entries[unit]]
        for node in range(nodes):
            moved[t, node] = arriving[node] > best[node]
            best[node] = max(arriving[node], best[node])
        for node in range(nodes):
            best[node] += scores[t, columns[node]]

    score, unit = -np.inf, 0
    for final in finals:
        if best[firsts[final + 1] - 1] > score:
            score, unit = best[firsts[final + 1] - 1], final
    states = np.zeros(frames, np.int32)
    visited = np.zeros(frames, np.int32)
    bounds = np.full(frames + 1, frames, np.int32)
    node = firsts[unit + 1] - 1
    visit = frames
    for t in range(frames - 1 if score > -np.inf else -1, -1, -1):
        states[t] = columns[node]
        if moved[t, node] and node == firsts[unit]:
            visit -= 1
            visited[visit], bounds[visit] = unit, t
            unit = source[t, entries[unit]]
            node = firsts[unit + 1] - 1
        elif moved[t, node]:
            node -= 1
    return score, states, visited[visit:], bounds[visit:]
