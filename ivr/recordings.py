"""Enrolment and verification from recordings, by the jobs that a call runs."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from ivr.attempt import BeginAttempt, Score, Screen, Succeed
from ivr.call_record import RecordCall, Turn
from ivr.results import CallRequest, Outcome, Reason, Result
from ivr.screening import new_voice, submit_enrolment
from ivr.settings import CallSettings
from ivr.store import Consent, Standing, Store
from ivr.verification import objection
from verifier.answer import Take
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Seconds
from verifier.decision import Decision
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.free_speech import FreeSpeech
from verifier.tables import parse_digits
from verifier.trials import refusal

LONGEST_ATTEMPT: Seconds = 60
_OUTCOMES = {
    "accept": (Result.VERIFIED, Reason.VOICE_MATCHED),
    "unsure": (Result.REJECTED, Reason.VOICE_DIFFERS),
    "reject": (Result.REJECTED, Reason.VOICE_DIFFERS),
    "wrong-digits": (Result.REJECTED, Reason.WRONG_DIGITS),
    "no-speech": (Result.NO_INPUT, Reason.NO_SPEECH),
    "replayed": (Result.REJECTED, Reason.REPLAYED),
    "watchlisted": (Result.REJECTED, Reason.WATCHLISTED),
    "locked": (Result.LOCKED, Reason.TOO_MANY_FAILURES),
}


@dataclass(frozen=True)
class Verdict:
    """True only for an accept, so `if installation.verify(...)` is safe."""

    account: str
    decision: str  # accept, unsure, reject, wrong-digits, no-speech, replayed, watchlisted or locked
    score: float | None = None  # given only if the digits were right, or the speech was free
    heard: str = ""
    call_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __bool__(self) -> bool:
        return self.decision == Decision.ACCEPT


def enrol_recordings(verifier: Verifier, store: Store, account: str, takes: Sequence[Take], consent: str) -> None:
    checked = [_checked(take, LONGEST_RECORDING) for take in takes]
    if sum(len(take.samples) for take in checked) > LONGEST_RECORDING * SAMPLE_RATE:
        raise InputError(f"an enrolment may hold at most {LONGEST_RECORDING:.0f} s of audio in all")
    method = "stated by an operator" if consent else "not recorded"
    agreed = Consent(consent, method, datetime.now(UTC))
    voice, answers = new_voice(verifier, checked, agreed, verifier.enrol(checked))
    if cause := submit_enrolment(verifier, store, account, voice, answers):
        why = "is on the watchlist" if cause is Reason.WATCHLISTED else "is not the one that it would replace"
        raise InputError(f"the voice {why}, so this enrolment waits for approval; see `dopline held list`")


def verify_recording(verifier: Verifier, store: Store, account: str, take: Take, settings: CallSettings) -> Verdict:
    """Counts towards the lock, as a call does. Nothing is learnt from it, since its digits were not drawn here."""
    take, point = _checked(take, LONGEST_ATTEMPT), settings.operating_point
    if is_free := isinstance(take, FreeSpeech):
        verifier.require_free_speech()
    elif not point.min_digits <= len(take.digits) <= point.max_digits:
        raise InputError(f"the policy needs {point.min_digits} to {point.max_digits} digits, not {len(take.digits)}")
    store.accounts.get(account)
    standing, voice = BeginAttempt(account).run(verifier, store)
    if standing is Standing.NOT_ENROLLED:
        raise InputError(f"account {account!r} is not enrolled")
    voice = voice if standing is Standing.OPEN else None
    answer, scored, screening = verifier.hear(take.samples, take.digits), None, None
    heard = "" if is_free else answer.heard
    if voice is None:
        verdict = Verdict(account, "locked")
    elif refused := refusal(answer, is_free):
        verdict = Verdict(account, refused, heard=heard)
    else:
        scored = Score(voice, (answer,), point).run(verifier, store)
        screening = Screen(account, (answer,), scored).run(verifier, store)
        decision = objection(screening, settings) or scored.decision
        if decision is Decision.ACCEPT and not Succeed(voice).run(verifier, store):
            decision = Decision.REJECT
        verdict = Verdict(account, decision.value, scored.score if math.isfinite(scored.score) else None, heard)
    digits = len(answer.words) if scored else 0
    outcome = Outcome(*_OUTCOMES[verdict.decision], verdict.call_id, account, digits, verdict.score)
    request, turns = CallRequest(verdict.call_id), (Turn(take.digits, answer),)
    RecordCall(request, outcome, turns, voice, scored, screening, int(not verdict), "recording").run(verifier, store)
    return verdict


def _checked(take: Take, longest: Seconds) -> Take:
    samples = np.asarray(take.samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError("samples must be one channel of floats from -1 to 1 at 8 kHz, as read_audio gives")
    if len(samples) > longest * SAMPLE_RATE:
        raise InputError(f"the recording is longer than the limit of {longest:.0f} s")
    if isinstance(take, FreeSpeech):
        return FreeSpeech(samples.astype(np.float32, copy=False))
    if not isinstance(take.digits, str):
        raise InputError('digits must be text, such as "047": a number loses its leading zeros')
    return Take(samples.astype(np.float32, copy=False), parse_digits(take.digits))
