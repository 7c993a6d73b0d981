"""Tells whether an enrolment holds more than one voice.

Each word is scored against the other takes of its digit. The words are then split in two, in many ways, and the split
whose sides are least alike is rated. Free speech is cut into passages, which are all compared with each other.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from verifier.engine import Verifier
from verifier.systems.base import DEFAULT_SYSTEM
from verifier.types import Answer, Word

# The least likeness of one voice, by system and by whether speech is free: `python -m benchmarks.one_voice --fit`.
LEAST_LIKENESS = {
    ("dop", False): -3.05,
    ("hasas", False): -0.22,
    ("gmm", False): -0.65,
    ("smm", False): -0.97,
    ("gmm", True): -1.13,
    ("smm", True): -1.7,
}
_FREE = "?"  # the digit of a piece of free speech
_PIECES_PER_PASSAGE = 3
_MOST_WORDS, _MOST_PASSAGES = 80, 32  # of a longer enrolment, this many are taken, evenly spaced
_FEWEST_ON_A_SIDE = 4
_DOUBT = 4  # over the root of the number of pairs, since the mean of a few is low by chance
_OWN_LIKENESS = 0.5  # on a bad line all words are unlike, so this share of the mean of all pairs is taken off

_Matrix = NDArray[np.float64]


def is_one_voice(verifier: Verifier, answers: Sequence[Answer]) -> bool:
    """True also where nothing can be told, as when too few digits are said twice."""
    system = verifier.model_id.partition("-")[0]
    is_free = any(word.digit == _FREE for answer in answers for word in answer.words)
    return likeness(verifier, answers) >= LEAST_LIKENESS.get((system, is_free), LEAST_LIKENESS[DEFAULT_SYSTEM, False])


def likeness(verifier: Verifier, answers: Sequence[Answer]) -> float:
    """Across the least alike split, in the units of a single word's score. Infinite if there is no split to rate."""
    words = [(take, word) for take, answer in enumerate(answers) for word in _words(answer)]
    most = _MOST_PASSAGES if any(word.digit == _FREE for _, word in words) else _MOST_WORDS
    words = [words[index] for index in np.linspace(0, len(words) - 1, min(len(words), most)).round().astype(int)]
    takes = np.array([take for take, _ in words])
    digits = np.array([word.digit for _, word in words])
    is_pair = ((digits[:, None] == digits) & ~np.eye(len(words), dtype=bool)).astype(float)
    if not is_pair.any():
        return math.inf
    scores = np.zeros_like(is_pair)
    groups = [np.flatnonzero(digits == digit) for digit in np.unique(digits)]
    for group in groups:
        heard = [verifier.measure([verifier._only(answers[takes[index]], words[index][1])]) for index in group]
        scores[np.ix_(group, group)] = verifier.scores(list(map(verifier.voiceprint_from, heard)), heard)
    scores = is_pair * (scores + scores.T) / 2
    mean = scores.sum() / is_pair.sum()
    sides = np.array(list(_splits(scores - mean * is_pair, takes, groups)), float)  # (splits, words)
    partners_across = (1 - sides) @ is_pair * sides, sides @ is_pair * (1 - sides)
    sides = sides[np.minimum(*(np.count_nonzero(each, axis=1) for each in partners_across)) >= _FEWEST_ON_A_SIDE]
    pairs, totals = (np.vecdot(sides @ each, 1 - sides) for each in (is_pair, scores))
    return float(np.min(totals / pairs + _DOUBT / np.sqrt(pairs), initial=math.inf) - _OWN_LIKENESS * mean)


def _words(answer: Answer) -> Sequence[Word]:
    words = answer.words
    if not words or words[0].digit != _FREE:
        return words
    passages = [words[first : first + _PIECES_PER_PASSAGE] for first in range(0, len(words), _PIECES_PER_PASSAGE)]
    return [Word(_FREE, each[0].start, each[-1].end) for each in passages if len(each) == _PIECES_PER_PASSAGE]


def _splits(
    affinity: _Matrix, takes: NDArray[np.intp], groups: Sequence[NDArray[np.intp]]
) -> Iterator[NDArray[np.bool_]]:
    """Each run of words against the rest; then whole takes, and then single words, sorted by their sound and cut."""
    places = np.arange(len(takes))
    yield from ((first <= places) & (places < last) for last in places for first in range(last))
    in_take = (takes[:, None] == np.unique(takes)).astype(float)
    by_word = np.zeros(len(takes))
    for group in groups:
        by_word[group] = _principal_axis(affinity[np.ix_(group, group)])
    for order in (in_take @ _principal_axis(in_take.T @ affinity @ in_take), by_word):
        yield from (order > cut for cut in np.unique(order))


def _principal_axis(affinity: _Matrix) -> _Matrix:
    """Each item's place along the line that best parts unlike items. The one that lies furthest out is positive."""
    values, vectors = np.linalg.eigh(affinity)
    axis = vectors[:, -1] * np.sqrt(abs(values[-1]))
    return np.asarray(np.round(axis * np.sign(axis[np.abs(axis).argmax()]), 6))
