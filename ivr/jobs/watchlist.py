"""Whether a call or an enrolment has a voice that is on the watchlist."""

import logging
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ivr.store import Store
from verifier.decision import FEWEST_DIGITS, OperatingPoint
from verifier.engine import Verifier
from verifier.fraud.lineup import line_up
from verifier.types import Evidence, Voiceprint

log = logging.getLogger(__name__)
# Rates of false matches. They do not follow the policy, since a strict one would hide fraud. Turning away a caller who
# would be verified takes more than asking an operator to look.
_TO_REFUSE, _TO_SUSPECT = 0.001, 0.01
# If a model finds all of an installation's callers alike, all would match. So both voices are also compared with
# holders' calls, and where their upper quartile is above the model's usual one, twice the excess comes off the score.
_COST_OF_EXCESS = 2
_FEWEST_HOLDERS, _MOST_HOLDERS = 8, 40


def load_watchlist(verifier: Verifier, store: Store) -> None:
    """So that no call waits for it. Later changes cost little."""
    if (watching := store.watched_voices.current(verifier)).evidence:
        watching.lineup.scores(next(iter(watching.evidence.values())))


def watched_call(verifier: Verifier, store: Store, evidence: Evidence, accepted: bool) -> str | None:
    """The call on the watchlist that has this attempt's voice, if there is one."""
    watching = store.watched_voices.current(verifier)
    if not watching.evidence or evidence.arrays["digits"] < FEWEST_DIGITS:
        return None
    threshold = verifier.model.watchlist.threshold(_TO_REFUSE if accepted else _TO_SUSPECT)
    call_id, margin = _nearest(watching.evidence, watching.lineup.scores(evidence), threshold)
    if margin < 0 or margin < _common_likeness(verifier, store, evidence, watching.evidence[call_id]):
        return None
    log.warning("a caller has the voice of call %s, which was marked as fraud", call_id)
    return call_id


def _nearest(call_ids: Iterable[str], scores: NDArray[np.float64], threshold: float) -> tuple[str, float]:
    """With the margin of the list's mean likelihood ratio: each further voice is another chance of a false alarm."""
    return list(call_ids)[scores.argmax()], float(np.logaddexp.reduce(scores)) - math.log(len(scores)) - threshold


def _common_likeness(verifier: Verifier, store: Store, *voices: Evidence) -> float:
    holders = [each for each in store.samples.holders(_MOST_HOLDERS) if each.model_id == verifier.model_id]
    if len(holders) < _FEWEST_HOLDERS:
        return 0
    lineup = line_up(verifier, holders)
    quartile = np.mean([np.quantile(lineup.scores(voice), 0.75) for voice in voices])
    return _COST_OF_EXCESS * max(0, float(quartile) - verifier.model.watchlist.usual_quartile)


def is_watched(verifier: Verifier, store: Store, voiceprint: Voiceprint) -> bool:
    if not (watched := store.watched_voices.current(verifier).evidence):
        return False
    scores = verifier.scores([voiceprint], list(watched.values()))[0]
    call_id, margin = _nearest(watched, scores, verifier.model.calibration.threshold(OperatingPoint(_TO_SUSPECT)))
    if margin >= 0:
        log.warning("an enrolment has the voice of call %s, which was marked as fraud", call_id)
    return margin >= 0
