"""A study of a scores file, such as `dopline score` writes."""

import re
from pathlib import Path

import numpy as np

from ivr.store import Store
from ivr.tuning.study import FILE, Study
from ivr.tuning.trials import Attempts, Impostors, numbered
from verifier.calibration import LOOKS, Calibration
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.report import label, score_set
from verifier.tables import read_table

MOST_TRIALS = 500_000
_WILDEST_SCORE = 1000


def load_scores(store: Store, path: Path) -> int:
    """Replaces any that were loaded before. Returns the number of trials."""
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
    """Empty if no file is loaded."""
    trials = store.score_file.trials() or {}
    scores, genuine = trials.get("scores", np.zeros(0)), trials.get("genuine", np.zeros(0, bool))
    digits, accounts, speakers = (trials.get(key, np.zeros(0, np.int64)) for key in ("digits", "accounts", "speakers"))
    everyone = np.ones(genuine.sum(), bool)
    paths = np.broadcast_to(scores[genuine, None], (len(everyone), len(LOOKS)))
    attempts = Attempts(paths, digits[genuine], accounts[genuine], everyone.astype(float))
    impostors = Impostors(*(array[~genuine] for array in (scores, digits, accounts, speakers)))
    return Study(FILE, calibration, attempts, everyone, ~everyone, impostors)
