"""Fits the numbers in the shipped `model.json`, and compares them with those that it holds now.

    python -m benchmarks fit-thresholds floor CORPUS [--write]
    python -m benchmarks fit-thresholds watchlist CORPUS [--write]

The floor is a line, against the logarithm of the false-accept rate, through two thresholds for `dop` on CORPUS/dev:

    1%     the score that 1% of rehearsed whole calls, of 6 to 12 digits, by impostors of the holder's sex reach
    0.1%   0.1 above the first impostor's score in the fixed trials, of 6 digits, for which that rate has no room

Neither is ever lowered: so few callers can show that a floor is too low, but not that a lower one is safe. Whole calls
are not used at 0.1%, where two pairs of callers decide the result, but what they would give is printed. Every system
gets that floor.

The watchlist's calibration is what `dopline train` fits on CORPUS/train, for `dop` alone.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sim.benchmarks.accuracy import sex_of
from verifier.audio import Samples
from verifier.audio.files import read_noises
from verifier.calibration import Floor, WatchlistCalibration
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.evaluation.trials import score_trials
from verifier.model import SHIPPED_MODEL, read_thresholds, write_thresholds
from verifier.systems.base import SYSTEMS
from verifier.training.calibrate import compare_calls, marked_calls
from verifier.training.corpus import digit_speech, read_corpus
from verifier.training.pipeline import Recipe, train
from verifier.training.recogniser import realign
from verifier.training.rehearsal import RehearsedCaller, Trials, rehearse, score_callers

_LOOKS = range(OperatingPoint.min_digits, OperatingPoint.max_digits + 1)
_RATES = (0.01, 0.001)
_MARGIN = 0.1


def fit_floor(verifier: Verifier, corpus: Path, noises: Sequence[Samples]) -> Floor:
    calibration = verifier.model.calibration
    trials = score_callers(verifier.model.system, _dev_callers(verifier, corpus, noises, 48), _LOOKS)
    calls = calibration.ratio(_impostors(list(trials)), _LOOKS).max(axis=1)
    scored = score_trials(corpus / "dev" / "enrol.csv", corpus / "dev" / "trials.csv", verifier)
    fixed = sorted((each.score or 0 for each in scored if each.trial.get("label") == "impostor"), reverse=True)
    lenient, strict = float(np.quantile(calls, 0.99)), fixed[len(fixed) // 1000] + _MARGIN
    print(f"These callers need {lenient:.3f} at 1%, and {strict:.3f} at 0.1%.")
    lenient, strict = max(lenient, calibration.floor.at(0.01)), max(strict, calibration.floor.at(0.001))
    floor = Floor(round(0.01 * 10 ** (lenient / (strict - lenient)), 4), round(strict - lenient, 2))
    print(f"Whole calls would put the threshold for 0.1% at {np.quantile(calls, 0.999):.2f}.")
    for name, each in (("now", calibration.floor), ("fitted", floor)):
        print(name, each)
        for rate in _RATES:
            admitted = (f"{np.mean(np.array(scores) >= each.at(rate)):.2%}" for scores in (calls, fixed))
            print(f"  at {rate:.1%}: {each.at(rate):.3f}; impostors' whole calls and fixed trials above it:", *admitted)
    return floor


def fit_watchlist(verifier: Verifier, corpus: Path, noises: Sequence[Samples]) -> WatchlistCalibration:
    tables = [corpus / "train" / f"{name}.csv" for name in ("digits", "other-speech", "mixed-speech")]
    with tempfile.TemporaryDirectory() as folder:
        fitted = train(Recipe(tables, "dop", noises, [("0", ["oh", "o"])], SHIPPED_MODEL), Path(folder)).watchlist
    assert fitted, "the corpus has too few callers"
    compare_watchlists(verifier, corpus, noises, {"now": verifier.model.watchlist, "fitted": fitted})
    return fitted


def compare_watchlists(
    verifier: Verifier, corpus: Path, noises: Sequence[Samples], named: dict[str, WatchlistCalibration]
) -> None:
    """On pairs of calls by CORPUS/dev's callers, whom neither the model nor the fit has heard."""
    callers = _dev_callers(verifier, corpus, noises, 12)
    marked = marked_calls(callers, verifier.model.recogniser, noises, np.random.default_rng(1))
    trials = list(compare_calls(verifier.model.system, callers, marked))
    sides = np.concatenate([each.scores for each in trials if each.account == each.speaker]), _impostors(trials)
    for name, each in named.items():
        print(name, each)
        for rate in _RATES:
            own, others = (np.mean(side @ each.weights >= each.threshold(rate)) for side in sides)
            print(f"  at {rate:.1%}: matches {own:.1%} of a speaker's calls, and {others:.3%} of others' of that sex")


def _dev_callers(verifier: Verifier, corpus: Path, noises: Sequence[Samples], calls: int) -> dict[str, RehearsedCaller]:
    recogniser = verifier.model.recogniser
    speech = digit_speech(realign(read_corpus([corpus / "dev" / "words.csv"], recogniser.vocabulary), recogniser))
    return rehearse(speech, recogniser, noises, np.random.default_rng(0), calls, _LOOKS[-1])


def _impostors(trials: Sequence[Trials]) -> np.ndarray:
    return np.concatenate(
        [t.scores for t in trials if t.account != t.speaker and sex_of(t.account) == sex_of(t.speaker)]
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("numbers", choices=["floor", "watchlist"])
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--write", action="store_true", help="put the fitted numbers into the shipped model")


def run(args: argparse.Namespace) -> int:
    verifier = Verifier.load()
    noises = read_noises(args.corpus / "noise")
    fit, systems = (fit_floor, [*SYSTEMS]) if args.numbers == "floor" else (fit_watchlist, ["dop"])
    with threadpool_limits(1):
        fitted: dict[str, Any] = {args.numbers: fit(verifier, args.corpus, noises)}
    for system in systems if args.write else ():
        write_thresholds(SHIPPED_MODEL, system, replace(read_thresholds(SHIPPED_MODEL, system), **fitted))
    return 0
