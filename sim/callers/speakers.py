"""People to simulate: their recorded words, and how they put them together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from verifier.audio import SAMPLE_RATE, Samples, Seconds
from verifier.audio.channel import speech_level
from verifier.errors import InputError
from verifier.formats.tables import read_table
from verifier.types import DIGITS, Take

SYNTHETIC_WORDS = Path(__file__).parents[1] / "voices" / "words.csv"
LONGEST_WORD: Seconds = 5
_FADE = np.linspace(0, 1, SAMPLE_RATE // 200, dtype=np.float32)
_RUN_ON, _HESITATE = 0.7, 0.05  # chances, between two digits; words cut from a string bring their own gaps


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    enrol: list[Take] = field(default_factory=list)
    test: list[Take] = field(default_factory=list)

    @cached_property
    def level(self) -> float:
        return speech_level(np.concatenate([take.samples for take in self.enrol]))


def read_speakers(path: Path) -> list[Speaker]:
    speakers: dict[str, Speaker] = {}
    for row in read_table(path, ["speaker", "path", "digits", "use"]):
        name, use, digit = row.text("speaker"), row.text("use").lower(), row.digits()
        if use not in ("enrol", "test"):
            raise row.error(f"use must be enrol or test, not {row.text('use')!r}")
        if len(digit) != 1:
            raise row.error(f"each row must be one word, but this has the digits {' '.join(digit)}")
        samples = row.samples()
        if not 2 * len(_FADE) < len(samples) <= LONGEST_WORD * SAMPLE_RATE:
            raise row.error(f"{len(samples) / SAMPLE_RATE:.2f} s is not the length of one word; give its start and end")
        speaker = speakers.setdefault(name, Speaker(name))
        (speaker.enrol if use == "enrol" else speaker.test).append(Take(samples, digit))
    if len(speakers) < 2:
        raise InputError(f"{path}: needs two speakers or more, so that one can be an impostor")
    for speaker in speakers.values():
        for use, takes in (("enrol", speaker.enrol), ("test", speaker.test)):
            if missing := sorted(set(DIGITS) - {take.digits for take in takes}):
                raise InputError(f"{path}: speaker {speaker.name!r} has no {use} word for {', '.join(missing)}")
    return list(speakers.values())


def lookalikes(speaker: Speaker, speakers: Sequence[Speaker]) -> list[Speaker]:
    """The others of the same sex, which is a name's first letter. Failing that, all the others."""
    others = [other for other in speakers if other is not speaker]
    return [other for other in others if other.name[0] == speaker.name[0]] or others


class Repertoire:
    """Says digits from recorded words, using every take of a digit before it repeats one."""

    def __init__(self, takes: Sequence[Take], rng: np.random.Generator, reuse: bool = True) -> None:
        self._takes = takes
        self._rng = rng
        self._reuse = reuse
        self._unused = {digit: self._deal(digit) for digit in DIGITS}

    @property
    def digits_left(self) -> str:
        return "".join(digit for digit in DIGITS if self._unused[digit])

    def say(self, digits: str) -> Samples | None:
        """The digits in a row, or None when out of words."""
        pieces = []
        for digit in digits:
            if not self._unused[digit] and self._reuse:
                self._unused[digit] = self._deal(digit)
            if not self._unused[digit]:
                return None
            word = self._unused[digit].pop().copy()
            word[: len(_FADE)] *= _FADE
            word[-len(_FADE) :] *= _FADE[::-1]
            pieces += [word, silence(self._pause())]
        return np.concatenate(pieces[:-1])

    def _deal(self, digit: str) -> list[Samples]:
        words = [take.samples for take in self._takes if take.digits == digit]
        return [words[index] for index in self._rng.permutation(len(words))]

    def _pause(self) -> Seconds:
        chance = self._rng.random()
        if chance < _RUN_ON:
            return 0
        return self._rng.uniform(0.6, 1.2) if chance > 1 - _HESITATE else self._rng.uniform(0.05, 0.3)


def silence(length: Seconds) -> Samples:
    return np.zeros(round(length * SAMPLE_RATE), np.float32)
