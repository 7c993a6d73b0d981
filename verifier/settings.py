"""Which model, scoring system and ASR front end to use."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from verifier.errors import InputError
from verifier.validation import Settings

if TYPE_CHECKING:
    from verifier.engine import Verifier

ENGLISH_WORDS = ("zero/oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class VerifierSettings(Settings):
    system: str = "dop"
    model: Path | None = None
    vosk: Path | None = None  # a Vosk model's folder; without one, the model's own recogniser is the front end
    vosk_words: tuple[str, ...] = ENGLISH_WORDS  # for 0 to 9, with "/" between the words for one digit

    def __post_init__(self) -> None:
        super().__post_init__()
        words = [word for names in self.vosk_words for word in names.split("/")]
        if len(self.vosk_words) != len(ENGLISH_WORDS) or any(word.split() != [word] for word in words):
            raise InputError("vosk_words must be the ten words for 0 to 9, with any alternatives as in zero/oh")
        if repeated := [word for word in words if words.count(word) > 1]:
            raise InputError(f"vosk_words has {repeated[0]!r} twice")
        if self.vosk is None and self.vosk_words != ENGLISH_WORDS:
            raise InputError("vosk_words is of no use without a Vosk model's folder")

    def load(self) -> "Verifier":
        from verifier.asr.vosk import VoskRecogniser
        from verifier.engine import Verifier

        verifier = Verifier.load(self.model, self.system)
        if self.vosk is None:
            return verifier
        vosk = VoskRecogniser(self.vosk, digits_by_word(self.vosk_words), verifier.model.recogniser)
        return Verifier(replace(verifier.model, front_end=vosk))


def digits_by_word(words: tuple[str, ...]) -> dict[str, str]:
    return {word: str(digit) for digit, names in enumerate(words) for word in names.split("/")}
