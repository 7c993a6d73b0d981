"""Enrolment and verification from recordings, by the jobs that a call runs."""

import math
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from ivr.attempt import Adapt, Score, Screen, Succeed
from ivr.call_record import RecordCall, Turn
from ivr.results import CallRequest, Outcome, Reason, Result
from ivr.screening import new_voice, submit_enrolment
from ivr.settings import CallSettings
from ivr.store import Conflict, Consent, Policy, Standing, Store, Voice, check_account_name
from ivr.verification import objection, under
from verifier.answer import Take, parse_digits
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Seconds
from verifier.decision import Decision
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.free_speech import FreeSpeech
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
    decision: str  # accept, unsure, reject, wrong-digits, no-speech, replayed, watchlisted, locked or shadow
    score: float | None = None  # given only if the digits were right, or the speech was free
    heard: str = ""
    call_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __bool__(self) -> bool:
        return self.decision == Decision.ACCEPT


def enrol_recordings(
    verifier: Verifier, store: Store, account: str, takes: Sequence[Take], consent: str | Consent
) -> None:
    checked = within_limit(_checked(take, LONGEST_RECORDING) for take in takes)
    method = "stated by an operator" if consent else "not recorded"
    agreed = consent if isinstance(consent, Consent) else Consent(consent, method, datetime.now(UTC))
    voice, answers = new_voice(verifier, checked, agreed, verifier.enrol(checked))
    if cause := submit_enrolment(verifier, store, account, voice, answers):
        why = "is on the watchlist" if cause is Reason.WATCHLISTED else "is not the one that it would replace"
        raise InputError(f"the voice {why}, so this enrolment waits for approval; see `dopline held list`")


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
    chosen = store.policies.for_attempt(check_account_name(account), policy, settings.operating_point)
    if isinstance(take, FreeSpeech):
        verifier.require_free_speech()
    else:
        check_digit_count(len(take.digits), chosen)
    voice = store.voices.load(account, verifier) if begin_attempt(store, account) is Standing.OPEN else None
    request = CallRequest(str(uuid.uuid4()), account=account)
    return judge(verifier, store, request, chosen, voice, take, replace(settings, adapt=False), "recording")


def check_digit_count(count: int, policy: Policy) -> None:
    if not policy.point.min_digits <= count <= policy.point.max_digits:
        raise InputError(f"the policy needs {policy.point.min_digits} to {policy.point.max_digits} digits, not {count}")


def begin_attempt(store: Store, account: str) -> Standing:
    """Open or locked. Whoever sends recordings is trusted to know which accounts exist, so there is no decoy."""
    store.accounts.get(account)
    if (standing := store.attempts.begin(account, str(uuid.uuid4()))[0]) is Standing.NOT_ENROLLED:
        raise Conflict(f"account {account!r} is not enrolled")
    return standing


def judge(
    verifier: Verifier,
    store: Store,
    request: CallRequest,
    policy: Policy,
    voice: Voice | None,
    take: Take,
    settings: CallSettings,
    source: str,
) -> Verdict:
    """Ends an attempt that has begun, and records it. `voice` is None if the account was locked."""
    account, is_free = request.account, isinstance(take, FreeSpeech)
    answer, scored, screening = verifier.hear(take.samples, take.digits), None, None
    decision = "locked" if voice is None else refusal(answer, is_free)
    if voice and not decision:
        scored = Score(voice, (answer,), policy.point).run(verifier, store)
        screening = Screen(account, (answer,), scored).run(verifier, store)
        decision = (objection(screening, settings) or scored.decision).value
        if decision == Decision.ACCEPT and not Succeed(voice, policy.shadow).run(verifier, store):
            decision = Decision.REJECT.value
    (result, reason), digits = _OUTCOMES[str(decision)], len(answer.words) if scored else 0
    score = scored.score if scored and math.isfinite(scored.score) else None
    outcome = Outcome(under(policy, result), reason, request.call_id, account, digits, score)
    turns, guesses = (Turn(take.digits, answer),), int(result is not Result.VERIFIED)
    RecordCall(request, outcome, turns, policy, voice, scored, screening, guesses, source).run(verifier, store)
    if outcome.result is Result.VERIFIED and voice and scored and scored.confident and settings.adapt:
        Adapt(voice, (answer.trimmed(),), scored.evidence).run(verifier, store)
    shown = "shadow" if outcome.result is Result.SHADOW else str(decision)
    return Verdict(account, shown, score, "" if is_free or voice is None else answer.heard, request.call_id)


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
