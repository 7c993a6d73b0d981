"""Finds speech by its level alone, for systems that do not care what is said."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from verifier.asr.recogniser import Decoding, Recogniser
from verifier.audio import FRAME_STEP, Decibels, Samples, Seconds
from verifier.audio.features import FRAMING, Frames, Indices
from verifier.audio.quality import is_usable, measure_quality
from verifier.errors import InputError
from verifier.types import FREE_SPEECH, Answer, Check, Take, Word

SECONDS_PER_DIGIT: Seconds = 0.35  # policies and calibrations count digits
_FRAMES_PER_DIGIT = round(SECONDS_PER_DIGIT / FRAME_STEP)
_BELOW_LOUD: Decibels = 25
_ABOVE_QUIET: Decibels = 9  # so a steady tone or hiss holds no speech
_SHORTEST, _SPREAD = 5, 5  # frames


@dataclass(frozen=True, eq=False)
class FreeSpeech(Take):
    """A take that may hold any words. It has a type of its own, so that empty digits alone never lift the check."""

    digits: str = ""


def speech_states(samples: Samples) -> Indices:
    """0 at each frame of speech, and -1 elsewhere."""
    if len(samples) < _SHORTEST * FRAMING.hop or not is_usable(samples):
        return np.full(len(samples) // FRAMING.hop, -1, np.int32)
    levels = 10 * np.log10(FRAMING.power(samples).sum(axis=1))
    heard = levels[levels > levels.max() - 3 * _BELOW_LOUD]  # digital silence says nothing of the noise
    quiet, loud = np.percentile(heard, 5), np.percentile(heard[heard > heard.max() - _BELOW_LOUD], 75)
    is_loud = ndimage.binary_opening(levels > max(loud - _BELOW_LOUD, quiet + _ABOVE_QUIET), np.ones(_SHORTEST))
    return np.asarray(ndimage.binary_dilation(is_loud, np.ones(_SPREAD)) - np.int32(1), np.int32)


def digits_worth(states: Indices) -> int:
    return int(np.count_nonzero(states >= 0)) // _FRAMES_PER_DIGIT


@dataclass(frozen=True, eq=False)
class AnyWords:
    """A `Decoding` that takes the empty prompt too, and keeps the speech that is not the prompted digits."""

    digit_check: Recogniser
    samples: Samples

    def answer(self, prompt: str) -> Answer:
        """A match keeps its words alone, so that a recording played beside them cannot lend its voice to the score."""
        answer = self._as_digits.answer(prompt or "0")
        if answer.check is Check.NO_SPEECH:
            return answer
        if not prompt:
            return _unprompted(self.samples)
        if answer.check is Check.MATCH:
            return answer
        return _ByLevel(answer.check, answer.words, answer.quality, self.samples, speech_states(self.samples))

    def align(self, digits: str) -> Indices:
        if digits:
            with suppress(InputError):
                return self._as_digits.align(digits)
        if not digits_worth(states := speech_states(self.samples)):
            raise InputError("it holds no speech")
        return states

    @property
    def power(self) -> Frames | None:
        return self._as_digits.power

    @cached_property
    def _as_digits(self) -> Decoding:
        return self.digit_check.listen(self.samples)


class _ByLevel(Answer):
    @property
    def worth(self) -> int:
        return digits_worth(self.states)


def _unprompted(samples: Samples) -> Answer:
    """Never a match. Each digit's worth of speech is a word, so that it is counted and fingerprinted as one."""
    states = speech_states(samples)
    pieces = np.flatnonzero(states >= 0)[: digits_worth(states) * _FRAMES_PER_DIGIT].reshape(-1, _FRAMES_PER_DIGIT)
    words = tuple(Word(FREE_SPEECH, piece[0] * FRAME_STEP, (piece[-1] + 1) * FRAME_STEP) for piece in pieces.tolist())
    check = Check.NO_DIGIT if words else Check.NO_SPEECH
    return _ByLevel(check, words, measure_quality(samples, states >= 0), samples, states)
