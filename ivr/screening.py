"""Checks that a voice must pass beyond its score: the watchlist, and for an enrolment the voice that it replaces."""

import logging
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ivr.results import Reason
from ivr.store import Consent, NewVoice, Store
from ivr.store.voices import voiceprint_from_usable
from verifier.answer import Answer, Take
from verifier.decision import FEWEST_DIGITS, OperatingPoint
from verifier.derived import Evidence, Voiceprint
from verifier.engine import Verifier
from verifier.fingerprints import fingerprints, speckles
from verifier.lineup import line_up

log = logging.getLogger(__name__)
# Rates of false matches. They do not follow the policy: a lenient one would let accounts be taken over, and a strict
# one would hide fraud. Turning away a caller who would be verified takes more than asking an operator to look.
_TO_REPLACE = _TO_REFUSE = 0.001
_TO_SUSPECT = 0.01
# On `train`, another speaker's call reaches a score of ln(1 / rate) less this much at that rate, for 1% and for 0.1%.
_BELOW_MARKOV = 2.7
# If a model finds all of an installation's callers alike, all would match. So both voices are also compared with
# holders' calls, whose upper quartile should be no higher than this, and twice any excess comes off the score.
_USUAL_QUARTILE, _COST_OF_EXCESS = -4, 2
_FEWEST_HOLDERS, _MOST_HOLDERS = 8, 40


def watched_call(verifier: Verifier, store: Store, evidence: Evidence, accepted: bool) -> str | None:
    """The call on the watchlist that has this attempt's voice, if there is one."""
    watching = store.watched_voices.current(verifier)
    if not watching.evidence or evidence.arrays["digits"] < FEWEST_DIGITS:
        return None
    threshold = -math.log(_TO_REFUSE if accepted else _TO_SUSPECT) - _BELOW_MARKOV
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
    return _COST_OF_EXCESS * max(0, float(quartile) - _USUAL_QUARTILE)


def _is_watched(verifier: Verifier, store: Store, voiceprint: Voiceprint) -> bool:
    if not (watched := store.watched_voices.current(verifier).evidence):
        return False
    scores = verifier.scores([voiceprint], list(watched.values()))[0]
    call_id, margin = _nearest(watched, scores, _threshold(verifier, _TO_SUSPECT))
    if margin >= 0:
        log.warning("an enrolment has the voice of call %s, which was marked as fraud", call_id)
    return margin >= 0


def _threshold(verifier: Verifier, false_alarms: float) -> float:
    return verifier.model.calibration.threshold(OperatingPoint(false_alarms))


def new_voice(
    verifier: Verifier, takes: Sequence[Take], consent: Consent, voiceprint: Voiceprint | None = None
) -> tuple[NewVoice, list[Answer]]:
    answers = [verifier.hear(take.samples, take.digits) for take in takes]
    voiceprint = voiceprint or voiceprint_from_usable(verifier, takes)
    return NewVoice(takes, voiceprint, fingerprints(speckles(answers)), consent), answers


def submit_enrolment(
    verifier: Verifier, store: Store, account: str, voice: NewVoice, answers: Sequence[Answer], code: str | None = None
) -> Reason | None:
    """Saves the voice, or else holds it for an operator and says why."""
    former = store.voices.load(account, verifier)
    likeness = verifier.score(former.voiceprint, verifier.measure(answers)) if former else math.inf
    if _is_watched(verifier, store, voice.voiceprint):
        cause = Reason.WATCHLISTED
    elif not likeness >= _threshold(verifier, _TO_REPLACE):
        cause = Reason.VOICE_DIFFERS
    else:
        store.voices.enrol(account, voice, code)
        return None
    store.held.hold(account, voice, cause, code)
    return cause


def approve_enrolment(verifier: Verifier, store: Store, account: str, held_id: str) -> None:
    held, takes = store.held.require(account)
    store.held.approve(account, held_id, new_voice(verifier, takes, held.consent)[0])
