"""Scored attempts as arrays, and what they say about any operating point, with the numbers behind its charts."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ivr.admin.tuning import CALLS, FILE
from ivr.store import Store
from verifier.calibration import LOOKS, Calibration
from verifier.decision import FEWEST_DIGITS, HOPELESS, MOST_DIGITS, Decision, OperatingPoint
from verifier.errors import InputError
from verifier.evaluation.report import label, score_set
from verifier.formats.tables import read_table
from verifier.metrics import Floats, ScoreSet

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
_TAIL = 0.025
_BINS = 60
_DET_POINTS = 200
_LEAST_RANGE = (-15, 15)

_FEWEST_CUSTOMERS = 30
_FEWEST_ERRORS = 3  # a rate can be confirmed only by enough trials to expect this many

MOST_TRIALS = 500_000
_WILDEST_SCORE = 1000


@dataclass(frozen=True)
class Figure:
    """A rate or a mean, with its 95% interval."""

    value: float
    low: float
    high: float
    count: int  # of the trials behind it


@dataclass(frozen=True, eq=False)
class WeightedTrials:
    weights: Floats
    people: tuple[Integers, ...]  # each trial's account, and for an impostor their own number too

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def independent(self) -> float:
        """The most trials that these can be worth: one for each person, or for each pair of people."""
        if not len(self):
            return 0
        pairs = np.ravel_multi_index(self.people, [codes.max() + 1 for codes in self.people])
        totals = np.bincount(np.unique(pairs, return_inverse=True)[1], self.weights)
        return float(totals.sum() ** 2 / np.square(totals).sum())

    def share(self, hits: Flags) -> Figure | None:
        """Clopper and Pearson's interval, for as many independent trials as would vary this much."""
        if not len(self):
            return None
        rate, variance = self._mean_and_variance(hits)
        size = min(self.independent, rate * (1 - rate) / variance if hits.any() and not hits.all() else np.inf)
        count = rate * size
        low = special.betaincinv(count, size - count + 1, _TAIL) if hits.any() else 0
        high = special.betaincinv(count + 1, size - count, 1 - _TAIL) if not hits.all() else 1
        return Figure(rate, float(low), float(high), len(self))

    def mean(self, values: Integers, least: float, most: float) -> Figure | None:
        if not len(self):
            return None
        mean, variance = self._mean_and_variance(values)
        # Values that have not been seen at all may still make up a share of about 3/n.
        unseen = min(1, 3 / self.independent) if not variance else 0
        margin = float(special.stdtrit(max(self.independent - 1, 1), 1 - _TAIL)) * variance**0.5
        low, high = mean - margin - unseen * (mean - least), mean + margin + unseen * (most - mean)
        return Figure(mean, max(low, least), min(high, most), len(self))

    def _mean_and_variance(self, values: Flags | Integers) -> tuple[float, float]:
        """One person's errors are summed before they are squared, since they come together."""
        total = self.weights.sum()
        mean = float(np.clip(self.weights @ values / total, float(values.min()), float(values.max())))
        errors = self.weights * (values - mean) / total
        alone = errors @ errors
        shared = sum(np.square(np.bincount(codes, errors)).sum() - alone for codes in self.people)
        return mean, float(alone + max(shared, 0))


def numbered(names: Sequence[str]) -> Integers:
    return np.unique(np.array(names, str), return_inverse=True)[1].astype(np.int64)


def path_of(looks: Sequence[tuple[int, float]]) -> Floats:
    """A score for every number of digits: that of the latest look by then, or else of the first."""
    digits, scores = np.array(looks).T
    return np.asarray(scores[np.maximum(np.searchsorted(digits, LOOKS, "right") - 1, 0)])


@dataclass(frozen=True, eq=False)
class Decisions:
    accepted: Flags
    unsure: Flags  # would have been asked for digits that were never said
    digits: Integers


@dataclass(frozen=True, eq=False)
class ScoredAttempts:
    """Calls on the accounts that they claimed."""

    paths: Floats  # (attempts, LOOKS)
    known_digits: Integers  # past these, a path is only a guess
    accounts: Integers
    weights: Floats

    def where(self, chosen: Flags) -> Self:
        return type(self)(**{each.name: getattr(self, each.name)[chosen] for each in fields(self)})

    @property
    def scores(self) -> Floats:
        return self.paths[:, -1]

    @cached_property
    def sample(self) -> WeightedTrials:
        return WeightedTrials(self.weights, (self.accounts,))

    def decide(self, point: OperatingPoint, threshold: float) -> Decisions:
        """`Verifier.decide` at each look in turn."""
        scores = self.paths[:, LOOKS.index(point.min_digits) : LOOKS.index(point.max_digits) + 1]
        settled = (scores >= threshold) | (scores < HOPELESS)
        last = np.where(settled.any(axis=1), settled.argmax(axis=1), scores.shape[1] - 1)
        accepted = scores[np.arange(len(scores)), last] >= threshold
        unsure = ~settled.any(axis=1) & (self.known_digits < point.max_digits)
        return Decisions(accepted, unsure, point.min_digits + last)


@dataclass(frozen=True, eq=False)
class ImpostorTrials:
    """One person's attempt against another's account, with a single look."""

    scores: Floats
    digits: Integers
    accounts: Integers
    speakers: Integers

    @cached_property
    def sample(self) -> WeightedTrials:
        return WeightedTrials(np.ones(len(self.scores)), (self.accounts, self.speakers))

    def accepted(self, calibration: Calibration, point: OperatingPoint) -> Flags:
        """A real impostor gets several looks, so one look is held to the lower score that it reaches as often."""
        threshold = calibration.threshold(point)
        mean, deviation = calibration.tails[LOOKS.index(point.min_digits), LOOKS.index(point.max_digits)]
        means, deviations = calibration.tails.diagonal()
        for_one_look = np.minimum(means + deviations * (threshold - mean) / deviation, threshold)
        return np.asarray(self.scores >= for_one_look[np.clip(self.digits, FEWEST_DIGITS, MOST_DIGITS) - FEWEST_DIGITS])


@dataclass(frozen=True)
class Picture:
    """The numbers behind the charts: histograms of the scores, and the DET curve."""

    edges: list[float]
    genuine: list[float]  # the share in each bin
    impostor: list[float]
    unmarked: list[float]  # calls that were refused, and that nobody has marked
    det: list[tuple[float, float]]  # false accepts and false rejects, by each attempt's last score alone


def _draw(genuine: ScoredAttempts, impostors: ImpostorTrials, unmarked: ScoredAttempts) -> Picture:
    sides = [(side.scores, side.sample.weights) for side in (genuine, impostors, unmarked)]
    ends = [np.quantile(finite, [0.001, 0.999]) for scores, _ in sides if len(finite := scores[np.isfinite(scores)])]
    extremes = np.concatenate([_LEAST_RANGE, *ends])
    edges = np.linspace(np.floor(extremes.min()), np.ceil(extremes.max()), _BINS + 1)
    first, second, third = (_shares(scores, weights, edges) for scores, weights in sides)
    return Picture(edges.tolist(), first, second, third, _det(genuine, impostors))


def _shares(scores: Floats, weights: Floats, edges: Floats) -> list[float]:
    totals = np.histogram(np.clip(scores, edges[0], edges[-1]), edges, weights=weights)[0]
    return [float(share) for share in totals / (totals.sum() or 1)]


def _det(genuine: ScoredAttempts, impostors: ImpostorTrials) -> list[tuple[float, float]]:
    if not (len(genuine.scores) and len(impostors.scores)):
        return []
    scores = np.append(genuine.scores, impostors.scores)
    nobody = np.zeros(0, str)
    trials = ScoreSet(scores, np.arange(len(scores)) < len(genuine.scores), nobody, nobody)
    errors = trials.errors(np.append(genuine.weights, impostors.sample.weights))
    rates = np.clip([errors.false_accepts, errors.false_rejects], 0, 1)
    # Points evenly spaced along the curve as it is drawn, on normal-deviate axes.
    along = np.diff(special.ndtri(np.clip(rates, 1e-6, 1 - 1e-6)), axis=0)[0]
    kept = np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], _DET_POINTS)).clip(0, len(along) - 1))
    return [(float(false_accepts), float(false_rejects)) for false_accepts, false_rejects in rates.T[kept]]


@dataclass(frozen=True)
class Estimate:
    """What an operating point would do. A figure is None where there is nothing to make it from."""

    point: OperatingPoint
    threshold: float
    false_accepts: Figure | None
    false_rejects: Figure | None  # of the calls known to be genuine: those accepted, or marked
    turned_away: Figure | None  # of all that are not marked as fraud: the most that false rejects can be
    frauds_accepted: Figure | None
    digits: Figure | None
    changed: int  # of the calls that were sampled
    enough_data: bool
    notes: list[str]


@dataclass(frozen=True)
class ChangedCall:
    """A past call, with its decision and that at another operating point."""

    call_id: str
    account: str = field(repr=False)
    ended_at: datetime | None
    score: float
    label: str | None
    policy: str | None
    was: Decision
    would_be: Decision


@dataclass(eq=False)
class Study:
    source: str
    calibration: Calibration
    attempts: ScoredAttempts
    is_genuine: Flags
    is_fraud: Flags
    impostors: ImpostorTrials
    # One for each attempt, with the account's id in place of its name, which is looked up in case of erasure.
    calls: Sequence[ChangedCall] = ()
    names: Callable[[Iterable[str]], Mapping[str | None, str]] = lambda _: {}
    made_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        self._genuine, self._frauds = self.attempts.where(self.is_genuine), self.attempts.where(self.is_fraud)
        self._unsuspected = self.attempts.where(~self.is_fraud)
        self._unmarked = self.attempts.where(~self.is_genuine & ~self.is_fraud)
        self._were_accepted = np.array([call.was is Decision.ACCEPT for call in self.calls], bool)
        self.genuine_count, self.impostor_count = len(self._genuine.scores), len(self.impostors.scores)
        self.account_count = len(np.unique(self._genuine.accounts))

    @cached_property
    def picture(self) -> Picture:
        return _draw(self._genuine, self.impostors, self._unmarked)

    def threshold(self, point: OperatingPoint) -> float:
        return self.calibration.threshold(point)

    def estimate(self, point: OperatingPoint) -> Estimate:
        threshold = self.threshold(point)
        lacks = list(self._lacks(point))
        callers = self._unsuspected.decide(point, threshold)
        return Estimate(
            point,
            threshold,
            self.impostors.sample.share(self.impostors.accepted(self.calibration, point)),
            _refused(self._genuine, point, threshold),
            _refused(self._unsuspected, point, threshold) if self.source == CALLS else None,
            self._frauds.sample.share(self._frauds.decide(point, threshold).accepted),
            self._unsuspected.sample.mean(callers.digits, point.min_digits, point.max_digits),
            len(self._changed(point)),
            not lacks,
            [*lacks, *self._cautions(int(callers.unsure.sum()))],
        )

    def changes(self, point: OperatingPoint, limit: int = 50) -> list[ChangedCall]:
        """The newest calls that would have gone another way."""
        changes = [replace(self.calls[index], would_be=to) for index, to in self._changed(point)[:limit]]
        names = self.names(change.account for change in changes)
        return [replace(change, account=names[change.account]) for change in changes if change.account in names]

    def _changed(self, point: OperatingPoint) -> list[tuple[int, Decision]]:
        if not self.calls:
            return []
        now = self.attempts.decide(point, self.threshold(point))
        return [
            (int(i), Decision.ACCEPT if now.accepted[i] else Decision.UNSURE if now.unsure[i] else Decision.REJECT)
            for i in np.flatnonzero((now.accepted != self._were_accepted) | now.unsure)
        ]

    def _lacks(self, point: OperatingPoint) -> Iterator[str]:
        pairs = self.impostors.sample.independent
        needed = math.ceil(_FEWEST_ERRORS / point.false_accept_rate)
        if self.account_count < _FEWEST_CUSTOMERS:
            yield (
                f"Too little data to judge false rejects: it takes genuine calls on at least {_FEWEST_CUSTOMERS} "
                f"accounts, and there are calls on {self.account_count}."
            )
        if pairs < needed:
            yield (
                f"Too little data to confirm {100 * point.false_accept_rate:.3g}% false accepts: it takes about "
                f"{needed:,} pairs of a caller and another's account, and these trials are worth {pairs:,.0f}."
            )

    def _cautions(self, unsure: int) -> Iterator[str]:
        if self.source == CALLS:
            unmarked = len(self._unmarked.scores)
            yield (
                "Accepted calls alone understate false rejects: a customer who was turned away counts only once the "
                "call is marked as genuine. "
                + (f"{unmarked:,} refused call(s) in this sample are unmarked, so " if unmarked else "At any setting ")
                + "the true rate lies between false rejects and the share turned away."
            )
            yield (
                "False accepts come from scoring callers against other accounts, of either sex. Impostors of the "
                "holder's sex get in up to twice as often, and one person with two accounts looks like an impostor."
            )
        if unsure:
            yield (
                f"{unsure:,} attempt(s) would have been asked for more digits than they gave. They count as turned "
                "away, though some would pass; the low end of the interval assumes that all do."
            )


def _refused(attempts: ScoredAttempts, point: OperatingPoint, threshold: float) -> Figure | None:
    decided = attempts.decide(point, threshold)
    at_most, at_least = (
        attempts.sample.share(hits) for hits in (~decided.accepted, ~decided.accepted & ~decided.unsure)
    )
    return at_most and at_least and replace(at_most, low=min(at_most.low, at_least.low))


def load_scores(store: Store, path: Path) -> int:
    """Loads a scores file into the store, in place of any before. Returns the number of trials."""
    rows = [row for row in read_table(path, ["score"]) if label(row) != "wrong-digits"]
    if len(rows) > MOST_TRIALS:
        raise InputError(f"{path}: more than the limit of {MOST_TRIALS:,} trials")
    trials = score_set(rows)
    if not trials.has_both_kinds:
        raise InputError(f"{path}: needs both target and impostor trials")
    for index in np.flatnonzero(np.isfinite(trials.scores) & (np.abs(trials.scores) > _WILDEST_SCORE))[:1]:
        raise rows[index].error("the score is not a log likelihood ratio, as `dopline score` writes")
    digits = [len(re.findall("[0-9]", row.get("digits"))) or OperatingPoint.min_digits for row in rows]
    store.score_file.replace(
        {
            "scores": trials.scores,
            "genuine": trials.genuine,
            "digits": np.array(digits, np.int64),
            "accounts": numbered(trials.accounts.tolist()),
            "speakers": numbered([row.get("speaker") or f"line {row.line}" for row in rows]),
        }
    )
    return len(rows)


def study_file(store: Store, calibration: Calibration) -> Study:
    """A study of the loaded scores file, which is empty if there is none."""
    trials = store.score_file.trials() or {}
    scores, genuine = trials.get("scores", np.zeros(0)), trials.get("genuine", np.zeros(0, bool))
    digits, accounts, speakers = (trials.get(key, np.zeros(0, np.int64)) for key in ("digits", "accounts", "speakers"))
    everyone = np.ones(genuine.sum(), bool)
    paths = np.broadcast_to(scores[genuine, None], (len(everyone), len(LOOKS)))
    attempts = ScoredAttempts(paths, digits[genuine], accounts[genuine], everyone.astype(float))
    impostors = ImpostorTrials(*(array[~genuine] for array in (scores, digits, accounts, speakers)))
    return Study(FILE, calibration, attempts, everyone, ~everyone, impostors)
