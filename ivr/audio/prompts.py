"""A folder of prompts, checked and held in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from verifier.audio import SAMPLE_RATE, Seconds, to_pcm
from verifier.errors import InputError
from verifier.formats.toml import read_toml
from verifier.types import DIGITS

BUNDLED = Path(__file__).parents[2] / "prompts"  # by its path, since a user's own prompts.py would hide the package
TEXTS = "texts.toml"
LONGEST_DIGIT: Seconds = 2
LONGEST_PROMPT: Seconds = 90
_FAINTEST_PEAK = 0.01
_BETWEEN_DIGITS = bytes(2 * round(0.08 * SAMPLE_RATE))
_BETWEEN_SENTENCES = bytes(2 * round(0.3 * SAMPLE_RATE))


@dataclass(frozen=True)
class PromptSet:
    texts: Mapping[str, str]
    recordings: Mapping[str, bytes]  # 8 kHz s16le

    @classmethod
    def load(cls, folder: Path | None = None) -> "PromptSet":
        folder = folder or BUNDLED
        names = list(read_texts(BUNDLED))
        texts = read_texts(folder)
        if missing := [name for name in names if not texts.get(name, "").strip()]:
            raise InputError(f"{folder / TEXTS}: no text for {', '.join(missing)}")
        if missing := [f"{name}.wav" for name in names if not (folder / f"{name}.wav").is_file()]:
            raise InputError(f"{folder}: lacks the prompts {', '.join(missing)}")
        return cls(texts, {name: _read_recording(folder, name) for name in names})

    def text(self, names: Sequence[str]) -> str:
        return " ".join(self.texts[name] for name in names)

    def pcm(self, names: Sequence[str]) -> bytes:
        """The named prompts in a row, with natural pauses between them."""
        pieces = []
        for name in names:
            pieces += [self.recordings[name], _BETWEEN_DIGITS if name in DIGITS else _BETWEEN_SENTENCES]
        return b"".join(pieces[:-1])


def read_texts(folder: Path) -> dict[str, str]:
    path = folder / TEXTS
    texts = read_toml(path, f"Start from a copy of {BUNDLED / TEXTS}")
    if wrong := [name for name, text in texts.items() if not isinstance(text, str)]:
        raise InputError(f"{path}: {wrong[0]} must be text in quotes")
    return texts


def _read_recording(folder: Path, name: str) -> bytes:
    from verifier.audio.files import read_audio  # workers are given their prompts, and need no decoder

    path = folder / f"{name}.wav"
    samples = read_audio(path)
    if abs(samples).max(initial=0) < _FAINTEST_PEAK:
        raise InputError(f"{path}: is silent")
    longest = LONGEST_DIGIT if name in DIGITS else LONGEST_PROMPT
    if len(samples) > longest * SAMPLE_RATE:
        raise InputError(f"{path}: longer than the limit of {longest:g} s")
    return to_pcm(samples)
