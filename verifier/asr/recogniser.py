"""The ASR front end: which digits were said, and where."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from verifier.asr.acoustic import AcousticModel
from verifier.asr.viterbi import Alignment
from verifier.asr.vocabulary import Grammar, Vocabulary
from verifier.audio import FRAME_STEP, Samples
from verifier.audio.features import FRAMING, Frames, Indices
from verifier.audio.quality import is_usable, measure_quality
from verifier.errors import InputError
from verifier.types import Answer, Check, Word

LONGEST_PROMPT = 200
_SHORTEST_WORD = 12  # frames
# How much less likely than the best free reading the prompt may be, in nats.
_TOLERANCE = 35.0
# A lone digit can be squeezed into a few frames of any other word, so its tolerance goes by its length.
_TOLERANCE_PER_FRAME = 0.8
# Each further digit is another chance of a mishearing, and evidence that this prompt is the one being answered.
_TOLERANCE_PER_FURTHER_DIGIT = 17.0
_MOST_TOLERANCE = 120.0
# A word forced onto real silence costs more than this. A very faint "six" costs less.
_FAINT_WORD_TOLERANCE = 55.0
# Enrolment recordings come with their digits, so only gross disagreement is an error.
_ENROLMENT_TOLERANCE_PER_DIGIT = 25.0
# One state stands for all other speech and one for silence, so each has a higher prior than a digit's state.
_OTHER_PRIOR, _SILENCE_PRIOR = 2.0, 0.5


class Decoding(Protocol):
    """A recording that a recogniser has listened to, ready to be checked against any prompt."""

    @property
    def power(self) -> Frames | None:
        """Every frame's spectrum under FRAMING, if it is at hand, so that scoring need not compute it again."""

    def answer(self, prompt: str) -> Answer:
        """The audio as an answer to `prompt`. Unless it matches, the words are those that were really said."""

    def align(self, digits: str) -> Indices:
        """The segmentation of audio that is known to hold `digits`. InputError if it plainly does not."""


class Recogniser(Protocol):
    def listen(self, samples: Samples) -> Decoding:
        """Do the work that does not depend on the prompt."""


class BuiltInRecogniser:
    """Whole-word HMMs over the acoustic model. A prompt must explain the audio nearly as well as any reading."""

    def __init__(self, acoustic: AcousticModel, vocabulary: Vocabulary) -> None:
        self.acoustic = acoustic
        self.vocabulary = vocabulary
        self.loop = vocabulary.loop()
        self.grammar = lru_cache(maxsize=256)(self._grammar)

    def _grammar(self, prompt: str) -> Grammar:
        if len(prompt) > LONGEST_PROMPT:
            raise InputError(f"{len(prompt)} digits in one recording is over the limit of {LONGEST_PROMPT}; split it")
        vocabulary = self.vocabulary
        return vocabulary.sequence([vocabulary.words_for(d) for d in prompt], [vocabulary.silence, vocabulary.other])

    def state_scores(self, samples: Samples) -> Frames:
        """Each HMM state's log likelihood, up to a constant for each frame: (frames, states)."""
        return self._scores(FRAMING.power(samples))

    def _scores(self, power: Frames) -> Frames:
        scores = self.acoustic.log_posteriors(power)
        scores[:, self.vocabulary.other_state] -= _OTHER_PRIOR
        scores[:, self.vocabulary.silence_state] -= _SILENCE_PRIOR
        return scores

    def listen(self, samples: Samples) -> Decoding:
        if len(samples) < _SHORTEST_WORD * FRAMING.hop or not is_usable(samples):
            return _Unusable(samples)
        scores = self._scores(power := FRAMING.power(samples))
        return _Scored(self, samples, power, scores, self.loop.graph.decode(scores))


@dataclass(frozen=True, eq=False)
class _Unusable:
    samples: Samples
    power = None

    def answer(self, prompt: str) -> Answer:
        states = np.full(len(self.samples) // FRAMING.hop, -1, np.int32)
        return Answer(Check.NO_SPEECH, (), measure_quality(self.samples, states >= 0), self.samples, states)

    def align(self, digits: str) -> Indices:
        raise InputError("it is silent, too short or badly clipped")


@dataclass(frozen=True, eq=False)
class _Scored:
    recogniser: BuiltInRecogniser
    samples: Samples
    power: Frames
    scores: Frames
    free: Alignment

    def answer(self, prompt: str) -> Answer:
        words = self._words(self.recogniser.loop, self.free)
        heard = "".join(word.digit for word in words)
        if heard == prompt:
            return self._answer(Check.MATCH, words, self.free)
        if (self.free.states == self.recogniser.vocabulary.silence_state).all():
            return self._answer(Check.NO_SPEECH, (), self.free)
        grammar = self.recogniser.grammar(prompt)
        forced = grammar.graph.decode(self.scores)
        prompted = self._words(grammar, forced)
        if self.free.score - forced.score <= self._tolerance(prompted, heard):
            return self._answer(Check.MATCH, prompted, forced)
        if heard:
            return self._answer(Check.PARTIAL if prompt.startswith(heard) else Check.WRONG, words, self.free)
        return self._answer(Check.NO_DIGIT, (), forced if prompted else self.free)

    def align(self, digits: str) -> Indices:
        forced = self.recogniser.grammar(digits).graph.decode(self.scores)
        if self.free.score - forced.score > _MOST_TOLERANCE + _ENROLMENT_TOLERANCE_PER_DIGIT * (len(digits) - 1):
            heard = " ".join(word.digit for word in self._words(self.recogniser.loop, self.free))
            raise InputError(f"it should hold {' '.join(digits)}, but {heard or 'no digit'} was heard")
        return self._digit_states(forced)

    def _tolerance(self, prompted: tuple[Word, ...], heard: str) -> float:
        """How far the prompt may score below the best free reading, in nats.

        A long prompt gets more room for an unclear digit, little for a missing one, and none for an extra one.
        """
        if len(prompted) == 1:
            return min(_TOLERANCE, _TOLERANCE_PER_FRAME * (prompted[0].end - prompted[0].start) / FRAME_STEP)
        if len(heard) > len(prompted):
            return _TOLERANCE
        # A missing digit is forced onto silence, or onto a sliver of its neighbour. A mumbled one is other speech.
        vocabulary = self.recogniser.vocabulary
        states = self.free.states
        support = (states != vocabulary.silence_state).astype(int) + (states == vocabulary.other_state)
        has_faint_word = any(support[word.frames].sum() < _SHORTEST_WORD for word in prompted)
        most = _FAINT_WORD_TOLERANCE if has_faint_word else _MOST_TOLERANCE
        return min(_TOLERANCE + _TOLERANCE_PER_FURTHER_DIGIT * (len(prompted) - 1), most)

    def _digit_states(self, path: Alignment) -> Indices:
        return np.where(path.states < self.recogniser.vocabulary.digit_states, path.states, np.int32(-1))

    def _words(self, grammar: Grammar, path: Alignment) -> tuple[Word, ...]:
        digits = self.recogniser.vocabulary.digits
        times = (path.bounds * FRAME_STEP).tolist()
        visits = zip((grammar.words[unit] for unit in path.units), times, times[1:], strict=False)
        return tuple(Word(digits[word], start, end) for word, start, end in visits if word < len(digits))

    def _answer(self, check: Check, words: tuple[Word, ...], path: Alignment) -> Answer:
        states = self._digit_states(path)
        return Answer(check, words, measure_quality(self.samples, states >= 0), self.samples, states)
