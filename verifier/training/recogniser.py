"""Trains the built-in recogniser from transcripts alone, realigning as it improves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from verifier.asr.acoustic import network_input
from verifier.asr.recogniser import BuiltInRecogniser
from verifier.asr.vocabulary import Vocabulary
from verifier.audio import SAMPLE_RATE, Samples
from verifier.audio.channel import LineKind, speech_level, synthetic_noise
from verifier.audio.features import FRAMING, Frames, Indices, deltas, mel_cepstra
from verifier.errors import import_extra
from verifier.training.corpus import Utterance, join
from verifier.types import DIGITS, Check

_BOOTSTRAP_ROUNDS = 8
_SHARES_OF_THE_STEPS = (0.04, 0.08, 0.88)  # between one alignment and the next
_CODECS = ("ulaw",) * 10 + ("alaw", "gsm", "gsm", "gsm", "gsm", "adpcm16", "opus")
_LINES = (
    LineKind(colouring=2),
    LineKind(signal_to_noise=(20, 50), colouring=4),
    LineKind(signal_to_noise=(5, 30), colouring=4, codecs=_CODECS, packet_loss=(0, 0.06)),
    LineKind((0.1, 0.6), (8, 35), 5, _CODECS, (0, 0.04)),
    LineKind((0.1, 0.5), (12, 30), 4, _CODECS, (0, 0.03)),
)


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


def bootstrap(utterances: Sequence[Utterance], vocabulary: Vocabulary) -> list[Utterance]:
    """A first alignment, by Viterbi training of one Gaussian in each state from a flat start."""
    features = [_features(utterance) for utterance in utterances]
    aligned = [_spread_evenly(u, frames[:, 0], vocabulary) for u, frames in zip(utterances, features, strict=True)]
    stacked = np.concatenate(features)
    for _ in range(_BOOTSTRAP_ROUNDS):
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


def check_words(recogniser: BuiltInRecogniser, utterances: Iterable[Utterance]) -> dict[str, tuple[int, int]]:
    """Each word alone, as the answer to each digit. By what was said: how many passed, and out of how many."""
    digits = recogniser.vocabulary.digits
    results = defaultdict(list)
    for utterance in utterances:
        for index, word in enumerate(utterance.words):
            alone = utterance.samples if len(utterance.words) == 1 else utterance.part(index, 1).samples
            decoding = recogniser.listen(alone)
            for prompt in DIGITS:
                kind = "other word" if word >= len(digits) else "other digit"
                if digits[word : word + 1] == prompt:
                    kind = "right digit" if word < len(DIGITS) else "right alias"
                results[kind].append(decoding.answer(prompt).check is Check.MATCH)
    return {kind: (sum(passed), len(passed)) for kind, passed in sorted(results.items(), reverse=True)}


class Examples:
    """Endless data augmentation: the corpus recut, in other voices, down other lines, among other sounds."""

    def __init__(self, utterances: Sequence[Utterance], vocabulary: Vocabulary, noises: Sequence[Samples], seed: int):
        self._vocabulary = vocabulary
        self._rng = np.random.default_rng(seed)
        self._noises = [*noises, *(synthetic_noise(self._rng) for _ in range(max(4, len(noises) // 2)))]
        self._words = [(utterance, index) for utterance in utterances for index in range(len(utterance.words))]
        self._by_speaker = defaultdict(list)
        for utterance, index in self._words:
            self._by_speaker[utterance.speaker].append((utterance, index))
        # Evens out the sources and the words, so that no accent or microphone gives a word away.
        takes = Counter((utterance.source, utterance.words[index]) for utterance, index in self._words)
        weights = [takes[utterance.source, utterance.words[index]] ** -0.5 for utterance, index in self._words]
        self._cumulative = np.cumsum(weights) / np.sum(weights)

    def __iter__(self) -> Iterator[tuple[Frames, Indices]]:
        """Network inputs and their states, without end."""
        rng = self._rng
        while True:
            speech = self._speech()
            level = speech_level(speech.samples) + 1e-6
            if rng.random() < 0.06:
                speech = self._silence(speech, int(rng.integers(40, 150)))
            else:
                before, after = (self._silence(speech, int(rng.integers(0, 2) * rng.integers(30))) for _ in range(2))
                speech = join([before, speech, after])
            samples = speech.samples * np.float32(0.05 / level)
            samples *= self._wavering(len(samples))
            if speech.words and rng.random() < 0.12:
                samples = samples + self._bystander(len(samples))
            if rng.random() < 0.25 or not speech.words:
                self._add_event(samples, speech.states)
            if rng.random() < 0.05:
                samples = np.clip(samples * rng.uniform(4, 20), -1, 1).astype(np.float32)
            line = _LINES[rng.integers(len(_LINES))].draw(rng, self._noises)
            samples = line.carry(samples, rng, 0.05)
            if len(speech.states) >= 12:
                yield network_input(FRAMING.power(samples)), speech.states

    def _pick(self) -> tuple[Utterance, int]:
        return self._words[int(np.searchsorted(self._cumulative, self._rng.random()))]

    def _speech(self) -> Utterance:
        rng = self._rng
        utterance, index = self._pick()
        parts = [utterance.part(index, rng.choice([1, 1, 2, 3, 4, 5]), int(rng.integers(3, 30)))]
        own = self._by_speaker[utterance.speaker]
        for _ in range(rng.choice([0, 0, 1, 2])):
            utterance, index = own[rng.integers(len(own))]
            parts.append(utterance.part(index, 1, int(rng.integers(0, 15))))
        return join(parts).at_speed(float(np.exp(rng.uniform(-0.15, 0.15))))

    def _silence(self, like: Utterance, frames: int) -> Utterance:
        states = np.full(frames, self._vocabulary.silence_state, np.int32)
        samples = np.zeros(frames * FRAMING.hop, np.float32)
        return replace(like, samples=samples, words=(), states=states, spans=like.spans[:0])

    def _wavering(self, length: int) -> Samples:
        knots = np.arange(0, length + SAMPLE_RATE // 3, SAMPLE_RATE // 3)
        gains = 10 ** (self._rng.normal(0, self._rng.uniform(0, 7), len(knots)) / 20)
        return np.interp(np.arange(length), knots, gains).astype(np.float32)

    def _bystander(self, length: int) -> Samples:
        talk = self._speech().samples
        talk = talk * np.float32(0.05 / (speech_level(talk) + 1e-6) * 10 ** (-self._rng.uniform(20, 36) / 20))
        return np.take(talk, self._rng.integers(len(talk)) + np.arange(length), mode="wrap")

    def _add_event(self, samples: Samples, states: Indices) -> None:
        """Put a tone, a knock or a breath into a pause."""
        rng = self._rng
        start = rng.integers(len(states))
        pause = int(np.cumprod(states[start:] == self._vocabulary.silence_state).sum())
        count = min(pause, int(rng.integers(2, 45))) * FRAMING.hop
        if count < 2 * FRAMING.hop:
            return
        phase = np.linspace(0, 1, count)
        kind = rng.integers(4)
        if kind == 0:
            hertz = rng.uniform(300, 1700, (rng.integers(1, 3), 1))
            event = np.sin(2 * np.pi * hertz * np.arange(count) / SAMPLE_RATE).sum(axis=0)
        else:
            envelope = np.exp(-phase * rng.uniform(2, 12)) if kind == 1 else np.sin(np.pi * phase)
            event = synthetic_noise(rng, count / SAMPLE_RATE) * envelope
        loudest = 6 if kind < 2 else -4
        samples[start * FRAMING.hop :][:count] += event * 0.05 * 10 ** (rng.uniform(-25, loudest) / 20)
