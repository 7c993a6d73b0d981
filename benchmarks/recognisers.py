"""Digit errors and CPU time of ASR front ends, each decoding freely with no knowledge of the prompt."""

import argparse
import importlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from threadpoolctl import threadpool_limits

from dopline.commands.common import add_json, add_model, add_vosk, between, chosen_verifier, show, table
from verifier.asr.recogniser import BuiltInRecogniser, Recogniser
from verifier.audio import SAMPLE_RATE, Samples, to_pcm
from verifier.errors import InputError
from verifier.formats.tables import Row, read_table
from verifier.progress import progress
from verifier.settings import ENGLISH_WORDS, digits_by_word

Transcribe = Callable[[Samples], str]
_WIDEBAND_RATE = 16_000
_ENGLISH = digits_by_word(ENGLISH_WORDS)
# Whisper takes no grammar, so its spellings that sound like a digit count as that digit.
_SPELLINGS = _ENGLISH | {"o": "0", "won": "1", "to": "2", "too": "2", "tree": "3", "for": "4", "ate": "8"}


def built_in(recogniser: BuiltInRecogniser) -> Transcribe:
    def transcribe(samples: Samples) -> str:
        digits = recogniser.vocabulary.digits
        path = recogniser.loop.graph.decode(recogniser.state_scores(samples))
        return "".join(digits[word : word + 1] for word in (recogniser.loop.words[unit] for unit in path.units))

    return transcribe


def unprompted(recogniser: Recogniser) -> Transcribe:
    """For a front end that the prompt does not sway."""
    return lambda samples: recogniser.listen(samples).answer("0").heard


def pocketsphinx() -> Transcribe:
    # With its default of 0.65 for a word's probability, it hears many extra digits.
    decoder = _peer("pocketsphinx").Decoder(lm=None, loglevel="FATAL", wip=1e-4, bestpath=False)
    decoder.add_jsgf_string("digits", f"#JSGF V1.0; grammar digits; public <s> = ({' | '.join(_ENGLISH)})+;")
    decoder.activate_search("digits")

    def transcribe(samples: Samples) -> str:
        decoder.start_utt()
        decoder.process_raw(to_pcm(soxr.resample(samples, SAMPLE_RATE, _WIDEBAND_RATE)), full_utt=True)
        decoder.end_utt()
        return "".join(_ENGLISH[word] for word in best.hypstr.split()) if (best := decoder.hyp()) else ""

    return transcribe


def whisper() -> Transcribe:
    transformers = _peer("transformers")
    _peer("torch").set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def transcribe(samples: Samples) -> str:
        wideband = soxr.resample(samples, SAMPLE_RATE, _WIDEBAND_RATE)
        features = processor(wideband, sampling_rate=_WIDEBAND_RATE, return_tensors="pt").input_features
        tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=32)
        words = re.findall(r"[0-9]|[a-z]+", processor.batch_decode(tokens, skip_special_tokens=True)[0].lower())
        return "".join(word if word.isdecimal() else _SPELLINGS.get(word, "") for word in words)

    return transcribe


def compare(trials: Path, recognisers: Mapping[str, Transcribe], most: int | None, seed: int) -> dict[str, Any]:
    """By recogniser, then by condition. All hear the same attempts: `most` of them, drawn at random."""
    rows = [row for row in read_table(trials, ["path", "digits"]) if row.get("label") != "wrong-digits"]
    attempts = list({row.recording(): row for row in rows}.values())
    chosen = [attempts[index] for index in np.random.default_rng(seed).permutation(len(attempts))[:most]]
    return {name: _measure(name, transcribe, chosen) for name, transcribe in recognisers.items()}


def edit_distance(said: str, heard: str) -> int:
    costs = list(range(len(heard) + 1))
    for digit in said:
        above, costs = costs, [costs[0] + 1]
        for index, other in enumerate(heard):
            costs.append(min(above[index] + (digit != other), above[index + 1] + 1, costs[-1] + 1))
    return costs[-1]


def _measure(name: str, transcribe: Transcribe, rows: Sequence[Row]) -> dict[str, Any]:
    results: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
    for row in progress(rows, name):
        samples = row.samples()
        began = time.process_time()
        heard = transcribe(samples)
        spent = time.process_time() - began
        for condition in {"all", row.get("condition") or "all"}:
            results[condition].append((edit_distance(row.digits(), heard), len(row.digits()), spent))
    return {condition: _figures(*np.array(results[condition]).T) for condition in sorted(results)}


def _figures(errors: Any, digits: Any, spent: Any) -> dict[str, float]:
    return {
        "attempts": len(errors),
        "digit_errors": float(errors.sum() / digits.sum()),
        "wrong_strings": float(np.mean(errors > 0)),
        "cpu_ms": float(1000 * spent.mean()),
    }


def _peer(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this peer needs {module}: pip install {module}") from error


PEERS = {"pocketsphinx": pocketsphinx, "whisper": whisper}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trials", type=Path, metavar="TRIALS.csv", help="columns: path, digits; perhaps label and condition")
    add("--peers", nargs="*", choices=PEERS, default=[*PEERS], help="English recognisers to compare (default: both)")
    add("--attempts", type=between(1, 10_000_000), metavar="N", help="a random sample (default: all)")
    add("--seed", type=between(0, 1 << 64), default=0, metavar="N")
    for add_option in (add_model, add_vosk, add_json):
        add_option(parser)


def run(args: argparse.Namespace) -> int:
    model = chosen_verifier(args).model
    chosen = {"built-in": built_in(model.recogniser)}
    if args.vosk:
        chosen["vosk"] = unprompted(model.front_end)
    chosen |= {name: PEERS[name]() for name in args.peers}
    with threadpool_limits(1):
        figures = compare(args.trials, chosen, args.attempts, args.seed)
    columns = ("recogniser", "condition", "attempts", "digit errors", "wrong strings", "cpu ms")
    cells = [
        (name, condition, of["attempts"], f"{of['digit_errors']:.1%}", f"{of['wrong_strings']:.1%}", of["cpu_ms"])
        for name, conditions in figures.items()
        for condition, of in conditions.items()
    ]
    return show((figures, table([dict(zip(columns, row, strict=True)) for row in cells], columns)), args)
