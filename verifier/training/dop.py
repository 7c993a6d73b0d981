"""Learns the UBM, the eigenchannels and the cohort, from the training speech and its copies down simulated lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import svds

from verifier.audio import Samples
from verifier.audio.channel import LineKind
from verifier.audio.features import Frames, Indices
from verifier.progress import progress
from verifier.systems.dop.cohort import quantised
from verifier.systems.dop.eigenchannels import Eigenchannels
from verifier.systems.dop.features import STATES, WIDTH, Array32, speech_features
from verifier.systems.dop.system import Dop, Parameters
from verifier.systems.dop.ubm import Statistics, Ubm
from verifier.training.corpus import WORDS_TO_BE_A_CALLER, Utterance, digit_speech, join, single_words, word_count

_GAUSSIANS_PER_STATE = 2
_EM_ROUNDS = 6
_MOST_FRAMES_PER_STATE = 12_000
_SHRINKAGE = 0.3  # of each Gaussian's covariance towards its state's
_EIGENCHANNELS = 24
_EIGENCHANNEL_SCALE = 3.0
_LEAST_WORDS, _WORDS_PER_RUN = 16, 50
_SPEEDS = (0.88, 0.94, 1.06, 1.13)
_LINES_PER_RUN, _LINES_PER_ALTERED_RUN = 6, 3
_MOST_SPEAKERS, _LARGEST_COHORT = 200, 320
_CODECS = ("ulaw", "alaw", "gsm", "gsm", "g726", "adpcm16", "opus")
_LINES = (LineKind((0.1, 0.5), (12, 32), 4, _CODECS, (0, 0.03)), LineKind(None, (15, 40), 4, _CODECS, (0, 0.03)))


@dataclass(frozen=True, eq=False)
class _Run:
    """The same words as recorded and down several lines. At another speed they stand for another speaker."""

    speaker: str
    speed: float
    states: Indices
    copies: list[Frames]


class DopTrainer:
    def __init__(self, utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int) -> None:
        rng = np.random.default_rng(seed)
        speakers = sorted(digit_speech(utterances).values(), key=word_count, reverse=True)[:_MOST_SPEAKERS]
        self._runs = [run for own in progress(speakers, "lines") for run in _runs(own, noises, rng)]

    def fit(self, without: frozenset[str]) -> Dop:
        runs = [run for run in self._runs if run.speaker not in without]
        ubm = _fit_ubm(runs)
        heard = [[ubm.statistics(copy, run.states) for copy in run.copies] for run in runs]
        directions = _fit_eigenchannels(heard)
        eigenchannels = Eigenchannels(directions, ubm)
        voices = defaultdict(list)
        for run, copies in sorted(zip(runs, heard, strict=True), key=lambda pair: abs(pair[0].speed - 1)):
            voices[run.speaker, run.speed].append(copies)
        cohort = [_cohort_voice(own, eigenchannels) for own in list(voices.values())[:_LARGEST_COHORT]]
        return Dop(Parameters(ubm, directions, np.array(cohort)).arrays())


def _runs(own: Sequence[Utterance], noises: Sequence[Samples], rng: np.random.Generator) -> Iterator[_Run]:
    words = single_words(own)[: 3 * _WORDS_PER_RUN]
    if len(words) < _LEAST_WORDS:
        return
    count = max(1, round(len(words) / _WORDS_PER_RUN))
    parts = [join(words[i * len(words) // count : (i + 1) * len(words) // count]) for i in range(count)]
    plan = [(part, 1.0, _LINES_PER_RUN) for part in parts]
    if len(words) >= WORDS_TO_BE_A_CALLER:
        plan += [(parts[i % count], speed, _LINES_PER_ALTERED_RUN) for i, speed in enumerate(_SPEEDS)]
    for part, speed, lines in plan:
        speech = part.at_speed(speed)
        carried = [_LINES[i % len(_LINES)].draw(rng, noises).carry(speech.samples, rng) for i in range(lines)]
        copies = [speech_features(samples, speech.states) for samples in (speech.samples, *carried)]
        yield _Run(speech.speaker, speed, copies[0][1], [frames for frames, _ in copies])


def _fit_ubm(runs: Sequence[_Run]) -> Ubm:
    stride = 1 + sum(len(run.states) * len(run.copies) for run in runs) // (STATES * _MOST_FRAMES_PER_STATE)
    pieces = [(c[i % stride :: stride], r.states[i % stride :: stride]) for r in runs for i, c in enumerate(r.copies)]
    frames, states = (np.concatenate(column) for column in zip(*pieces, strict=True))
    floor = np.diag(1e-3 * frames.var(axis=0))
    fitted = [_fit_state(frames[states == state], floor) for state in range(STATES)]
    log_weights, means, precisions, whitening = (np.array(column) for column in zip(*fitted, strict=True))
    return Ubm(log_weights, means, precisions, whitening.reshape(-1, WIDTH, WIDTH))


def _fit_state(frames: Frames, floor: Array32) -> tuple[Array32, ...]:
    """One state's part of each of `Ubm`'s arrays. EM with diagonal covariances starts from a split along the main axis.

    W_g is then the inverse Cholesky factor of 0.7 of the Gaussian's full covariance plus 0.3 of its state's.
    """
    centre, pooled = frames.mean(axis=0), np.cov(frames.T) + floor
    spread = np.sqrt(np.diag(pooled)).astype(np.float32)
    scaled = (frames - centre) / spread
    squares = np.square(scaled)
    main_axis = np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
    ranks = np.argsort(np.argsort(scaled @ main_axis))
    posteriors = np.eye(_GAUSSIANS_PER_STATE, dtype=np.float32)[:, ranks * _GAUSSIANS_PER_STATE // len(ranks)]
    for _ in range(_EM_ROUNDS):
        counts = posteriors.sum(axis=1, keepdims=True) + 1
        means = posteriors @ scaled / counts
        precisions = 1 / np.maximum(posteriors @ squares / counts - means**2, 0.05)
        log_weights = np.log(counts[:, 0] / len(frames)) + np.log(precisions).sum(axis=1) / 2
        logs = (means * precisions) @ scaled.T - precisions @ squares.T / 2
        logs += (log_weights - (means**2 * precisions).sum(axis=1) / 2)[:, None]
        posteriors = np.exp(np.maximum(logs - logs.max(axis=0), -30))
        posteriors /= posteriors.sum(axis=0)
    means = centre + means * spread
    own = np.array([((frames - m).T * s) @ (frames - m) / s.sum() for m, s in zip(means, posteriors, strict=True)])
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky((1 - _SHRINKAGE) * own + _SHRINKAGE * pooled)))
    return tuple(np.asarray(each, np.float32) for each in (log_weights, means, precisions / spread**2, whitening))


def _fit_eigenchannels(heard: Sequence[Sequence[Statistics]]) -> Array32:
    """The principal components of the offsets' variation from line to line within a run: (C, G, D).

    Each has the length of 3 standard deviations, since MAP offsets understate the channel's effect.
    """
    offsets = [np.array([copy.offsets().ravel() for copy in copies]) for copies in heard]
    changes = np.concatenate([each - each.mean(axis=0) for each in offsets])
    count = min(_EIGENCHANNELS, len(changes) - 1)
    _, sizes, axes = svds(changes, count, return_singular_vectors="vh", random_state=np.random.default_rng(0))
    directions = sizes[:, None] * axes * np.float32(_EIGENCHANNEL_SCALE / np.sqrt(len(changes)))
    return np.asarray(directions.reshape(count, -1, WIDTH))


def _cohort_voice(own: Sequence[Sequence[Statistics]], eigenchannels: Eigenchannels) -> NDArray[np.int8]:
    """As if enrolled from all their runs."""
    mean = Statistics.mean([eigenchannels.compensate(copy) for copies in own for copy in copies])
    return quantised(mean.scaled(len(own)).offsets())
