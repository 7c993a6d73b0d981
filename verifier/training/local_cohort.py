"""Rehearses calls from an installation's enrolments, to calibrate a local cohort and see whether it helps."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from verifier.calibration import LOOKS
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.local_cohort import FEWEST_VOICES, LocalCohort, WithLocalCohort, unlocalised
from verifier.progress import progress
from verifier.training.calibrate import closer_impostors
from verifier.training.corpus import Utterance
from verifier.training.recogniser import realign
from verifier.training.rehearsal import Trials, look_at, rehearse
from verifier.types import Take

FEWEST_WORDS = 30
_LOOKS = range(OperatingPoint.min_digits, OperatingPoint.max_digits + 1)
_CALLS_EACH, _GROUPS = 12, 6
_QUANTILE = 0.99  # a few dozen callers show nothing of rarer events
_CALLERS_TO_HALF_TRUST = 10
# In false rejects: one impostor in 1,000 let in is taken to be as bad as 5 holders in 100 turned away.
_COST_OF_FALSE_ACCEPT = 50
_CALLS_BY_CHANCE = 2  # of each kind, which may fall on either side of a threshold


@dataclass(frozen=True)
class Rates:
    false_accepts: float
    false_rejects: float
    equal_error_rate: float

    @property
    def cost(self) -> float:
        return self.false_rejects + _COST_OF_FALSE_ACCEPT * self.false_accepts


@dataclass(frozen=True)
class Assessment:
    callers: int
    shift: float
    before: Rates
    after: Rates
    least_gain: float  # in cost

    @property
    def is_better(self) -> bool:
        return self.after.cost < self.before.cost - self.least_gain


def assess(current: Verifier, cohort: LocalCohort, enrolments: Sequence[Sequence[Take]], rate: float) -> Assessment:
    """At the false-accept rate `rate`. No call meets a cohort or a calibration that holds either of its two voices."""
    base = unlocalised(current)
    speech = {str(number): list(_aligned(base, str(number), takes)) for number, takes in enumerate(enrolments)}
    speech = {name: own for name, own in speech.items() if sum(len(each.words) for each in own) >= FEWEST_WORDS}
    _require_enough(len(speech))
    system = current.model.system
    former, former_shift = (system.cohort, system.shift) if isinstance(system, WithLocalCohort) else (None, 0.0)
    before, after = zip(*_trials(base, speech, former, cohort), strict=True)
    _require_enough(len({each.speaker for each in after if each.account != each.speaker}))
    group = {name: index % _GROUPS for index, name in enumerate(speech)}
    shifts = {
        pair: _fit_shift(base, [each for each in after if not pair & {group[each.account], group[each.speaker]}])
        for pair in map(frozenset, itertools.combinations_with_replacement(range(_GROUPS), 2))
    }
    unseen = [_less(each, shifts[frozenset((group[each.account], group[each.speaker]))]) for each in after]
    threshold = base.model.calibration.threshold(OperatingPoint(rate))
    former_rates = _rates([_less(each, former_shift) for each in before], threshold)
    chance = _CALLS_BY_CHANCE * (_COST_OF_FALSE_ACCEPT / len(_impostors(after)) + 1 / (_CALLS_EACH * len(speech)))
    return Assessment(len(speech), _fit_shift(base, after), former_rates, _rates(unseen, threshold), chance)


def _require_enough(count: int) -> None:
    if count < FEWEST_VOICES:
        raise InputError(
            f"too little speech: this needs {FEWEST_VOICES} different people who each enrolled with {FEWEST_WORDS} "
            f"digits or more, and there are {count}. It works best from about 40"
        )


def _aligned(base: Verifier, name: str, takes: Sequence[Take]) -> Iterator[Utterance]:
    unknown = np.zeros(0, np.int32)
    for take in takes:
        if base.hear(take.samples, take.digits).heard == take.digits:
            said = Utterance(name, take.samples, tuple(map(int, take.digits)), unknown, unknown)
            yield from realign([said], base.model.recogniser)


def _trials(
    base: Verifier, speech: dict[str, list[Utterance]], former: LocalCohort | None, cohort: LocalCohort
) -> Iterator[tuple[Trials, Trials]]:
    """With each of the two cohorts. A call's score is its best calibrated one, as when more digits are asked for."""
    system, calibration = base.model.system, base.model.calibration
    callers = rehearse(speech, base.model.recogniser, (), np.random.default_rng(0), _CALLS_EACH, _LOOKS[-1])
    voiceprints = {name: system.enrol([callers[name].enrolment.take]) for name in progress(callers, "voiceprints")}
    cohorts = [each for each in (former, cohort) if each]
    others = {each: {name: each.others(own) for name, own in voiceprints.items()} for each in cohorts}
    for speaker in progress(callers, "trials"):
        calls = callers[speaker].calls
        words = [call.observed(system, _LOOKS[-1]) for call in calls]
        attempts = [system.measure(said[:count]) for said in words for count in _LOOKS]
        local = {each: each.scores(attempts) for each in cohorts}
        other_line = np.array([call.other_line for call in calls])
        for account, raw in zip(voiceprints, system.scores(list(voiceprints.values()), attempts), strict=True):
            is_same_person = (~others[cohort][account] & ~others[cohort][speaker]).any()
            if is_same_person and account != speaker:
                continue
            normalisers = {c: c.normalisers(local[c], others[c][account] & others[c][speaker]) for c in cohorts}
            before, after = (
                calibration.ratio(np.reshape(scores, (len(calls), -1)), _LOOKS).max(axis=1, keepdims=True)
                for scores in (raw - normalisers[former] if former else raw, raw - normalisers[cohort])
            )
            yield Trials(account, speaker, other_line, before), Trials(account, speaker, other_line, after)


def _fit_shift(base: Verifier, trials: Sequence[Trials]) -> float:
    """What brings local impostors' scores to where training found them. A few callers cannot ease the test by much."""
    if not len(scores := _impostors(trials)):
        return 0
    trained = NormalDist(*base.model.calibration.tails[LOOKS.index(_LOOKS[0]), LOOKS.index(_LOOKS[-1])])
    excess = float(np.quantile(scores, _QUANTILE)) - trained.inv_cdf(_QUANTILE)
    callers = len({each.speaker for each in trials})
    return max(excess, excess * callers / (callers + _CALLERS_TO_HALF_TRUST))


def _impostors(trials: Sequence[Trials]) -> NDArray[np.float64]:
    return np.ravel([each.scores for each in closer_impostors(trials)])


def _less(trials: Trials, shift: float) -> Trials:
    return replace(trials, scores=trials.scores - shift)


def _rates(trials: Sequence[Trials], threshold: float) -> Rates:
    genuine = [each for each in trials if each.account == each.speaker]
    return Rates(
        float(np.mean(_impostors(trials) >= threshold)),
        float(np.mean([each.scores < threshold for each in genuine])),
        look_at([*genuine, *closer_impostors(trials)], 0).equal_error_rate(),
    )
