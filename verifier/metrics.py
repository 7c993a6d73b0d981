"""Error rates from scores. Higher scores are more like the account's holder, and a score at a threshold passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
RESAMPLES = 400
TARGET_PRIOR = 0.01


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The two error rates at every threshold, from "pass all" to "pass none"."""

    thresholds: Floats
    false_rejects: Floats
    false_accepts: Floats

    @property
    def equal_error_rate(self) -> float:
        """Where the two rates cross, by a straight line between the thresholds on either side."""
        gap = self.false_rejects - self.false_accepts
        return float(np.interp(0, gap[self._crossing], self.false_rejects[self._crossing]))

    @property
    def equal_error_threshold(self) -> float:
        """The score at which the rates cross, or the middle of the stretch in which they are equal."""
        below, above = self.thresholds[self._crossing]
        if below == -np.inf:
            return float(above)
        are_equal = np.isclose(self.false_rejects, self.false_accepts, rtol=0, atol=1e-12)[self._crossing][1]
        return float(below / 2 + above / 2 if are_equal else below)

    @property
    def zero_false_reject_rate(self) -> float:
        """The false accepts when no holder is rejected."""
        return float(self.false_accepts[self.false_rejects == 0].min())

    @property
    def zero_false_accept_rate(self) -> float:
        """The false rejects when no impostor is accepted."""
        return float(self.false_rejects[self.false_accepts == 0].min())

    def min_dcf(self, prior: float = TARGET_PRIOR) -> float:
        """The least expected error at any threshold, over that of always giving the likelier answer."""
        return float((prior * self.false_rejects + (1 - prior) * self.false_accepts).min() / min(prior, 1 - prior))

    @property
    def _crossing(self) -> slice:
        after = int(np.argmax(self.false_rejects - self.false_accepts >= -1e-12))
        return slice(after - 1, after + 1)


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """Trials, one to an index. A trial with no score has minus infinity."""

    scores: Floats
    genuine: NDArray[np.bool_]
    accounts: NDArray[np.str_]
    speakers: NDArray[np.str_]  # "" where an impostor is not named

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "ScoreSet":
        return ScoreSet(self.scores[chosen], self.genuine[chosen], self.accounts[chosen], self.speakers[chosen])

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.genuine.any() and not self.genuine.all())

    def errors(self, weights: Floats | None = None) -> ErrorCurve:
        values, ranks = self._ranks
        weights = np.ones(len(ranks)) if weights is None else weights
        genuine, impostor = (
            np.append(0, np.bincount(ranks, weights * side, len(values)).cumsum())
            for side in (self.genuine, ~self.genuine)
        )
        return ErrorCurve(np.append(values, np.inf), genuine / genuine[-1], 1 - impostor / impostor[-1])

    def equal_error_rate(self, weights: Floats | None = None) -> float:
        return self.errors(weights).equal_error_rate

    def cllr(self) -> float:
        """The cost in bits of reading the scores as natural log likelihood ratios: 0 is perfect, 1 says nothing."""
        ratios = np.where(np.isfinite(self.scores), self.scores, 0)
        costs = np.logaddexp(0, np.where(self.genuine, -ratios, ratios)) / np.log(2)
        return float(costs[self.genuine].mean() + costs[~self.genuine].mean()) / 2

    def min_cllr(self) -> float:
        """Cllr after the best mapping of scores to ratios that keeps their order."""
        from scipy import optimize

        errors = self.errors()
        genuine, impostor = np.diff(errors.false_rejects), -np.diff(errors.false_accepts)
        chance = optimize.isotonic_regression(genuine / (genuine + impostor), weights=genuine + impostor).x
        return float((special.xlogy(-genuine, chance) + special.xlogy(-impostor, 1 - chance)).sum() / np.log(4))

    def interval(self, measure: Callable[[Floats], float]) -> tuple[float, float]:
        """95% bounds on `measure(weights)`, by drawing speakers afresh: trials that share one are not independent."""
        names, codes = np.unique(np.append(self.accounts, self.speakers), return_inverse=True)
        accounts, speakers = codes.reshape(2, -1)
        has_second_speaker = ~self.genuine & (self.speakers != "")
        people = np.flatnonzero(names != "")
        rng = np.random.default_rng(0)
        values = []
        for _ in range(RESAMPLES):
            draws = np.bincount(rng.choice(people, len(people)), minlength=len(names)).astype(float)
            weights = draws[accounts] * np.where(has_second_speaker, draws[speakers], 1)
            if weights @ self.genuine and weights @ ~self.genuine:
                values.append(measure(weights))
        low, high = np.percentile(values, [2.5, 97.5])
        return float(low), float(high)

    @cached_property
    def _ranks(self) -> tuple[Floats, NDArray[np.intp]]:
        return np.unique(self.scores, return_inverse=True)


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
    gap = genuine.mean() - impostor.mean()
    freedom = len(genuine) + len(impostor) - 2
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
