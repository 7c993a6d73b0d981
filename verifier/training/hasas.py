"""Learns the codebooks, the silence model and the speaker-independent word models (3.4.3, 3.4.6, 3.4.7)."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from scipy.cluster import vq

from verifier.audio import Samples
from verifier.audio.features import Frames
from verifier.systems.hasas.scoring import ScoredWords, Scorer, digit_error_rates
from verifier.systems.hasas.settings import STREAMS, HasasSettings
from verifier.systems.hasas.streams import CODEWORDS, Codebooks, Speech, without_line, word_features
from verifier.systems.hasas.system import Hasas, train_client
from verifier.systems.hasas.words import WordModels
from verifier.training.corpus import Utterance, background_speech
from verifier.types import DIGITS, Arrays

_CODEBOOK_FRAMES, _KMEANS_ROUNDS = 30_000, 20
_SEEDING_EVERY = 5  # one speaker in so many trains the first models, as 19 of 99 do in the thesis
_SEEDING_ROUNDS, _POOLED_ROUNDS, _SILENCE_ROUNDS = 8, 3, 10
_PRIOR_FRAMES, _PRIOR_TAKES = 1.0, 1e-12
_MOST_IMPOSTORS, _MOST_REFERENCES, _IMPOSTORS_EACH = 12, 50, 4
_SPEEDS = (0.93, 1.07)  # at which a speaker stands for a further voice
_REFERENCE_STEP = 8  # their weights are rounded this much more, to keep the file small
_LINES = 1
_MEAN_REMOVED = 0.5
_ALL_STREAMS = list(range(len(STREAMS)))


class HasasTrainer:
    def __init__(
        self, utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int, compensated: bool = True
    ) -> None:
        """The thesis does nothing about a change of line. `compensated` adds mean subtraction and simulated lines."""
        background = background_speech(utterances, noises, seed, _LINES if compensated else 0)
        self._calls = {name: [word_features(*copy.take) for copy in copies] for name, copies in background.items()}
        self._altered = {
            name: [word_features(*copies[0].at_speed(speed).take) for speed in _SPEEDS]
            for name, copies in background.items()
        }
        self._seed = seed
        self._compensated = compensated

    def fit(self, without: frozenset[str]) -> Hasas:
        rng = np.random.default_rng(self._seed)
        names = [name for name in rng.permutation(list(self._calls)) if name not in without]
        voices = [self._calls[name] for name in names]
        calls = [call for own in voices for call in own]
        codebooks = _fit_codebooks(calls, _MEAN_REMOVED if self._compensated else 0, rng)
        heard = [[codebooks.hear([call], _ALL_STREAMS) for call in own] for own in voices]
        speakers = [Speech.join(own) for own in heard]
        everyone = Speech.join(speakers)
        is_margin = np.concatenate([call["said"] < 0 for call in calls])

        flat = WordModels.flat(_fit_silence(everyone.likelihoods[is_margin]))
        first = flat.trained(Speech.join(speakers[::_SEEDING_EVERY]), _SEEDING_ROUNDS, _PRIOR_FRAMES, _PRIOR_TAKES)
        pooled = first.trained(everyone, _POOLED_ROUNDS, _PRIOR_FRAMES, _PRIOR_TAKES)
        scorer = Scorer(HasasSettings(dict.fromkeys(STREAMS, 0) | dict(HasasSettings().streams)), pooled, first)
        altered = [codebooks.hear([call], _ALL_STREAMS) for n in names[:_MOST_REFERENCES] for call in self._altered[n]]
        models = {"impostor": pooled, "independent": first}
        arrays = {f"{name}_{part}": array for name, each in models.items() for part, array in asdict(each).items()}
        return Hasas({**vars(codebooks), **arrays, **_other_speakers(heard[:_MOST_REFERENCES], altered, scorer)})


def _fit_codebooks(calls: Sequence[Arrays], mean_removed: float, rng: np.random.Generator) -> Codebooks:
    features, said = (np.concatenate([call[name] for call in calls]) for name in ("features", "said"))
    digit_means = np.array([features[said == digit].mean(axis=0) for digit in range(len(DIGITS))])
    frames = np.concatenate([without_line(call["features"], call["said"], digit_means, mean_removed) for call in calls])
    chosen = frames[rng.permutation(np.flatnonzero(said >= 0))[:_CODEBOOK_FRAMES]]
    means, variances = zip(*(_fit_codebook(chosen[:, stream]) for stream in _ALL_STREAMS), strict=True)
    return Codebooks(np.array(means), np.array(variances), digit_means, np.array(mean_removed, np.float32))


def _fit_codebook(frames: Frames) -> tuple[Frames, Frames]:
    """`frames` are in random order, so the first ones start the clusters. One more frame of the whole widens each."""
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which does no harm here
        means, labels = vq.kmeans2(frames, frames[:CODEWORDS].copy(), _KMEANS_ROUNDS, minit="matrix")
    members = np.eye(CODEWORDS, dtype=np.float32)[labels].T
    scatter = members @ np.square(frames - means[labels]) + frames.var(axis=0)
    return means, scatter / (members.sum(axis=1, keepdims=True) + 1)


def _fit_silence(likelihoods: Frames) -> Frames:
    """Baum-Welch for a single state: (streams, codewords)."""
    weights = np.full(likelihoods.shape[1:], 1 / CODEWORDS, np.float32)
    for _ in range(_SILENCE_ROUNDS):
        shares = likelihoods * weights
        counts = (shares / shares.sum(axis=2, keepdims=True)).sum(axis=0) + _PRIOR_FRAMES / CODEWORDS
        weights = counts / counts.sum(axis=1, keepdims=True)
    return weights


def _other_speakers(heard: Sequence[Sequence[Speech]], altered: Sequence[Speech], scorer: Scorer) -> Arrays:
    """Models for cohorts, and from words that those have not met, impostors' speech and the digits' error rates."""
    models, tests = [], []
    for copies in heard:
        is_test = copies[0].takes == 0
        models.append(train_client(scorer.impostor, copies[0].words(~is_test)))
        tests.append([copy.words(is_test) for copy in copies])
    genuine: list[ScoredWords] = []
    others: list[ScoredWords] = []
    for index, model in enumerate(models):
        for offset in range(min(len(models), 1 + _IMPOSTORS_EACH)):
            words = Speech.join(tests[index - offset])
            (others if offset else genuine).append((scorer.compare(words, model, [scorer.impostor]), words.digits))
    impostors = [copies[index % len(copies)] for index, copies in enumerate(tests[:_MOST_IMPOSTORS])]
    models += [train_client(scorer.impostor, speech) for speech in altered]
    weights, moments = zip(*(model.packed() for model in models), strict=True)
    rounded = np.rint(np.divide(weights, _REFERENCE_STEP)) * _REFERENCE_STEP
    return {
        "speaker_weights": rounded.clip(1, 255).astype(np.uint8),
        "speaker_moments": np.array(moments),
        "digit_errors": digit_error_rates(genuine, others),
        "impostor_numbers": np.repeat(np.arange(len(impostors)), [len(each.digits) for each in impostors]),
        **Speech.join(impostors).arrays("impostor_"),
    }
