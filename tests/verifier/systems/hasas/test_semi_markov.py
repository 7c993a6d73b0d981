import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from verifier.systems.hasas.semi_markov import forward_backward, gaussian_durations, viterbi


@st.composite
def lattices(draw):
    states, frames, longest = draw(st.integers(1, 4)), draw(st.integers(1, 7)), draw(st.integers(1, 4))
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    durations = rng.normal(-1, 1, (states, longest + 1))
    durations[rng.random(states) < 0.7, 0] = -np.inf
    return rng.normal(-3, 2, (states, frames)), durations


def every_path(scores, durations):
    states, frames = scores.shape
    paths = {}
    for stays in itertools.product(range(durations.shape[1]), repeat=states):
        if sum(stays) == frames and np.isfinite(durations[range(states), stays]).all():
            visited = np.repeat(range(states), stays)
            paths[stays] = scores[visited, range(frames)].sum() + durations[range(states), stays].sum()
    return paths


@given(lattices())
def test_viterbi_finds_the_best_of_all_paths(lattice):
    paths, (score, stays) = every_path(*lattice), viterbi(*lattice)
    assert score == pytest.approx(max(paths.values(), default=-np.inf))
    if paths:
        assert tuple(stays) == max(paths, key=paths.get)


@given(lattices())
def test_forward_backward_sums_over_all_paths(lattice):
    scores, durations = lattice
    paths = every_path(scores, durations)
    total = special.logsumexp([-np.inf, *paths.values()])
    occupancy, stayed = np.zeros_like(scores), np.zeros_like(durations)
    for stays, score in paths.items():
        occupancy[np.repeat(range(len(stays)), stays), range(scores.shape[1])] += np.exp(score - total)
        stayed[range(len(stays)), stays] += np.exp(score - total)
    found = forward_backward(scores, durations)
    assert found[0] == pytest.approx(total)
    np.testing.assert_allclose(found[1], occupancy, atol=1e-9)
    np.testing.assert_allclose(found[2], stayed, atol=1e-9)


def test_durations_are_a_normal_curve_over_whole_frames():
    durations = gaussian_durations(np.array([[4, 2]], np.float32), 20)[0]
    density = stats.norm.pdf(np.arange(1, 21), 4, 2)
    np.testing.assert_allclose(np.exp(durations), [0, *density / density.sum()], rtol=1e-5)
