"""Checks that a voice must pass beyond its score: the watchlist, and for an enrolment the voice that it replaces."""

import logging
import math
from collections.abc import Sequence

from ivr.results import Reason
from ivr.store import Consent, NewVoice, Store
from ivr.store.voices import voiceprint_from_usable
from verifier.answer import Answer, Take
from verifier.decision import FEWEST_DIGITS, OperatingPoint
from verifier.derived import Evidence, Voiceprint
from verifier.engine import Verifier
from verifier.fingerprints import fingerprints, speckles

log = logging.getLogger(__name__)
# A voiceprint from one call of six digits scores everyone lower than an enrolment does, by about this much.
_ONE_CALL_HANDICAP = 7.5
# Rates of false matches. They do not follow the policy: a lenient one would let accounts be taken over, and a strict
# one would hide fraud. Turning away a caller who would be verified takes more than asking an operator to look.
_TO_REPLACE = _TO_REFUSE = 0.001
_TO_SUSPECT = 0.01


def watched_call(verifier: Verifier, store: Store, evidence: Evidence, accepted: bool) -> str | None:
    """The call on the watchlist that has this attempt's voice, if there is one."""
    if evidence.arrays["digits"] < FEWEST_DIGITS:
        return None
    scores = {
        call_id: verifier.score(voiceprint, evidence) + _ONE_CALL_HANDICAP / max(1, int(watched.arrays["digits"]) / 6)
        for call_id, (voiceprint, watched) in store.watchlist.voices(verifier).items()
    }
    return _best_match(scores, _threshold(verifier, _TO_REFUSE if accepted else _TO_SUSPECT))


def _best_match(scores: dict[str, float], threshold: float) -> str | None:
    # Each further voice is another chance of a false alarm, so the odds must be that much longer.
    if not scores or max(scores.values()) < threshold + math.log(len(scores)):
        return None
    call_id = max(scores, key=scores.__getitem__)
    log.warning("a caller has the voice of call %s, which was marked as fraud", call_id)
    return call_id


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
    former, watched = store.voices.load(account, verifier), store.watchlist.voices(verifier)
    scores = {call_id: verifier.score(voice.voiceprint, evidence) for call_id, (_, evidence) in watched.items()}
    likeness = verifier.score(former.voiceprint, verifier.measure(answers)) if former else math.inf
    if _best_match(scores, _threshold(verifier, _TO_SUSPECT)):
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
