"""Record every text in a prompts folder: `uv run --group voices python -m prompts.record [FOLDER]`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import soundfile

from ivr.audio.prompts import BUNDLED, read_texts
from prompts.synthesis import Voice
from verifier.audio import SAMPLE_RATE
from verifier.types import DIGITS

VOICE = "en_US-ljspeech-medium"
# The voice learnt from sentences, and slurs a lone word ("poor", "fine") unless its punctuation suits.
_DIGIT_FORMS = {"1": "{};", "4": "{},", "6": "{},", "9": "{}:"}


def record(folder: Path, only: Sequence[str] = ()) -> None:
    voice = Voice(VOICE)
    for name, text in read_texts(folder).items():
        if only and name not in only:
            continue
        samples = (
            voice.say(_DIGIT_FORMS.get(name, '"{}"').format(text.strip(".").lower()), slowness=1.2, variation=0)
            if name in DIGITS
            else voice.say(text, slowness=0.87, variation=0.4)
        )
        soundfile.write(folder / f"{name}.wav", samples, SAMPLE_RATE, "ULAW")
        print(f"{name}.wav  {len(samples) / SAMPLE_RATE:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Record every text in a folder's texts.toml.")
    parser.add_argument("folder", nargs="?", type=Path, default=BUNDLED)
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME")
    record(**vars(parser.parse_args()))
