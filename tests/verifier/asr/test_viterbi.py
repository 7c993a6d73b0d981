import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verifier.asr.viterbi import START, Graph
from verifier.asr.vocabulary import Vocabulary

UNITS = [[0, 1], [2], [1, 3]]
ARCS = [(START, 0, -0.5), (START, 1, 0.0), (0, 1, -1.0), (1, 2, -0.2), (0, 2, 0.0), (2, 0, -0.7)]
FINALS = [1, 2]


def every_path(frames):
    """(weight of the arcs, column at each frame)"""
    nodes = [(unit, place) for unit, columns in enumerate(UNITS) for place in range(len(columns))]
    weights = {(origin, unit): weight for origin, unit, weight in ARCS}

    def step(before, after):
        if after in (before, (before[0], before[1] + 1)):
            return 0.0
        leaves = before[0] == START or before[1] == len(UNITS[before[0]]) - 1
        return weights.get((before[0], after[0]), -np.inf) if leaves and after[1] == 0 else -np.inf

    for path in itertools.product(nodes, repeat=frames):
        if path[-1] in [(unit, len(UNITS[unit]) - 1) for unit in FINALS]:
            yield sum(map(step, [(START, 0), *path], path)), [UNITS[unit][place] for unit, place in path]


@given(st.integers(1, 4), st.integers(0, 1 << 32))
def test_viterbi_agrees_with_brute_force(frames, seed):
    scores = np.random.default_rng(seed).normal(0, 2, (frames, 4)).astype(np.float32)
    best, columns = max((weight + scores[range(frames), path].sum(), path) for weight, path in every_path(frames))
    found = Graph(UNITS, ARCS, FINALS).decode(scores)
    assert found.score == pytest.approx(best, abs=1e-4)
    assert found.states.tolist() == columns


def test_too_few_frames_for_the_words_gives_no_path():
    vocabulary = Vocabulary()
    path = vocabulary.sequence([[1], [2]], [vocabulary.silence]).graph.decode(np.zeros((15, vocabulary.state_count)))
    assert path.score == -np.inf and not len(path.units)


@given(st.lists(st.integers(0, 10), min_size=1, max_size=6))
def test_the_free_reading_recovers_clear_words_and_their_times(words):
    vocabulary = Vocabulary("0")
    states = np.repeat([state for word in words for state in vocabulary.states(word)], 2)
    scores = np.full((len(states), vocabulary.state_count), -10.0)
    scores[range(len(states)), states] = 0
    loop = vocabulary.loop()
    path = loop.graph.decode(scores)
    assert [loop.words[unit] for unit in path.units] == words
    assert path.bounds.tolist() == list(range(0, len(states) + 1, 16))
