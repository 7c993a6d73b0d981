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
from verifier.fingerprints import speckles

log = logging.getLogger(__name__)
# These checks do not follow the policy: a lenient one would let accounts be taken over, a strict one would hide fraud.
_SAME_VOICE = OperatingPoint()


def watched_call(verifier: Verifier, store: Store, evidence: Evidence) -> str | None:
    """The call on the watchlist that has this voice, if there is one."""
    watched = store.watchlist.voiceprints(verifier)
    if not watched or evidence.arrays["digits"] < FEWEST_DIGITS:
        return None
    score, call_id = max((verifier.score(voiceprint, evidence), call_id) for call_id, voiceprint in watched.items())
    # Each further voice is another chance of a false alarm, so the odds must be that much longer.
    if score < verifier.model.calibration.threshold(_SAME_VOICE) + math.log(len(watched)):
        return None
    log.warning("a caller has the voice of call %s, which was marked as fraud", call_id)
    return call_id


def new_voice(
    verifier: Verifier, takes: Sequence[Take], consent: Consent, voiceprint: Voiceprint | None = None
) -> tuple[NewVoice, list[Answer]]:
    answers = [verifier.hear(take.samples, take.digits) for take in takes]
    fingerprints = [word.fingerprint() for answer in answers for word in speckles([answer])]
    return NewVoice(takes, voiceprint or voiceprint_from_usable(verifier, takes), fingerprints, consent), answers


def submit_enrolment(
    verifier: Verifier, store: Store, account: str, voice: NewVoice, answers: Sequence[Answer], code: str | None = None
) -> Reason | None:
    """Saves the voice, or else holds it for an operator and says why."""
    evidence, former = verifier.measure(answers), store.voices.load(account, verifier)
    if watched_call(verifier, store, evidence):
        cause = Reason.WATCHLISTED
    elif former and not verifier.score(former.voiceprint, evidence) >= verifier.model.calibration.threshold(
        _SAME_VOICE
    ):
        cause = Reason.VOICE_DIFFERS
    else:
        store.voices.enrol(account, voice, code)
        return None
    store.held.hold(account, voice, cause, code)
    return cause


def approve_enrolment(verifier: Verifier, store: Store, account: str, held_id: str) -> None:
    held, takes = store.held.require(account)
    store.held.approve(account, held_id, new_voice(verifier, takes, held.consent)[0])
