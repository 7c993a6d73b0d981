"""Accounts that stand out: the holder is often turned away, or other callers score well as them."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ivr.store import Store
from ivr.tuning.own_calls import CrossScores
from verifier.calibration import Calibration
from verifier.decision import OperatingPoint

OFTEN_REJECTED, EASILY_IMITATED = "often-rejected", "easily-imitated"
_MOST_OF_A_KIND = 200
_FEWEST_REJECTIONS, _LEAST_SHARE_REJECTED = 3, 1 / 3
_CLOSE = 0.01  # the share of impostors who come close to a usual voice
_BY_CHANCE = 0.005


@dataclass(frozen=True)
class Concern:
    account: str = field(repr=False)  # its id, until `Tuner.concerns` names it
    kind: str
    count: int
    of: int
    text: str


def often_rejected(store: Store) -> list[Concern]:
    found = []
    for account_id, (refused, accepted) in store.samples.rejections(_FEWEST_REJECTIONS).items():
        if refused >= _LEAST_SHARE_REJECTED * (calls := refused + accepted):
            text = f"The voice was refused in {refused} of {calls} calls. Enrol the holder again, or look for fraud."
            found.append(Concern(account_id, OFTEN_REJECTED, refused, calls, text))
    return _worst(found)


def easily_imitated(cross: CrossScores, calibration: Calibration) -> list[Concern]:
    """Each other caller counts once for each account."""
    trials = cross.impostors
    firsts = np.unique([trials.accounts, trials.speakers], axis=1, return_index=True)[1]
    callers = np.bincount(trials.accounts[firsts])
    close = np.bincount(trials.accounts[firsts], trials.accepted(calibration, OperatingPoint(_CLOSE))[firsts]).astype(
        int
    )
    found = []
    for number in np.flatnonzero((close > 1) & (special.bdtrc(close - 1, callers, _CLOSE) < _BY_CHANCE)):
        count, of = int(close[number]), int(callers[number])
        text = f"{count} of {of} other callers come close to this voice; 1 in 100 is usual. Give it a stricter policy."
        found.append(Concern(cross.account_ids[number], EASILY_IMITATED, count, of, text))
    return _worst(found)


def _worst(concerns: list[Concern]) -> list[Concern]:
    return sorted(concerns, key=lambda concern: -(concern.count**2) / concern.of)[:_MOST_OF_A_KIND]
