"""Error rates from a table of scored trials, and where the errors fall."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from verifier import metrics
from verifier.formats.tables import Row, read_table
from verifier.metrics import ScoreSet, groups
from verifier.types import DIGITS

ALL = "all"
_LABELS = {
    "target": "target",
    "genuine": "target",
    "impostor": "impostor",
    "nontarget": "impostor",
    "wrong-digits": "wrong-digits",
}
_TRIAL_COLUMNS = ("condition", "account", "speaker", "path", "start", "end", "digits")
# By key in the summary: a title, a format, and the measure.
MEASURES: dict[str, tuple[str, str, Callable[[ScoreSet], float | None]]] = {
    "eer": ("equal error rate", ".2%", ScoreSet.equal_error_rate),
    "eer_per_speaker": ("with each account's own threshold", ".2%", metrics.speaker_specific_eer),
    "threshold": ("equal error threshold", ".3f", lambda trials: trials.errors().equal_error_threshold),
    "zfr": ("false accepts at no false reject", ".2%", lambda trials: trials.errors().zero_false_reject_rate),
    "zfa": ("false rejects at no false accept", ".2%", lambda trials: trials.errors().zero_false_accept_rate),
    "min_dcf": ("minDCF", ".3f", lambda trials: trials.errors().min_dcf()),
    "cllr": ("Cllr", ".3f", ScoreSet.cllr),
    "min_cllr": ("Cllr if perfectly calibrated", ".3f", ScoreSet.min_cllr),
    "mahalanobis": ("Mahalanobis distance, D²", ".2f", metrics.mahalanobis),
    "tdm": ("targeted distance", ".1f", metrics.targeted_distance),
    "tdm_per_speaker": (
        "from each account's own threshold",
        ".1f",
        lambda trials: metrics.targeted_distance(metrics.from_own_thresholds(trials)),
    ),
}
Summary = dict[str, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Condition:
    """The trials that share a value in the column `condition`."""

    rows: Sequence[Row]
    trials: ScoreSet
    other_trials: ScoreSet  # the same under a second system; empty if there is none


def summarise(scores: str | PathLike[str], against: str | PathLike[str] | None = None) -> Summary:
    """Figures for each condition and for "all". Rates are fractions, and None where the trials cannot give them.

    `against` holds another system's scores for the same trials, in any order.
    """
    return summarise_conditions(read_conditions(scores, against))


def read_conditions(scores: str | PathLike[str], against: str | PathLike[str] | None = None) -> dict[str, Condition]:
    rows = read_table(Path(scores), ["score"])
    others = _matched(rows, read_table(Path(against), ["score"])) if against else {}
    named = groups(np.array([row.get("condition") for row in rows]))
    parts = {name: [rows[i] for i in places] for name, places in named if name not in ("", ALL)} | {ALL: rows}
    matched = {name: [others[row.line] for row in own if row.line in others] for name, own in parts.items()}
    return {name: Condition(own, score_set(own), score_set(matched[name])) for name, own in parts.items()}


def summarise_conditions(conditions: Mapping[str, Condition]) -> Summary:
    with np.errstate(over="ignore", invalid="ignore"):
        return {name: _figures(condition) for name, condition in conditions.items()}


def label(row: Row) -> str:
    if written := row.get("label").lower():
        if written not in _LABELS:
            raise row.error(f"label must be target, impostor or wrong-digits, not {row.get('label')!r}")
        return _LABELS[written]
    if not (row.get("speaker") and row.get("account")):
        raise row.error("needs a label (target, impostor or wrong-digits), or both a speaker and an account")
    return "target" if row.get("speaker") == row.get("account") else "impostor"


def score_set(rows: Sequence[Row]) -> ScoreSet:
    """The target and impostor trials. Without accounts, each trial counts as another speaker's."""
    rows = _voice_trials(rows)
    scores = [row.number("score") for row in rows]
    return ScoreSet(
        np.array([-np.inf if score is None else score for score in scores]),
        np.array([label(row) == "target" for row in rows], bool),
        np.array([row.get("account") or f"line {row.line}" for row in rows], str),
        np.array([row.get("speaker") for row in rows], str),
    )


def _voice_trials(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if label(row) != "wrong-digits"]


def _matched(rows: Sequence[Row], others: Sequence[Row]) -> dict[int, Row]:
    """For the line of each target or impostor trial, the same trial among `others`."""
    columns = [column for column in _TRIAL_COLUMNS if column in rows[0].cells and column in others[0].cells]
    waiting = defaultdict(list)
    matched = {}
    for row in reversed(_voice_trials(others)):
        waiting[label(row), *map(row.get, columns)].append(row)
    for row in _voice_trials(rows):
        if not (same := waiting[label(row), *map(row.get, columns)]):
            raise row.error(f"this trial is not in {others[0].header.table}; both files must hold the same trials")
        matched[row.line] = same.pop()
    if extra := next((same[-1] for same in waiting.values() if same), None):
        raise extra.error(f"this trial is not in {rows[0].header.table}; both files must hold the same trials")
    return matched


def _figures(condition: Condition) -> dict[str, Any]:
    trials, others = condition.trials, condition.other_trials
    measurable = trials.has_both_kinds
    decisions: dict[str, Counter[str]] = defaultdict(Counter)
    for row in condition.rows:
        if row.get("decision"):
            decisions[label(row)][row.get("decision")] += 1
    return {
        "targets": int(trials.genuine.sum()),
        "impostors": int((~trials.genuine).sum()),
        **{key: _finite(measure(trials)) if measurable else None for key, (_, _, measure) in MEASURES.items()},
        "eer_interval": trials.interval(trials.equal_error_rate) if measurable else None,
        "decisions": {kind: dict(counts.most_common()) for kind, counts in sorted(decisions.items(), reverse=True)},
        **_breakdowns(_voice_trials(condition.rows), trials),
        "against": _comparison(trials, others) if measurable and len(others.scores) else None,
    }


def _breakdowns(rows: Sequence[Row], trials: ScoreSet) -> dict[str, dict[str, Any]]:
    """By account, by impostor, and by each digit in the prompt. `rows` are those of `trials`."""
    if not trials.has_both_kinds:
        return {"by_account": {}, "by_impostor": {}, "by_digit": {}}
    threshold = trials.errors().equal_error_threshold
    accounts, prompts = (np.array([row.get(column) for row in rows], str) for column in ("account", "digits"))
    places = {
        "by_account": groups(accounts),
        "by_impostor": groups(np.where(trials.genuine, "", trials.speakers)),
        "by_digit": ((digit, np.flatnonzero(np.strings.find(prompts, digit) >= 0)) for digit in DIGITS),
    }
    return {
        key: {name: _errors(trials.where(own), threshold) for name, own in named if name and len(own)}
        for key, named in places.items()
    }


def _errors(trials: ScoreSet, threshold: float) -> dict[str, Any]:
    passes = trials.scores >= threshold
    return {
        "targets": int(trials.genuine.sum()),
        "false_rejects": int((trials.genuine & ~passes).sum()),
        "impostors": int((~trials.genuine).sum()),
        "false_accepts": int((~trials.genuine & passes).sum()),
        "eer": trials.equal_error_rate() if trials.has_both_kinds else None,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _comparison(trials: ScoreSet, others: ScoreSet) -> dict[str, Any]:
    return {
        "eer": others.equal_error_rate(),
        "eer_change_interval": trials.interval(lambda by: others.equal_error_rate(by) - trials.equal_error_rate(by)),
        "mcnemar": asdict(metrics.mcnemar(trials, others)),
        "mcnemar_per_speaker": asdict(metrics.mcnemar(trials, others, own_thresholds=True)),
    }
