"""What passes between the verifier and its users: takes, answers, voiceprints and evidence."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from verifier.audio import FRAME_STEP, SAMPLE_RATE, Quality, Samples, Seconds, excerpt
from verifier.errors import InputError

Arrays = Mapping[str, NDArray[Any]]

DIGITS = "0123456789"
FREE_SPEECH = "?"  # stands for the digit, in a piece of speech that may hold any words
TRIM_MARGIN: Seconds = 0.2


@dataclass(frozen=True, eq=False)
class _Derived:
    model_id: str
    arrays: Arrays = field(repr=False)

    def __post_init__(self) -> None:
        if not all(np.isfinite(array).all() for array in self.arrays.values()):
            raise InputError(f"the {type(self).__name__.lower()} holds values that are not finite")

    def to_bytes(self) -> bytes:
        named = {"model_id": np.frombuffer(self.model_id.encode(), np.uint8), **self.arrays}
        return safetensors.numpy.save({name: np.array(array, order="C") for name, array in named.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        return cls(arrays.pop("model_id").tobytes().decode(), arrays)


class Voiceprint(_Derived):
    """A caller's model. Only the model named by `model_id` can use it."""


class Evidence(_Derived):
    """An attempt's statistics: enough to score it against any voiceprint, with no audio."""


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


@dataclass(frozen=True, eq=False)
class Answer:
    """A turn's audio as the front end heard it, for one prompt."""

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
