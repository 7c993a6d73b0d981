"""Enrolment and verification from recordings, by the jobs that a call runs."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from ivr.jobs import BeginAttempt, RecordCall, Score, Succeed
from ivr.results import Outcome, Purpose, Reason, Result
from ivr.store import Consent, Standing, Store, Voice
from verifier.answer import Answer, Take
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Seconds
from verifier.decision import Decision, OperatingPoint
from verifier.derived import Evidence
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.tables import parse_digits
from verifier.trials import refusal

LONGEST_ATTEMPT: Seconds = 60
_OUTCOMES = {
    "accept": (Result.VERIFIED, Reason.VOICE_MATCHED),
    "unsure": (Result.REJECTED, Reason.VOICE_DIFFERS),
    "reject": (Result.REJECTED, Reason.VOICE_DIFFERS),
    "wrong-digits": (Result.REJECTED, Reason.WRONG_DIGITS),
    "no-speech": (Result.NO_INPUT, Reason.NO_SPEECH),
    "locked": (Result.LOCKED, Reason.TOO_MANY_FAILURES),
}


@dataclass(frozen=True)
class Verdict:
    """True only for an accept, so `if installation.verify(...)` is safe."""

    account: str
    decision: str  # accept, unsure, reject, wrong-digits, no-speech or locked
    score: float | None = None  # given only if the digits were right
    heard: str = ""
    call_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __bool__(self) -> bool:
        return self.decision == Decision.ACCEPT


def enrol_recordings(verifier: Verifier, store: Store, account: str, takes: Sequence[Take], consent: str) -> None:
    checked = [_checked(take, LONGEST_RECORDING) for take in takes]
    if sum(len(take.samples) for take in checked) > LONGEST_RECORDING * SAMPLE_RATE:
        raise InputError(f"an enrolment may hold at most {LONGEST_RECORDING:.0f} s of audio in all")
    method = "stated by an operator" if consent else "not recorded"
    store.voices.enrol(account, checked, verifier, Consent(consent, method, datetime.now(UTC)))


def verify_recording(verifier: Verifier, store: Store, account: str, take: Take, point: OperatingPoint) -> Verdict:
    """Counts towards the lock, as a call does. Nothing is learnt from it, since its digits were not drawn here."""
    take = _checked(take, LONGEST_ATTEMPT)
    if not point.min_digits <= len(take.digits) <= point.max_digits:
        raise InputError(f"the policy needs {point.min_digits} to {point.max_digits} digits, not {len(take.digits)}")
    store.accounts.get(account)
    standing, voice = BeginAttempt(account).run(verifier, store)
    if standing is Standing.LOCKED:
        verdict, evidence = Verdict(account, "locked"), None
    elif voice is None:
        raise InputError(f"account {account!r} is not enrolled")
    else:
        verdict, evidence = _judge(verifier, store, voice, verifier.hear(take.samples, take.digits), point)
    digits = 0 if verdict.score is None else len(take.digits)
    outcome = Outcome(*_OUTCOMES[verdict.decision], verdict.call_id, account, digits, verdict.score)
    details = {"digits": digits, "score": verdict.score, "source": "recording"}
    RecordCall(Purpose.VERIFY, outcome, details, evidence, ()).run(verifier, store)
    return verdict


def _judge(
    verifier: Verifier, store: Store, voice: Voice, answer: Answer, point: OperatingPoint
) -> tuple[Verdict, Evidence | None]:
    if refused := refusal(answer):
        return Verdict(voice.account, refused, heard=answer.heard), None
    scored = Score(voice, (answer,), point).run(verifier, store)
    decision = scored.decision
    if decision is Decision.ACCEPT and not Succeed(voice).run(verifier, store):
        decision = Decision.REJECT
    score = scored.score if math.isfinite(scored.score) else None
    return Verdict(voice.account, decision.value, score, answer.heard), scored.evidence


def _checked(take: Take, longest: Seconds) -> Take:
    samples = np.asarray(take.samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError("samples must be one channel of floats from -1 to 1 at 8 kHz, as read_audio gives")
    if len(samples) > longest * SAMPLE_RATE:
        raise InputError(f"the recording is longer than the limit of {longest:.0f} s")
    if not isinstance(take.digits, str):
        raise InputError('digits must be text, such as "047": a number loses its leading zeros')
    return Take(samples.astype(np.float32, copy=False), parse_digits(take.digits))
