"""Make the bundled callers in sim/voices: `uv run --group voices python -m benchmarks synthetic-voices`."""

import argparse
import csv
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from ivr.audio.prompts import BUNDLED, read_texts
from sim.callers.speakers import SYNTHETIC_WORDS, silence
from verifier.audio import SAMPLE_RATE, Samples
from verifier.engine import Verifier
from verifier.types import DIGITS, Check

if TYPE_CHECKING:
    from prompts.record import Voice

VOICES = {"m-synthetic-john": "en_US-john-medium", "f-synthetic-cori": "en_GB-cori-high"}
USES = ["enrol"] * 5 + ["test"] * 3
_TRIES = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It needs the dependency group `voices`, and overwrites the files in sim/voices."


def run(args: argparse.Namespace) -> int:
    from prompts.record import Voice

    verifier = Verifier.load()
    rng = np.random.default_rng(0)
    with SYNTHETIC_WORDS.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["speaker", "path", "start", "end", "digits", "use"])
        for speaker, name in VOICES.items():
            voice = Voice(name)
            words = []
            end = 0.0
            for digit in DIGITS:
                for use, word in zip(USES, _takes(voice, digit, verifier, rng), strict=False):
                    start, end = end, end + len(word) / SAMPLE_RATE
                    table.writerow([speaker, f"{speaker}.wav", f"{start:.2f}", f"{end:.2f}", digit, use])
                    words.append(word)
            soundfile.write(SYNTHETIC_WORDS.with_name(f"{speaker}.wav"), np.concatenate(words), SAMPLE_RATE, "ULAW")
    return 0


def _takes(voice: "Voice", digit: str, verifier: Verifier, rng: np.random.Generator) -> Iterator[Samples]:
    """Piper often slurs a lone word, so only takes that the recogniser tells from every other digit are kept."""
    text = read_texts(BUNDLED)[digit].strip(".")
    for _ in range(_TRIES):
        word = voice.say(text + rng.choice(list(".,!;")), slowness=rng.uniform(0.9, 1.25), variation=0.7)
        word = word[: len(word) - len(word) % (SAMPLE_RATE // 100)]
        padded = np.concatenate([silence(0.2), word, silence(0.2)])
        if [other for other in DIGITS if verifier.hear(padded, other).check is Check.MATCH] == [digit]:
            yield word
    raise RuntimeError(f"too few clear takes of {text!r}")
