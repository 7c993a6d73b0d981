"""Trains the built-in recogniser from transcripts alone, realigning as it improves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.asr.vocabulary import Vocabulary
from verifier.audio import Samples
from verifier.audio.features import FRAMING, Frames, deltas, mel_cepstra
from verifier.errors import import_extra
from verifier.training.augment import Examples
from verifier.training.corpus import Utterance

_ROUNDS = 8

_SHARES_OF_THE_STEPS = (0.04, 0.08, 0.88)


def bootstrap(utterances: Sequence[Utterance], vocabulary: Vocabulary) -> list[Utterance]:
    features = [_features(utterance) for utterance in utterances]
    aligned = [_spread_evenly(u, frames[:, 0], vocabulary) for u, frames in zip(utterances, features, strict=True)]
    stacked = np.concatenate(features)
    for _ in range(_ROUNDS):
        states = np.concatenate([utterance.states for utterance in aligned])
        # A corpus need not hold other speech, and then nothing is aligned to its state.
        groups = [own if len(own := stacked[states == state]) else stacked for state in range(vocabulary.state_count)]
        means = np.array([group.mean(axis=0) for group in groups])
        precisions = 1 / (np.array([group.var(axis=0) for group in groups]) + 0.05 * stacked.var(axis=0))
        constants = (np.log(precisions) - means**2 * precisions).sum(axis=1) / 2
        aligned = [
            utterance.aligned(frames @ (means * precisions).T - frames**2 @ precisions.T / 2 + constants, vocabulary)
            for utterance, frames in zip(aligned, features, strict=True)
        ]
    return aligned


def _features(utterance: Utterance) -> Frames:
    power = FRAMING.power(utterance.samples)
    # A floor 35 dB under the peak makes all recordings' silences alike.
    power += np.percentile(power.mean(axis=1), 95) * np.float32(3e-4)
    energy = np.log(power.sum(axis=1, keepdims=True))
    cepstra = mel_cepstra(power, 24, 12, 200, 3600)
    static = np.hstack([energy - np.percentile(energy, 95), cepstra]).astype(np.float32)
    return np.hstack([static, deltas(static)])


def _spread_evenly(utterance: Utterance, energy: Frames, vocabulary: Vocabulary) -> Utterance:
    loud = np.flatnonzero(energy >= max(-5.5, 0.7 * float(np.percentile(energy, 2))))
    chain = np.concatenate([vocabulary.states(word) for word in utterance.words])
    states = np.full(len(energy), vocabulary.silence_state, np.int32)
    states[loud] = chain[np.arange(len(loud)) * len(chain) // max(1, len(loud))]
    return replace(utterance, states=states)


def train_recogniser(
    utterances: Sequence[Utterance], vocabulary: Vocabulary, noises: Sequence[Samples], steps: int, seed: int
) -> BuiltInRecogniser:
    trainer = import_extra("verifier.training.network", "train").AcousticTrainer(vocabulary.state_count, seed)
    recogniser = None
    for stage, share in enumerate(_SHARES_OF_THE_STEPS):
        aligned = realign(utterances, recogniser) if recogniser else bootstrap(utterances, vocabulary)
        examples = iter(Examples(aligned, vocabulary, noises, seed + stage))
        recogniser = BuiltInRecogniser(trainer.fit(examples, max(20, round(share * steps))), vocabulary)
    assert recogniser
    return recogniser


def realign(utterances: Sequence[Utterance], recogniser: BuiltInRecogniser) -> list[Utterance]:
    return [each.aligned(recogniser.state_scores(each.samples), recogniser.vocabulary) for each in utterances]
