"""Learns how to whiten a speaker-embedding network's output, and how much weight it earns beside a system."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from verifier.audio import Samples
from verifier.audio.channel import without_pauses
from verifier.progress import progress
from verifier.systems.base import System
from verifier.systems.embedding import WORDS_PER_BLOCK, Extractor, Vector, WithEmbedding
from verifier.training.calibrate import closer_impostors, fit_logistic
from verifier.training.rehearsal import RehearsedCaller, Trainer, score_callers, split_speakers
from verifier.types import Arrays

_SHRINKAGE = 0.5  # of the variation within speakers, towards the same in every direction
_FOLDS = 2


class FusionTrainer:
    def __init__(self, trainer: Trainer, onnx: bytes, callers: Mapping[str, RehearsedCaller], seed: int) -> None:
        self._trainer = trainer
        self._onnx = np.frombuffer(onnx, np.uint8)
        self._extract = Extractor(onnx)
        self._known: dict[bytes, Vector] = {}
        self._vectors: dict[str, list[Vector]] = defaultdict(list)
        for name in progress(callers, "embeddings"):
            for speech in (call.speech for call in callers[name].calls):
                for first in range(0, len(speech.words), WORDS_PER_BLOCK):
                    block = range(len(speech.words))[first:][:WORDS_PER_BLOCK]
                    words = [without_pauses(*speech.word_take(index))[0] for index in block]
                    self._vectors[name].append(self._embed(np.concatenate(words)))
        self._weight = self._fit_weight(callers, split_speakers(list(callers), _FOLDS, np.random.default_rng(seed)))

    def fit(self, without: frozenset[str]) -> System:
        return WithEmbedding(self._trainer.fit(without), self._arrays(without, self._weight), self._embed)

    def _embed(self, speech: Samples) -> Vector:
        key = hashlib.blake2b(speech.tobytes()).digest()
        if key not in self._known:
            self._known[key] = self._extract(speech)
        return self._known[key]

    def _arrays(self, without: frozenset[str], weight: float) -> Arrays:
        groups = [np.array(vectors) for name, vectors in self._vectors.items() if name not in without]
        variances, axes = np.linalg.eigh(np.cov(np.concatenate([group - group.mean(axis=0) for group in groups]).T))
        whitening = axes / np.sqrt((1 - _SHRINKAGE) * variances + _SHRINKAGE * variances.mean())
        return {
            "embedding_onnx": self._onnx,
            "embedding_mean": np.concatenate(groups).mean(axis=0),
            "embedding_whitening": whitening.astype(np.float32),
            "embedding_weight": np.array(weight),
        }

    def _fit_weight(self, callers: Mapping[str, RehearsedCaller], groups: Sequence[frozenset[str]]) -> float:
        trials = []
        for group in groups:
            system = self._trainer.fit(group)
            unheard = {name: callers[name] for name in sorted(group)}
            fused = WithEmbedding(system, self._arrays(group, 1), self._embed)
            scored = (score_callers(each, unheard, [WORDS_PER_BLOCK]) for each in (system, fused))
            for alone, both in zip(*scored, strict=True):
                terms = np.hstack([alone.scores, both.scores - alone.scores, np.ones_like(alone.scores)])
                trials.append(replace(alone, scores=terms))
        sides = ([each for each in trials if each.account == each.speaker], closer_impostors(trials))
        own, embedding, _ = fit_logistic(*(np.concatenate([each.scores for each in side]) for side in sides))
        return float(np.clip(embedding / max(own, 1e-6), 0, 1e3))
