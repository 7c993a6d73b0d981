"""Error rates from a table of scored trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from verifier.metrics import ScoreSet
from verifier.tables import Row, read_table

ALL = "all"
_LABELS = {
    "target": "target",
    "genuine": "target",
    "impostor": "impostor",
    "nontarget": "impostor",
    "wrong-digits": "wrong-digits",
}


def summarise(scores: str | PathLike[str]) -> dict[str, dict[str, Any]]:
    """Figures for each condition and for "all". Rates are fractions, and None where a kind of trial is missing."""
    rows = read_table(Path(scores), ["score"])
    conditions = defaultdict(list)
    for row in rows:
        if row.get("condition") not in ("", ALL):
            conditions[row.get("condition")].append(row)
    return {name: _figures(own) for name, own in (*sorted(conditions.items()), (ALL, rows))}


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
    rows = [row for row in rows if label(row) != "wrong-digits"]
    scores = [row.number("score") for row in rows]
    return ScoreSet(
        np.array([-np.inf if score is None else score for score in scores]),
        np.array([label(row) == "target" for row in rows], bool),
        np.array([row.get("account") or str(row.line) for row in rows], str),
        np.array([row.get("speaker") for row in rows], str),
    )


def _figures(rows: Sequence[Row]) -> dict[str, Any]:
    trials = score_set(rows)
    decisions: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.get("decision"):
            decisions[label(row)][row.get("decision")] += 1
    measurable = trials.has_both_kinds
    return {
        "targets": int(trials.genuine.sum()),
        "impostors": int((~trials.genuine).sum()),
        "eer": trials.equal_error_rate() if measurable else None,
        "eer_interval": trials.interval(trials.equal_error_rate) if measurable else None,
        "cllr": trials.cllr() if measurable else None,
        "decisions": {kind: dict(counts.most_common()) for kind, counts in sorted(decisions.items(), reverse=True)},
    }
