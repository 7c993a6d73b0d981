"""The speech from which the papers' systems learn what other voices are like."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from verifier.audio import Samples
from verifier.progress import progress
from verifier.training.corpus import Utterance, callers, join, single_words, word_count
from verifier.training.rehearsal import OTHER_LINE

_WORDS_EACH, _FURTHER_WORDS, _MOST_SPEAKERS = 60, 30, 100


def background_speech(
    utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int, lines: int
) -> dict[str, list[Utterance]]:
    """Each caller's words, take by take: as recorded, and then down each of `lines` simulated lines of their own."""
    rng, speech = np.random.default_rng(seed), callers(utterances)
    names = sorted(map(str, rng.permutation(sorted(speech))[:_MOST_SPEAKERS]))
    return _with_copies([join(single_words(speech[name])[:_WORDS_EACH]) for name in names], lines, noises, rng)


def further_speech(utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int) -> dict[str, list[Utterance]]:
    """Any words, from those of the other speakers who say most: as recorded, and down one line."""
    speech, known = defaultdict(list), callers(utterances)
    for utterance in utterances:
        if utterance.speaker not in known:
            speech[utterance.speaker].append(utterance)
    chosen = sorted(speech.values(), key=word_count, reverse=True)[:_MOST_SPEAKERS]
    return _with_copies([join(own).part(0, _FURTHER_WORDS) for own in chosen], 1, noises, np.random.default_rng(seed))


def _with_copies(
    speech: Sequence[Utterance], lines: int, noises: Sequence[Samples], rng: np.random.Generator
) -> dict[str, list[Utterance]]:
    return {
        said.speaker: [said, *(said.carried(OTHER_LINE.draw(rng, noises), rng) for _ in range(lines))]
        for said in progress(speech, "lines")
    }
