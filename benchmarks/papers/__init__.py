"""Tests the claims of the two papers behind `hasas`, `gmm` and `smm`, and writes the page that compares them."""

import argparse
import json
import platform
import re
import shlex
import time
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.papers import segmental, thesis
from dopline.commands.common import add_json, between
from verifier.audio import SAMPLE_RATE
from verifier.audio.files import read_noises
from verifier.decision import MOST_DIGITS
from verifier.engine import FEWEST_ENROLMENT_DIGITS, Verifier
from verifier.errors import InputError
from verifier.evaluation.report import ALL, summarise
from verifier.evaluation.trials import score_trials, write_scores
from verifier.formats.tables import read_table
from verifier.model import SHIPPED_MODEL, read_recogniser
from verifier.systems.base import SYSTEMS
from verifier.training.corpus import digit_speech, read_corpus, word_count
from verifier.training.recogniser import realign
from verifier.training.rehearsal import rehearse
from verifier.types import Take

_PARTS = ("train/digits.csv", "dev/words.csv", "dev/enrol.csv", "dev/trials.csv", "noise")


def measure(corpus: Path, calls: int, seed: int) -> dict[str, Any]:
    if missing := [part for part in _PARTS if not (corpus / part).exists()]:
        raise InputError(f"{corpus}: has no {', '.join(missing)}")
    digits, words, enrol, trials, noise = (corpus / part for part in _PARTS)
    recogniser = read_recogniser(SHIPPED_MODEL)
    noises = read_noises(noise)
    known, new = (realign(read_corpus([table], recogniser.vocabulary, ()), recogniser) for table in (digits, words))
    fewest = FEWEST_ENROLMENT_DIGITS + MOST_DIGITS
    speech = {name: own for name, own in digit_speech(new).items() if word_count(own) >= fewest}
    speech = {name: own for name, own in speech.items() if sum(other[0] == name[0] for other in speech) > 1}
    if not speech:
        raise InputError(f"{words}: needs two speakers with the same first letter who each say {fewest} digits")
    callers = rehearse(speech, recogniser, noises, np.random.default_rng(seed), calls, thesis.DIGITS_IN_A_CALL)
    return {
        "speakers": len(speech),
        "thesis": thesis.measure(known, callers, noises, seed),
        "segmental": segmental.measure(known, speech, noises, seed),
        "shipped": {system: shipped(system, enrol, trials) for system in SYSTEMS},
    }


def shipped(system: str, enrol: Path, trials: Path) -> dict[str, Any]:
    """As `dopline score` and `dopline report` would find."""
    verifier = Verifier.load(system=system)
    enrolments = read_table(enrol, ["account"])
    started = time.process_time()
    scored = score_trials(enrol, trials, verifier)
    spent = time.process_time() - started
    recordings = {row.recording() for row in (*enrolments, *(each.trial for each in scored))}
    first = [
        Take(row.samples(), row.digits()) for row in enrolments if row.get("account") == enrolments[0].get("account")
    ]
    with TemporaryDirectory() as folder:
        write_scores(Path(folder, "scores.csv"), scored)
        summary = summarise(Path(folder, "scores.csv"))
    return {
        "eer": {name: [own["eer"], *own["eer_interval"]] for name, own in summary.items() if own["eer"] is not None},
        "cllr": summary[ALL]["cllr"],
        "accepted": {
            kind: [counts.get("accept", 0), sum(counts.values())] for kind, counts in summary[ALL]["decisions"].items()
        },
        "times_real_time": sum(len(each.read()) for each in recordings) / SAMPLE_RATE / spent,
        "voiceprint_bytes": len(verifier.enrol(first).to_bytes()),
    }


def page(measured: Mapping[str, Any], command: str) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"percent": lambda rate: f"{100 * rate:.1f}", "published": _published}
    template = environment.from_string(resources.files(__package__).joinpath("page.md.jinja").read_text("utf-8"))
    return template.render(**measured, command=command, processor=_processor(), forsyth=thesis, mason=segmental)


def _published(percent: float | None) -> str:
    return "–" if percent is None else f"{percent:.2f}"


def _processor() -> str:
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return name[1] if name else platform.machine()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", type=Path, metavar="DIR", help="holds train/digits.csv, dev/{words,enrol,trials}.csv and noise/")
    add("-o", "--output", type=Path, metavar="PAGE.md", help="write the page there, rather than print it")
    add("--calls", type=between(4, 1000), default=32, metavar="N", help="by each speaker (default: 32)")
    add("--seed", type=between(0, 1 << 32), default=0, metavar="N")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.output and (not args.output.parent.is_dir() or args.output.is_dir()):
        raise InputError(f"{args.output}: must be a file in a folder that exists")
    with threadpool_limits(1):
        measured = measure(args.corpus, args.calls, args.seed)
    if args.json:
        print(json.dumps(measured), flush=True)
    options = ["--calls", args.calls, "--seed", args.seed, *(["-o", args.output] if args.output else [])]
    text = page(measured, shlex.join(map(str, ["python", "-m", "benchmarks", "papers", args.corpus, *options])))
    if args.output:
        args.output.write_text(text, "utf-8")
    elif not args.json:
        print(text, end="")
    return 0
