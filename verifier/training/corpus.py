"""Training recordings, their alignments, and which speakers serve which purpose."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import soxr

from verifier.asr.vocabulary import STATES_PER_WORD, Vocabulary
from verifier.audio import FRAME_STEP, SAMPLE_RATE, Samples
from verifier.audio.channel import Line, LineKind
from verifier.audio.features import FRAMING, Frames, Indices
from verifier.errors import InputError
from verifier.formats.tables import Row, read_table
from verifier.progress import progress
from verifier.types import DIGITS

Alias = tuple[str, Sequence[str]]  # a digit, and the spellings of one further word for it

# Enough to enrol from, with a few attempts left over.
WORDS_TO_BE_A_CALLER = 48
OTHER_LINE = LineKind((0.1, 0.5), (12, 30), 4, ("ulaw", "alaw", "gsm", "gsm", "opus"), (0, 0.03))
_WORDS_EACH, _FURTHER_WORDS, _MOST_SPEAKERS = 60, 30, 100  # of the papers' systems' background speech


@dataclass(frozen=True, eq=False)
class Utterance:
    """A training recording, with its words by their numbers in the vocabulary, and their alignment."""

    speaker: str
    samples: Samples = field(repr=False)
    words: tuple[int, ...]
    states: Indices = field(repr=False)  # (frames,)
    spans: Indices = field(repr=False)  # (words, 2): each word's first frame, and the one after its last

    @property
    def source(self) -> str:
        return source_of(self.speaker)

    @property
    def take(self) -> tuple[Samples, Indices]:
        """As a scoring system is given it: with -1 for the state of each frame outside the words."""
        states = np.full_like(self.states, -1)
        for start, end in self.spans:
            states[start:end] = self.states[start:end]
        return self.samples, states

    def word_take(self, index: int) -> tuple[Samples, Indices]:
        return self.part(index, 1, margin=3).take

    def carried(self, line: Line, rng: np.random.Generator) -> Self:
        return replace(self, samples=line.carry(self.samples, rng))

    def aligned(self, scores: Frames, vocabulary: Vocabulary) -> Self:
        grammar = vocabulary.sequence([[word] for word in self.words], [vocabulary.silence])
        path = grammar.graph.decode(scores)
        spoken = np.array(grammar.words)[path.units] != vocabulary.silence
        return replace(self, states=path.states, spans=np.stack([path.bounds[:-1], path.bounds[1:]], 1)[spoken])

    def part(self, first: int, count: int, margin: int = 20) -> Self:
        """`count` words from the `first`, with up to `margin` frames of the silence around them."""
        last = min(first + count, len(self.words)) - 1
        start = max(self.spans[first, 0] - margin, self.spans[first - 1, 1] if first else 0)
        limit = self.spans[last + 1, 0] if last + 1 < len(self.words) else len(self.states)
        end = min(self.spans[last, 1] + margin, limit)
        return replace(
            self,
            samples=self.samples[start * FRAMING.hop : end * FRAMING.hop],
            words=self.words[first : last + 1],
            states=self.states[start:end],
            spans=self.spans[first : last + 1] - start,
        )

    def at_speed(self, speed: float) -> Self:
        """As if from a smaller, quicker speaker (above 1) or a larger, slower one."""
        if speed == 1:
            return self
        samples = soxr.resample(self.samples, SAMPLE_RATE * speed, SAMPLE_RATE, "MQ")
        originals = ((np.arange(len(samples) // FRAMING.hop) + 0.5) * speed).astype(int)
        spans = np.searchsorted(originals, self.spans).astype(np.int32)
        return replace(self, samples=samples, states=self.states.take(originals, mode="clip"), spans=spans)


def source_of(speaker: str) -> str:
    """Speakers named "set-someone" are grouped by set."""
    return speaker.partition("-")[0] if "-" in speaker else ""


def join(parts: Sequence[Utterance]) -> Utterance:
    starts = np.cumsum([0, *(len(part.states) for part in parts)], dtype=np.int32)
    return Utterance(
        parts[0].speaker,
        np.concatenate([part.samples[: len(part.states) * FRAMING.hop] for part in parts]),
        tuple(word for part in parts for word in part.words),
        np.concatenate([part.states for part in parts]),
        np.concatenate([part.spans + start for part, start in zip(parts, starts, strict=False)]),
    )


def read_corpus(tables: Sequence[Path], vocabulary: Vocabulary, aliases: Sequence[Alias] = ()) -> list[Utterance]:
    """Rows hold `digits`, or `text` in which numerals and `aliases` are digits and all else is other speech."""
    if aliases and "".join(digit for digit, _ in aliases) != vocabulary.aliases:
        raise InputError(f"the recogniser has aliases for {', '.join(vocabulary.aliases) or 'no digit'}, unlike these")
    known = {name: word for word, names in enumerate([*DIGITS, *(names for _, names in aliases)]) for name in names}
    return [_utterance(row, vocabulary, known) for table in tables for row in read_table(table, ["speaker", "path"])]


def _utterance(row: Row, vocabulary: Vocabulary, known: Mapping[str, int]) -> Utterance:
    tokens = row.get("text").lower().split() or list(row.digits())
    samples = row.samples()
    frames = len(samples) // FRAMING.hop
    if frames < STATES_PER_WORD * len(tokens):
        raise row.error(f"{frames * FRAME_STEP:.2f} s is too short to hold {len(tokens)} words")
    words = tuple(known.get(token, vocabulary.other) for token in tokens)
    unaligned = np.full(frames, vocabulary.silence_state, np.int32)
    return Utterance(row.text("speaker"), samples, words, unaligned, np.zeros((0, 2), np.int32))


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


def background_speech(
    utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int, lines: int
) -> dict[str, list[Utterance]]:
    """What the papers' systems learn other voices from: each caller's words, as recorded and down `lines` lines."""
    rng = np.random.default_rng(seed)
    speech = callers(utterances)
    names = sorted(map(str, rng.permutation(sorted(speech))[:_MOST_SPEAKERS]))
    return _with_copies([join(single_words(speech[name])[:_WORDS_EACH]) for name in names], lines, noises, rng)


def further_speech(utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int) -> dict[str, list[Utterance]]:
    """Any words, from those of the other speakers who say most: as recorded, and down one line."""
    speech = defaultdict(list)
    known = callers(utterances)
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
