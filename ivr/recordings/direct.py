"""Enrolment and verification from recordings, that a command or a program gives."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from ivr.jobs.enrolment import new_voice, submit_enrolment
from ivr.jobs.record import SpokenTurn
from ivr.jobs.verification import Examiner, record
from ivr.policy import Policy
from ivr.results import CallRequest, Ending, Reason, Result, check_account_name
from ivr.session.jobs import Attempt, Conclude
from ivr.settings import CallSettings
from ivr.store import Authority, Conflict, Consent, Standing, Store, StoreError, Voice
from verifier.asr.free_speech import FreeSpeech
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Seconds
from verifier.decision import Decision
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.evaluation.trials import refusal
from verifier.types import Take, parse_digits

LONGEST_ATTEMPT: Seconds = 60
_WHY_HELD = {
    Reason.WATCHLISTED: "the voice is on the watchlist",
    Reason.MIXED_VOICES: "the recordings seem to be of more than one person",
    Reason.VOICE_DIFFERS: "the voice is not the one that it would replace",
}
_REFUSALS: dict[str | None, Ending] = {
    "wrong-digits": (Result.REJECTED, Reason.WRONG_DIGITS),
    "no-speech": (Result.NO_INPUT, Reason.NO_SPEECH),
}


@dataclass(frozen=True)
class Verdict:
    """How a recording fared. True only for an accept, so `if installation.verify(...)` is safe.

    Decisions: accept, unsure, reject, wrong-digits, no-speech, replayed, watchlisted, locked, not-enrolled or shadow.
    """

    account: str
    decision: str
    score: float | None = None  # given only if the digits were right, or the speech was free
    heard: str = ""
    call_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __bool__(self) -> bool:
        return self.decision == Decision.ACCEPT


def enrol_recordings(
    verifier: Verifier, store: Store, account: str, takes: Sequence[Take], consent: str | Consent
) -> None:
    authority = Authority(account_id=store.accounts.id_of(account))
    checked = within_limit(_checked(take, LONGEST_RECORDING) for take in takes)
    method = "stated by an operator" if consent else "not recorded"
    agreed = consent if isinstance(consent, Consent) else Consent(consent, method, datetime.now(UTC))
    voice, answers = new_voice(verifier, checked, agreed, verifier.enrol(checked))
    if cause := submit_enrolment(verifier, store, account, voice, answers, authority):
        raise InputError(f"{_WHY_HELD[cause]}, so this enrolment waits for approval; see `dopline held list`")


def within_limit(takes: Iterable[Take]) -> list[Take]:
    """An enrolment's takes. No more of them are read once they are too long in all."""
    kept = []
    room = LONGEST_RECORDING * SAMPLE_RATE
    for take in takes:
        if (room := room - len(take.samples)) < 0:
            raise InputError(f"an enrolment may hold at most {LONGEST_RECORDING:.0f} s of audio in all")
        kept.append(take)
    return kept


def verify_recording(
    verifier: Verifier, store: Store, account: str, take: Take, settings: CallSettings, policy: str = ""
) -> Verdict:
    """Counts towards the lock, as a call does. Nothing is learnt from it, since its digits were not drawn here."""
    take = _checked(take, LONGEST_ATTEMPT)
    examiner = Examiner(verifier, store, replace(settings, adapt=False), "recording")
    request = CallRequest(str(uuid.uuid4()), account=check_account_name(account), policy=policy)
    if isinstance(take, FreeSpeech):
        verifier.require_free_speech()
    else:
        check_digit_count(len(take.digits), examiner.policy(account, policy))
    require_enrolled(store, account)
    return judge(examiner, request, *examiner.begin(request), take)


def check_digit_count(count: int, policy: Policy) -> None:
    if not policy.point.min_digits <= count <= policy.point.max_digits:
        raise InputError(f"the policy needs {policy.point.min_digits} to {policy.point.max_digits} digits, not {count}")


def require_enrolled(store: Store, account: str) -> None:
    """Whoever sends recordings is trusted to know which accounts exist."""
    if store.accounts.get(account).standing is Standing.NOT_ENROLLED:
        raise Conflict(f"account {account!r} is not enrolled")


def judge(examiner: Examiner, request: CallRequest, attempt: Attempt, voice: Voice | None, take: Take) -> Verdict:
    """Ends an attempt that has begun, and records it."""
    is_free = isinstance(take, FreeSpeech)
    is_open = attempt.standing is Standing.OPEN
    job = Conclude(request.call_id, request, None, attempt=attempt)
    scoring = None
    try:
        answer = examiner.verifier.hear(take.samples, take.digits)
        asking = _REFUSALS.get(refusal(answer, is_free)) if is_open and voice else None
        if is_open and voice and not asking:
            scoring = examiner.score(request.account, voice, attempt.policy.point, [answer], None)
        concluding = replace(job, ending=asking, digits=len(answer.words) if scoring else 0)
        outcome = examiner.conclude(concluding, [SpokenTurn(take.digits, answer)], scoring)
    except Exception:
        with suppress(StoreError):  # then the attempt is withdrawn when it is found to be too old
            record(examiner.store, replace(job, ending=(Result.ERROR, Reason.FAULT)), {"source": examiner.source})
        raise
    if scoring:
        examiner.learn(attempt, outcome, scoring)
    if outcome.result in (Result.SHADOW, Result.LOCKED):
        decision = str(outcome.result)
    elif scoring and outcome.reason in (Reason.VOICE_MATCHED, Reason.VOICE_DIFFERS):
        decision = str(scoring.look.decision)
    else:
        decision = str(outcome.reason)
    heard = answer.heard if is_open and not is_free else ""
    return Verdict(request.account, decision, outcome.score, heard, request.call_id)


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
