"""Where the errors fall at the equal error threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from verifier.answer import DIGITS
from verifier.measures import groups
from verifier.metrics import ScoreSet
from verifier.rows import Row


def breakdowns(rows: Sequence[Row], trials: ScoreSet) -> dict[str, dict[str, Any]]:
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
