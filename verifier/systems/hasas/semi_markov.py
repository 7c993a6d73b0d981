"""Left-to-right HMMs in which each state has its own distribution of durations.

`scores` is (states, frames), the log likelihood of each frame in each state. `durations` is (states, longest + 1), the
log probability of staying for 0, 1, 2... frames, so a state can be skipped only if its first entry is finite.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio.features import Indices
from verifier.metrics import Floats

_NEGLIGIBLE = -30.0  # in nats, beside the largest term of a sum


@numba.njit(cache=True, nogil=True)
def gaussian_durations(moments: NDArray[np.floating], longest: int) -> Floats:
    """From (states, 2) means and deviations, normalised over 1 to `longest` frames."""
    durations = np.full((len(moments), longest + 1), -np.inf)
    for state in range(len(moments)):
        for stay in range(1, longest + 1):
            durations[state, stay] = -0.5 * ((stay - moments[state, 0]) / moments[state, 1]) ** 2
        durations[state] -= _log_sum(durations[state])
    return durations


@numba.njit(cache=True, nogil=True)
def viterbi(scores: NDArray[np.floating], durations: Floats) -> tuple[float, Indices]:
    """The best path's log likelihood (minus infinity if there is none), and the frames that it spends in each state."""
    states, frames = scores.shape
    totals = _running_totals(scores)
    best = np.full(frames + 1, -np.inf)  # of paths that have just left the previous state
    best[0] = 0
    stayed = np.zeros((states, frames + 1), np.int32)
    for state in range(states):
        entering = best - totals[state]
        for end in range(frames + 1):
            top, chosen = -np.inf, 0
            for stay in range(min(end + 1, durations.shape[1])):
                if entering[end - stay] + durations[state, stay] > top:
                    top, chosen = entering[end - stay] + durations[state, stay], stay
            best[end], stayed[state, end] = top + totals[state, end], chosen
    stays = np.zeros(states, np.int32)
    end = frames
    for state in range(states - 1, -1, -1):
        stays[state] = stayed[state, end]
        end -= stays[state]
    return float(best[frames]), stays


@numba.njit(cache=True, nogil=True)
def forward_backward(scores: NDArray[np.floating], durations: Floats) -> tuple[float, Floats, Floats]:
    """The log likelihood over all paths, and posteriors of the same shapes as `scores` and `durations`."""
    states, frames = scores.shape
    totals = _running_totals(scores)
    before = _forward(totals, durations)
    after = _forward(_running_totals(scores[::-1, ::-1].copy()), durations[::-1].copy())[::-1, ::-1]
    likelihood = float(before[states, frames])
    changes, stays = np.zeros((states, frames + 1)), np.zeros(durations.shape)
    for state in range(states if likelihood > -np.inf else 0):
        for start in range(frames + 1):
            entering = before[state, start] - totals[state, start] - likelihood
            for end in range(start, min(frames + 1, start + durations.shape[1])):
                log_share = entering + durations[state, end - start] + totals[state, end] + after[state + 1, end]
                if log_share > _NEGLIGIBLE:
                    share = np.exp(log_share)
                    stays[state, end - start] += share
                    changes[state, start] += share
                    changes[state, end] -= share
    return likelihood, np.maximum(_running_totals(changes)[:, 1:-1], 0), stays


@numba.njit(cache=True, nogil=True)
def _forward(totals: Floats, durations: Floats) -> Floats:
    """At [i, t], the log likelihood that the first i states account for just the first t frames."""
    states, ends = totals.shape
    forward = np.full((states + 1, ends), -np.inf)
    terms = np.empty(durations.shape[1])
    forward[0, 0] = 0
    for state in range(states):
        for end in range(ends):
            count = min(end + 1, len(terms))
            for stay in range(count):
                terms[stay] = forward[state, end - stay] - totals[state, end - stay] + durations[state, stay]
            forward[state + 1, end] = _log_sum(terms[:count]) + totals[state, end]
    return forward


@numba.njit(cache=True, nogil=True)
def _running_totals(values: NDArray[np.floating]) -> Floats:
    totals = np.zeros((len(values), values.shape[1] + 1))
    for row in range(len(values)):
        for t in range(values.shape[1]):
            totals[row, t + 1] = totals[row, t] + values[row, t]
    return totals


@numba.njit(cache=True, nogil=True)
def _log_sum(terms: Floats) -> float:
    top, total = -np.inf, 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        if term > top + _NEGLIGIBLE:
            total += np.exp(term - top)
    return float(top + np.log(total))
