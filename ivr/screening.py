"""An enrolment is saved only if its voice is not watched, and is like the one that it replaces."""

import logging
from collections.abc import Sequence

from ivr.results import Reason
from ivr.store import Authority, Consent, NewVoice, Store
from ivr.store.errors import Damaged
from ivr.store.voices import VOUCHED, voiceprint_from_usable
from ivr.watching import is_watched
from verifier.answer import Answer, Take
from verifier.decision import OperatingPoint
from verifier.derived import Voiceprint
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.fingerprints import fingerprints, word_spectrograms

# Not the policy's: a lenient one would let accounts be taken over.
_TO_REPLACE = OperatingPoint(false_accept_rate=0.001)

log = logging.getLogger(__name__)


def new_voice(
    verifier: Verifier, takes: Sequence[Take], consent: Consent, voiceprint: Voiceprint | None = None
) -> tuple[NewVoice, list[Answer]]:
    answers = [verifier.hear(take.samples, take.digits) for take in takes]
    voiceprint = voiceprint or voiceprint_from_usable(verifier, takes)
    return NewVoice(takes, voiceprint, fingerprints(word_spectrograms(answers)), consent), answers


def submit_enrolment(
    verifier: Verifier,
    store: Store,
    account: str,
    voice: NewVoice,
    answers: Sequence[Answer],
    authority: Authority = VOUCHED,
) -> Reason | None:
    """Saves the voice, or else holds it for an operator and says why."""
    if is_watched(verifier, store, voice.voiceprint):
        cause = Reason.WATCHLISTED
    elif not _may_replace(verifier, store, account, answers):
        cause = Reason.VOICE_DIFFERS
    else:
        store.voices.enrol(account, voice, authority)
        return None
    store.held.hold(account, voice, cause, authority)
    return cause


def _may_replace(verifier: Verifier, store: Store, account: str, answers: Sequence[Answer]) -> bool:
    try:
        former = store.voices.load(account, verifier)
    except (Damaged, InputError) as error:
        log.warning("an enrolment cannot be compared with the voice that it would replace: %s", error)
        return False
    threshold = verifier.model.calibration.threshold(_TO_REPLACE)
    return former is None or verifier.score(former.voiceprint, verifier.measure(answers)) >= threshold


def approve_enrolment(verifier: Verifier, store: Store, account: str, held_id: str) -> None:
    held, takes = store.held.require(account)
    store.held.approve(account, held_id, new_voice(verifier, takes, held.consent)[0])
