"""Fits the watchlist's calibration under `dop`, to pairs of calls by speakers that the system had not heard."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.audio import Samples
from verifier.calibration import WatchlistCalibration
from verifier.fraud.lineup import DopLineup
from verifier.systems.base import System
from verifier.training.calibrate import closer_impostors, fit_logistic
from verifier.training.corpus import single_words, source_of
from verifier.training.rehearsal import Call, Caller, Trials, draw_calls
from verifier.types import Evidence

FEWEST_CALLERS = 24  # from one source; a fold of fewer holds too few pairs of voices to show a rate of 0.1%
_DIGITS = (6, 6, 9, 6, 12)  # in turn: most calls end at the fewest digits, and some run on
_MARKED_EACH = 8
_RATES = np.array([0.01, 0.001])


def marked_calls(
    callers: Mapping[str, Caller], recogniser: BuiltInRecogniser, noises: Sequence[Samples], rng: np.random.Generator
) -> dict[str, list[Call]]:
    """Calls to put on the list. They are made of the enrolment's words, so no later call shares a recording."""
    return {
        name: list(draw_calls(single_words([caller.enrolment]), recogniser, noises, rng, _MARKED_EACH, max(_DIGITS)))
        for name, caller in callers.items()
    }


def compare_calls(system: System, callers: Mapping[str, Caller], marked: Mapping[str, list[Call]]) -> Iterator[Trials]:
    """Each caller's calls against the marked ones of each from the same source. The scores are (pairs, terms)."""
    lineups = {name: DopLineup(system, (), _measured(system, marked[name])) for name in callers}
    for speaker, caller in callers.items():
        attempts = _measured(system, caller.calls)
        other_line = np.repeat([call.other_line for call in caller.calls], _MARKED_EACH)
        for name, lineup in lineups.items():
            if source_of(name) == source_of(speaker):
                yield Trials(name, speaker, other_line, np.concatenate(list(map(lineup.terms, attempts))))


def fit_watchlist(trials: Sequence[Trials]) -> WatchlistCalibration:
    """A logistic regression against the closer half of the other speakers, as a first fit against all ranks them."""
    genuine = np.concatenate([each.scores for each in trials if each.account == each.speaker])
    first = fit_logistic(genuine, np.concatenate([each.scores for each in trials if each.account != each.speaker]))
    others = np.concatenate([each.scores for each in closer_impostors(trials, first)])
    weights = fit_logistic(genuine, others)
    below_bound = np.mean(-np.log(_RATES) - np.quantile(others @ weights, 1 - _RATES))
    *rounded, below_bound, quartile = np.round([*weights, below_bound, np.quantile(others @ weights, 0.75)], 2).tolist()
    return WatchlistCalibration(tuple(rounded), below_bound, quartile)


def _measured(system: System, calls: Sequence[Call]) -> list[Evidence]:
    return [Evidence("", system.measure(call.observed(system, n))) for call, n in zip(calls, cycle(_DIGITS))]
