"""The further measures of Forsyth's thesis (section 2.2, appendix A). Each needs both kinds of trial."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from verifier.metrics import Floats, ScoreSet


def groups(names: NDArray[np.str_]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each name in order, with the places where it stands."""
    order = np.argsort(names, kind="stable")
    unique, firsts = np.unique(names[order], return_index=True)
    return zip(unique.tolist(), np.split(order, firsts[1:]), strict=False)


def speaker_specific_eer(trials: ScoreSet) -> float | None:
    """The mean of each account's own equal error rate, over those with both kinds of trial."""
    rates = [own.equal_error_rate() for own, _ in _measurable_accounts(trials)]
    return float(np.mean(rates)) if rates else None


def from_own_thresholds(trials: ScoreSet) -> ScoreSet:
    """Each score less its account's equal error threshold, or less the common one if the account has none."""
    thresholds = np.full(len(trials.scores), trials.errors().equal_error_threshold)
    for own, places in _measurable_accounts(trials):
        thresholds[places] = own.errors().equal_error_threshold
    return replace(trials, scores=trials.scores - np.where(np.isfinite(thresholds), thresholds, 0))


def mahalanobis(trials: ScoreSet) -> float | None:
    """D²: the squared gap between the mean scores, over their pooled variance (equation 2.2)."""
    genuine, impostor = finite_sides(trials)
    if not (len(genuine) and len(impostor)):
        return None
    scatter = len(genuine) * genuine.var() + len(impostor) * impostor.var()
    gap, freedom = genuine.mean() - impostor.mean(), len(genuine) + len(impostor) - 2
    return float(gap**2 * freedom / scatter) if scatter else None


def targeted_distance(trials: ScoreSet) -> float | None:
    """How far the worst third of each side is from the equal error threshold, in % of the gap between the means.

    The sum of the two distances (equation 2.3) does not depend on where that threshold is.
    """
    genuine, impostor = map(np.sort, finite_sides(trials))
    if not (len(genuine) and len(impostor)) or genuine.mean() == impostor.mean():
        return None
    lowest, highest = genuine[: -(-len(genuine) // 3)], impostor[2 * len(impostor) // 3 :]
    return float(100 * (lowest.mean() - highest.mean()) / abs(genuine.mean() - impostor.mean()))


def finite_sides(trials: ScoreSet) -> tuple[Floats, Floats]:
    """The genuine and the impostor scores, less the trials that have none."""
    scored = np.isfinite(trials.scores)
    return trials.scores[scored & trials.genuine], trials.scores[scored & ~trials.genuine]


@dataclass(frozen=True)
class McNemar:
    """False accepts of two systems that are set to the same number of false rejects."""

    false_rejects: int
    only_first: int
    only_second: int
    both: int
    p: float  # two-tailed and exact: the chance of so uneven a split if the systems are equally good


def mcnemar(first: ScoreSet, second: ScoreSet, own_thresholds: bool = False) -> McNemar:
    """Of the same trials in the same order, at the false-reject rate nearest the lower equal error rate."""
    if own_thresholds:
        first, second = from_own_thresholds(first), from_own_thresholds(second)
    targets = int(first.genuine.sum())
    rejects = min(round(min(first.equal_error_rate(), second.equal_error_rate()) * targets), targets - 1)
    a, b = (each.scores[~each.genuine] >= np.sort(each.scores[each.genuine])[rejects] for each in (first, second))
    only_first, only_second = int((a & ~b).sum()), int((b & ~a).sum())
    tail = special.bdtr(min(only_first, only_second), only_first + only_second, 0.5)
    return McNemar(rejects, only_first, only_second, int((a & b).sum()), min(1.0, 2 * float(tail)))


def _measurable_accounts(trials: ScoreSet) -> Iterator[tuple[ScoreSet, NDArray[np.intp]]]:
    for _, places in groups(trials.accounts):
        if len(places) > 1 and (own := trials.where(places)).has_both_kinds:
            yield own, places
