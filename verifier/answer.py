"""What the ASR front end makes of a stretch of audio."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from verifier.audio import SAMPLE_RATE, Decibels, Samples, Seconds, excerpt
from verifier.derived import Arrays
from verifier.errors import InputError

DIGITS = "0123456789"
TRIM_MARGIN: Seconds = 0.2
FRAME_STEP: Seconds = 0.01  # the step of the common segmentation


def parse_digits(text: str) -> str:
    """ "047", "0 4 7" and "0-4-7" are all "047"."""
    if not re.fullmatch(r"\s*[0-9](?:[\s-]*[0-9])*\s*", text):
        raise InputError(f"{text!r} is not a list of digits such as '0 4 7'")
    return re.sub(r"[\s-]", "", text)


class Check(StrEnum):
    MATCH = "match"  # the prompted digits and no others
    PARTIAL = "partial"  # the prompt's first digits; the rest may follow a pause
    WRONG = "wrong"  # other digits, or extra ones
    NO_DIGIT = "no-digit"  # sound that is no digit: a cough, a tone, another word
    NO_SPEECH = "no-speech"  # silence, or too short or too distorted to use


@dataclass(frozen=True)
class Word:
    digit: str
    start: Seconds
    end: Seconds

    @property
    def frames(self) -> slice:
        return slice(round(self.start / FRAME_STEP), round(self.end / FRAME_STEP))


@dataclass(frozen=True, eq=False)
class Take:
    """Speech to enrol from, and the digits said in it, such as "047"."""

    samples: Samples = field(repr=False)
    digits: str


@dataclass(frozen=True)
class Quality:
    """Measured over the words that were heard."""

    level: Decibels  # below full scale
    signal_to_noise: Decibels
    clipped: float  # share of samples


@dataclass(frozen=True, eq=False)
class Answer:
    check: Check
    words: tuple[Word, ...]
    quality: Quality
    samples: Samples = field(repr=False)
    states: NDArray[np.int32] = field(repr=False)  # the common segmentation: (frames,), -1 outside the words
    observation: Arrays = field(default_factory=dict, repr=False)  # what the scoring system took from the words

    @property
    def heard(self) -> str:
        return "".join(word.digit for word in self.words)

    @property
    def worth(self) -> int:
        """The digits that it counts as, in policies and calibrations."""
        return len(self.words)

    def trimmed(self) -> Take:
        """The words with a margin, less the silence around them."""
        start = self.words[0].start if self.words else 0
        end = self.words[-1].end if self.words else len(self.samples) / SAMPLE_RATE
        return Take(excerpt(self.samples, start - TRIM_MARGIN, end + TRIM_MARGIN), self.heard)
