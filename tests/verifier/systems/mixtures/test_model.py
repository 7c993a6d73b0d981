import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.mixture import GaussianMixture

from verifier.systems.mixtures.model import Mixture, warps
from verifier.systems.mixtures.system import cut
from verifier.training.mixtures import grow

seeds = st.integers(0, 1 << 30)


def every_warp(length):
    """By the constraints as the paper words them."""
    for path in itertools.product(range(length), repeat=length):
        stays_thrice = any(len(set(path[i : i + 3])) == 1 for i in range(length - 2))
        if (path[0], path[-1]) == (0, length - 1) and set(np.diff(path)) <= {0, 1, 2} and not stays_thrice:
            yield list(path)


def random_mixture(rng, length, components=4, width=3):
    parts = rng.dirichlet([5] * components), rng.normal(size=(components, length, width))
    return Mixture(*(part.astype(np.float32) for part in (*parts, rng.uniform(0.5, 2, (components, width)))))


@pytest.mark.parametrize(("length", "count"), [(1, 1), (2, 1), (3, 3), (4, 7), (5, 16)])
def test_the_warps_are_those_that_itakuras_constraints_allow(length, count):
    assert warps(length).tolist() == list(every_warp(length))
    assert len(warps(length)) == count


@given(seeds, st.sampled_from([2, 3, 5]))
def test_a_segments_density_sums_the_components_along_their_best_warps(seed, length):
    rng = np.random.default_rng(seed)
    mixture, segments = random_mixture(rng, length), rng.normal(size=(5, length, 3)).astype(np.float32)
    spread = np.sqrt(mixture.variances)[:, None]
    along = [stats.norm.logpdf(segments[:, None], mixture.means[:, p], spread).sum((2, 3)) for p in every_warp(length)]
    weighted = np.max(along, axis=0) + np.log(mixture.weights)
    found = mixture.log_densities(segments, mixture.shortlist(segments))
    np.testing.assert_allclose(found, special.logsumexp(weighted, axis=1), rtol=1e-5)
    np.testing.assert_array_equal(mixture.shortlist(segments, 2), np.argsort(-weighted)[:, :2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_segments_of_one_frame_are_a_gaussian_mixture():
    rng = np.random.default_rng(0)
    start, frames = random_mixture(rng, 1), rng.normal(size=(500, 3)).astype(np.float32)
    gmm = GaussianMixture(4, covariance_type="diag", max_iter=1, reg_covar=0, means_init=start.means[:, 0])
    gmm.set_params(weights_init=start.weights, precisions_init=1 / start.variances).fit(frames)
    segments = cut(frames, 1, 1)
    stepped = start.reestimated(start.statistics(segments), np.zeros(3, np.float32))
    np.testing.assert_allclose(stepped.weights, gmm.weights_, atol=1e-4)
    np.testing.assert_allclose(stepped.means[:, 0], gmm.means_, atol=1e-4)
    np.testing.assert_allclose(stepped.variances, gmm.covariances_, atol=1e-4)
    found = stepped.log_densities(segments, stepped.shortlist(segments))
    np.testing.assert_allclose(found, gmm.score_samples(frames), atol=1e-3)


@pytest.mark.parametrize("length", [1, 3, 5])
def test_reestimation_never_lowers_the_likelihood(length):
    rng = np.random.default_rng(length)
    segments = cut(np.sin(rng.normal(0, 0.4, (1500, 3)).cumsum(axis=0), dtype=np.float32), length, 1)
    *_, mixture = grow(rng.permutation(segments), 8, rng)
    mixture, likelihoods = mixture.split(rng), []
    for _ in range(10):
        heard = mixture.statistics(segments)
        likelihoods.append(heard.likelihood)
        mixture = mixture.reestimated(heard, np.full(3, 1e-3, np.float32))
    assert (np.diff(likelihoods) > 0).all()
