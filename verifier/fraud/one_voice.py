"""Tells whether an enrolment holds more than one voice.

Words are scored against the other takes of their digit, only to find the split whose sides are least alike. Each side
is then verified against the other, as a call would be, and the better of the two calibrated scores decides.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from verifier.engine import Verifier
from verifier.metrics import Floats
from verifier.types import FREE_SPEECH, Answer, Voiceprint, Word

_WORDS_PER_GROUP = 5  # no split parts these, or the search would find some unlike words in any voice
_PIECES_PER_PASSAGE = 3  # of free speech, which stand for one word
_MOST_WORDS, _MOST_PASSAGES = 80, 32  # of a longer enrolment, this many are taken, evenly spaced
_FEWEST_ON_A_SIDE = 4  # words whose digit the other side says too
_ALLOWANCE = 0.1  # for each group: the more ways there are to split one voice, the lower the worst of them scores


def is_one_voice(verifier: Verifier, answers: Sequence[Answer]) -> bool:
    """True also where nothing can be told, as when too few digits are said twice."""
    least = verifier.model.least_likeness
    return likeness(verifier, answers) >= (least.free_speech if _is_free(answers) else least.digits)


def likeness(verifier: Verifier, answers: Sequence[Answer]) -> float:
    """The score across the least alike split. Infinite if there is no split to rate."""
    words, groups = _words(verifier, answers)
    if not (sides := _least_alike(verifier, words, groups)):
        return math.inf
    if _is_free(answers):
        return _score_across(verifier, sides, rough=False)
    if (score := _score_across(verifier, sides, rough=True)) < 0:
        score = _score_across(verifier, sides, rough=False)
    return score + _ALLOWANCE * len(set(groups))


def _is_free(answers: Sequence[Answer]) -> bool:
    return any(FREE_SPEECH in answer.heard for answer in answers)


def _words(verifier: Verifier, answers: Sequence[Answer]) -> tuple[list[Answer], list[int]]:
    """Each word as an answer of its own, and the number of its group. A group lies within one answer."""
    places: list[tuple[Answer, Word, int]] = []
    most = _MOST_PASSAGES if _is_free(answers) else _MOST_WORDS
    for answer in answers:
        words = list(answer.words)
        per_group = _WORDS_PER_GROUP
        if FREE_SPEECH in answer.heard:
            ends = zip(
                words[::_PIECES_PER_PASSAGE], words[_PIECES_PER_PASSAGE - 1 :: _PIECES_PER_PASSAGE], strict=False
            )
            words = [Word(FREE_SPEECH, first.start, last.end) for first, last in ends]
            per_group = 1
        places += [(answer, word, len(places) + index // per_group) for index, word in enumerate(words)]
    chosen = [places[index] for index in np.linspace(0, len(places) - 1, min(len(places), most), dtype=int)]
    return [verifier.only(answer, word) for answer, word, _ in chosen], [group for *_, group in chosen]


def _least_alike(verifier: Verifier, words: Sequence[Answer], groups: Sequence[int]) -> list[list[Answer]]:
    """The two sides across which the pairs of one digit score furthest below the mean, in standard errors; or none."""
    digits = np.array([word.heard for word in words])
    is_pair = (digits[:, None] == digits) - np.eye(len(words))
    if not is_pair.any():
        return []
    scores = np.zeros_like(is_pair)
    for same in (np.flatnonzero(digits == digit) for digit in set(digits)):
        heard = [verifier.measure([words[index]]) for index in same.tolist()]
        scores[np.ix_(same, same)] = verifier.scores(list(map(verifier.voiceprint_from, heard)), heard)
    affinity = is_pair * ((scores + scores.T) / 2 - np.average(scores, weights=is_pair))
    members = np.equal.outer(np.unique(groups), groups).astype(float)  # (groups, words)
    splits = np.array(list(_splits(members @ affinity @ members.T))) @ members  # (splits, words)
    partnered = (np.count_nonzero((1 - side) @ is_pair * side, axis=1) for side in (splits, 1 - splits))
    if not len(splits := splits[np.minimum(*partnered) >= _FEWEST_ON_A_SIDE]):
        return []
    total, pairs = (np.vecdot(splits @ each, 1 - splits) for each in (affinity, is_pair))
    best = splits[np.argmin(total / np.sqrt(pairs))]
    return [list(compress(words, best == side)) for side in (0, 1)]


def _splits(affinity: Floats) -> Iterator[NDArray[np.bool_]]:
    """Each run of groups against the rest; and each cut of their order along the principal axis of `affinity`.

    Groups that share no digit, even through others, as single words do not, are put in order separately.
    """
    places = np.arange(len(affinity))
    yield from ((first <= places) & (places < last) for last in places for first in range(last))
    order = np.zeros(len(affinity))
    count, components = connected_components(affinity != 0)
    for linked in (components == each for each in range(count)):
        values, vectors = np.linalg.eigh(affinity[np.ix_(linked, linked)])
        axis = vectors[:, -1] * np.sqrt(abs(values[-1]))
        order[linked] = np.round(axis * np.sign(axis[np.abs(axis).argmax()]), 6)  # the furthest out is positive
    yield from (order > cut for cut in np.unique(order))


def _score_across(verifier: Verifier, sides: Sequence[Sequence[Answer]], rough: bool) -> float:
    """A true voiceprint allows for a change of line, as a `rough` one does not, but costs far more."""

    def voiceprint(side: Sequence[Answer]) -> Voiceprint:
        if rough:
            return verifier.voiceprint_from(verifier.measure(side))
        return Voiceprint(verifier.model_id, verifier.model.system.enrol([(w.samples, w.states) for w in side]))

    shared = set.intersection(*({word.heard for word in side} for side in sides))
    attempts = (verifier.measure([word for word in side if word.heard in shared]) for side in reversed(sides))
    return max(map(verifier.score, map(voiceprint, sides), attempts))
