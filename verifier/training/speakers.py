"""Which training speakers serve which purpose."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from verifier.answer import DIGITS
from verifier.training.corpus import Utterance

# Enough to enrol from, with a few attempts left over.
WORDS_TO_BE_A_CALLER = 48


def digit_speech(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Each speaker's utterances that hold the digits' usual names and nothing else."""
    speech = defaultdict(list)
    for utterance in utterances:
        if max(utterance.words) < len(DIGITS):
            speech[utterance.speaker].append(utterance)
    return dict(speech)


def word_count(utterances: Iterable[Utterance]) -> int:
    return sum(len(utterance.words) for utterance in utterances)


def single_words(utterances: Iterable[Utterance]) -> list[Utterance]:
    """The first take of each digit, then the second, and so on, so that any run of them covers the digits."""
    seen: Counter[int] = Counter()
    takes = []
    for utterance in utterances:
        for index, word in enumerate(utterance.words):
            takes.append((seen[word], utterance.part(index, 1, margin=8)))
            seen[word] += 1
    return [word for _, word in sorted(takes, key=lambda take: take[0])]


def callers(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """The speakers who say enough to be enrolled and then tested, and their digits."""
    return {name: own for name, own in digit_speech(utterances).items() if word_count(own) >= WORDS_TO_BE_A_CALLER}


def held_out(utterances: Sequence[Utterance]) -> frozenset[str]:
    """The tenth of the speakers that the recogniser is tested on. Callers are scarce, so they are taken last."""
    scarce = callers(utterances)
    names = sorted({u.speaker for u in utterances}, key=lambda name: (name in scarce, zlib.crc32(name.encode()), name))
    return frozenset(names[: len(names) // 10])
