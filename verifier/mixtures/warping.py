"""Dynamic time warping between segments of equal length, for many pairs at once.

Each input frame meets one of the model's means. The first meets the first, and the last the last. In between, the path
may skip one mean at a time, and may repeat a mean but not twice running: Itakura's constraints.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from verifier.features import Frames

Gain = Callable[[int, int], Frames]  # how well input frame s suits mean j, for every pair
_Cell = tuple[int, bool]  # a mean, and whether the path has just repeated it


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
