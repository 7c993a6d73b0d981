"""An enrolment is saved only if it is one voice, which is not watched, and is like the one that it replaces."""

import logging
from collections.abc import Iterator, Sequence

from ivr.jobs.record import SpokenTurn
from ivr.jobs.watchlist import is_watched
from ivr.results import Ending, Reason, Result
from ivr.session.enrolment import complaint_about, usable_runs
from ivr.store import Authority, CodeSpent, Consent, NewVoice, NotFound, Store
from ivr.store.errors import Damaged, RightsLost
from ivr.store.voices import voiceprint_from_usable
from verifier.audio import excerpt, from_pcm, to_pcm
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.fraud.one_voice import is_one_voice
from verifier.fraud.replay import fingerprints, word_spectrograms
from verifier.types import TRIM_MARGIN, Answer, Take, Voiceprint

# Not the policy's: a lenient one would let accounts be taken over.
_TO_REPLACE = OperatingPoint(false_accept_rate=0.001)

log = logging.getLogger(__name__)


def new_voice(
    verifier: Verifier, takes: Sequence[Take], consent: Consent, voiceprint: Voiceprint | None = None
) -> tuple[NewVoice, list[Answer]]:
    answers = [verifier.hear(take.samples, take.digits) for take in takes]
    voiceprint = voiceprint or voiceprint_from_usable(verifier, takes)
    return NewVoice(takes, voiceprint, fingerprints(word_spectrograms(answers)), consent), answers


def usable_takes(turn: SpokenTurn) -> Iterator[Take]:
    """The runs of words that were both prompted and heard, each with a margin that stops short of any slip."""
    answer = turn.answer
    if answer is None or complaint_about(answer.check, answer.heard, answer.quality):
        return
    words = answer.words
    for run in usable_runs(answer.heard, turn.prompt):
        start = max(words[run.start].start - TRIM_MARGIN, words[run.start - 1].end if run.start else 0)
        end = min([words[run.stop - 1].end + TRIM_MARGIN, *(word.start for word in words[run.stop :])])
        # As the store will keep it, so that a voiceprint that is rebuilt comes out the same.
        yield Take(from_pcm(to_pcm(excerpt(answer.samples, start, end))), answer.heard[run])


def enrol_answers(
    verifier: Verifier,
    store: Store,
    account: str,
    turns: Sequence[SpokenTurn],
    consent: Consent,
    authority: Authority,
    on_a_call: bool = False,
) -> Ending:
    """From the answers to prompts, on a call or over HTTP."""
    voice, answers = new_voice(verifier, [take for turn in turns for take in usable_takes(turn)], consent)
    try:
        held = submit_enrolment(verifier, store, account, voice, answers, authority, on_a_call)
    except CodeSpent:
        return Result.REJECTED, Reason.BAD_CODE
    except NotFound:
        return Result.REJECTED, Reason.NOT_ENROLLED
    except RightsLost:
        return Result.REJECTED, Reason.RIGHTS_LOST
    return (Result.OPERATOR, Reason.NEEDS_REVIEW) if held else (Result.ENROLLED, Reason.VOICEPRINT_SAVED)


def submit_enrolment(
    verifier: Verifier,
    store: Store,
    account: str,
    voice: NewVoice,
    answers: Sequence[Answer],
    authority: Authority,
    on_a_call: bool = False,
) -> Reason | None:
    """Saves the voice, or else holds it for an operator and says why.

    Recordings can be mixed up. The answers of one call cannot, so its caller is spared the check for one voice.
    """
    if is_watched(verifier, store, voice.voiceprint):
        cause = Reason.WATCHLISTED
    elif not (on_a_call or is_one_voice(verifier, answers)):
        cause = Reason.MIXED_VOICES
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
