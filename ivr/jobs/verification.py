"""An attempt at verification, whether by telephone, over HTTP or from a recording: begin, score, screen, conclude."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ivr.jobs.record import SpokenTurn, audio_of, describe_scored_turns, describe_turns, matched_answers
from ivr.jobs.watchlist import watched_call
from ivr.policy import Policy
from ivr.results import CallRequest, Ending, Outcome, Reason, Result, Standing
from ivr.session.jobs import Attempt, Conclude, Look
from ivr.settings import CallSettings
from ivr.store import CallRecord, Store, Traces, Voice
from ivr.store.attempts import AttemptEnd, Count, VoiceGone
from verifier.decision import Decision, OperatingPoint
from verifier.engine import Verifier
from verifier.fraud.replay import REUSED, Fingerprints, fingerprints, reuse_score, word_spectrograms
from verifier.types import Answer, Evidence

_NO_DETAILS: dict[str, Any] = {
    **dict.fromkeys(("model", "score", "threshold", "reuse", "watched_call")),
    "looks": [],
    "turns": [],
}


@dataclass(frozen=True, repr=False)
class Screening:
    """What the search for a replay, and for a voice on the watchlist, found."""

    evidence: Evidence
    fingerprints: Fingerprints = b""
    reuse: float = 0
    watched_call: str | None = None

    @property
    def flag(self) -> Reason | None:
        return Reason.WATCHLISTED if self.watched_call else Reason.REPLAYED if self.reuse >= REUSED else None


@dataclass(frozen=True, repr=False)
class Scoring:
    """Some answers, compared with a voice."""

    voice: Voice
    answers: Sequence[Answer]
    evidence: Evidence
    look: Look
    history: tuple[tuple[int, float], ...]  # the digits and score at each look, this one last
    screening: Screening | None = None  # unless the look is unsure


def decide(
    attempt: Attempt, asking: Ending | None, scoring: Scoring | None, flag: Reason | None, refuse_replays: bool
) -> Ending:
    """The rule for every verification. `asking` is how the asking ended, unless there was enough to score."""
    if asking and asking[0] is not Result.REJECTED:
        return asking  # it says nothing of the account
    if attempt.standing is Standing.LOCKED:
        result, reason = Result.LOCKED, Reason.TOO_MANY_FAILURES
    elif attempt.standing is Standing.NOT_ENROLLED or not (asking or scoring):
        result, reason = Result.REJECTED, Reason.NOT_ENROLLED
    elif flag is Reason.WATCHLISTED or (flag and refuse_replays):
        result, reason = Result.REJECTED, flag
    elif asking:
        result, reason = asking
    elif scoring and scoring.look.decision is Decision.ACCEPT:
        result, reason = Result.VERIFIED, Reason.VOICE_MATCHED
    else:
        result, reason = Result.REJECTED, Reason.VOICE_DIFFERS
    return Result.SHADOW if attempt.policy.shadow else result, reason


@dataclass(frozen=True)
class Examiner:
    """The steps of an attempt, on one store."""

    verifier: Verifier
    store: Store
    settings: CallSettings
    source: str = "call"  # or "recording" or "api"

    def policy(self, account: str, asked: str) -> Policy:
        return self.store.policies.for_attempt(account, asked, self.settings.operating_point)

    def begin(self, request: CallRequest, digits: str = "", worker: str = "") -> tuple[Attempt, Voice | None]:
        """With the voice to score it against. NotFound, with no failure counted, if there is no such policy."""
        store = self.store
        account = request.account
        policy = self.policy(account, request.policy)
        standing, digits = store.attempts.begin(account, request.call_id, digits, worker)
        scored_as = account if standing is Standing.OPEN else store.voices.decoy(account)
        # An unknown account borrows its decoy's policy too, or the number of digits could give it away.
        if scored_as and standing is Standing.NOT_ENROLLED:
            policy = self.policy(scored_as, request.policy)
        voice = store.voices.load(scored_as, self.verifier) if scored_as else None
        return Attempt(standing, policy, digits, scored_as, voice.enrolment_id if voice else None), voice

    def voice(self, attempt: Attempt) -> Voice | None:
        """The one that the attempt began with, unless it has been erased or replaced."""
        voice = self.store.voices.load(attempt.scored_as, self.verifier) if attempt.scored_as else None
        return voice if voice and voice.enrolment_id == attempt.enrolment_id else None

    def score(
        self, account: str, voice: Voice, point: OperatingPoint, answers: Sequence[Answer], earlier: Scoring | None
    ) -> Scoring:
        """`earlier` is that of the first few of the answers."""
        verifier = self.verifier
        digits = sum(len(answer.words) for answer in answers)
        evidence = verifier.measure(answers)
        score = verifier.score(voice.voiceprint, evidence)
        decision = verifier.decide(score, digits, point)
        known, history = (earlier.look.digit_scores, earlier.history) if earlier else ((), ())
        new = verifier.digit_scores(voice.voiceprint, answers[len(earlier.answers) if earlier else 0 :])
        screening = None if decision is Decision.UNSURE else self.screen(account, answers, evidence, decision)
        look = Look(decision, score, (*known, *new))
        return Scoring(voice, answers, evidence, look, (*history, (digits, score)), screening)

    def screen(self, account: str, answers: Sequence[Answer], evidence: Evidence, decision: Decision) -> Screening:
        words = word_spectrograms(answers)
        reuse = reuse_score(words, self.store.calls.fingerprints(account))
        watched = watched_call(self.verifier, self.store, evidence, decision is Decision.ACCEPT)
        return Screening(evidence, fingerprints(words), reuse, watched)

    def conclude(self, job: Conclude, turns: Sequence[SpokenTurn] = (), scoring: Scoring | None = None) -> Outcome:
        """Decides any call's outcome, and records it. `scoring` is the last look's, if there was one."""
        request = job.request
        attempt = job.attempt
        if attempt is None:
            return record(self.store, job, self._details(None, describe_turns(turns)))
        screening = scoring.screening if scoring else None
        if screening is None and (answers := scoring.answers if scoring else matched_answers(turns)):
            screening = self.screen(request.account, answers, self.verifier.measure(answers), Decision.UNSURE)
        flag = screening.flag if screening else None
        job = replace(job, ending=decide(attempt, job.ending, scoring, flag, self.settings.refuse_replays))
        is_open = attempt.standing is Standing.OPEN
        if scoring and is_open and math.isfinite(scoring.look.score):
            described = describe_scored_turns(turns, self.verifier, scoring.voice.voiceprint, scoring.look.digit_scores)
            looks = [(digits, round(score, 4)) for digits, score in scoring.history]
            details = self._details(attempt.policy, described) | {"score": scoring.look.score, "looks": looks}
        else:
            details = self._details(attempt.policy, describe_turns(turns))
        if screening:
            details |= {"reuse": round(screening.reuse, 1), "watched_call": screening.watched_call}
        # Calls to a locked account are not limited in number, so theirs could push out the fingerprints that matter.
        traces = Traces(screening.fingerprints if screening and is_open else b"", audio_of(turns))
        try:
            return record(self.store, job, details, screening, traces)
        except VoiceGone:
            gone = decide(attempt, None, None, None, self.settings.refuse_replays)
            return record(self.store, replace(job, ending=gone), details, screening, traces)

    def learn(self, attempt: Attempt, outcome: Outcome, scoring: Scoring) -> None:
        """Adapts the voiceprint, if the accept was confident."""
        is_confident = self.verifier.is_confident(scoring.look.score, outcome.digits, attempt.policy.point)
        if outcome.result is Result.VERIFIED and is_confident and self.settings.adapt:
            takes = [answer.trimmed() for answer in scoring.answers]
            self.store.voices.adapt(scoring.voice, takes, scoring.evidence, self.verifier)

    def _details(self, policy: Policy | None, turns: list[dict[str, Any]]) -> dict[str, Any]:
        threshold = round(self.verifier.model.calibration.threshold(policy.point), 4) if policy else None
        return {"source": self.source, "model": self.verifier.model_id, "threshold": threshold, "turns": turns}


def record(
    store: Store,
    job: Conclude,
    details: Mapping[str, Any],
    screening: Screening | None = None,
    traces: Traces = Traces(),  # noqa: B008 (it is frozen)
) -> Outcome:
    """Writes down a call whose ending is known, with what it does to the lock and to the counts of failed guesses."""
    assert job.ending
    request = job.request
    attempt = job.attempt
    (result, reason) = job.ending
    count = _count(job)
    end = AttemptEnd(count, attempt.enrolment_id, attempt.policy.shadow) if attempt else AttemptEnd(count)
    guesses = job.wrong_codes + (attempt is not None and count is Count.FAILED)
    known = {"digits": job.digits, "policy": attempt.policy.name if attempt else None}
    details = {**_NO_DETAILS, **known, **details}
    evidence, flag = (screening.evidence, screening.flag) if screening else (None, None)
    call = CallRecord(
        request.call_id, request.account or None, request.purpose, result, reason, details, evidence, flag
    )
    store.calls.record(
        call, replace(traces, failed_guesses=guesses, caller_id=request.caller_id, attempt=end), job.is_late
    )
    return Outcome(result, reason, request.call_id, request.account, job.digits, details["score"])


def _count(job: Conclude) -> Count:
    """Asking for a person is no failure, unless the voice has been scored: that would be a free try."""
    assert job.ending
    result, reason = job.ending
    if reason is Reason.VOICE_MATCHED:
        return Count.PASSED
    was_scored = job.attempt is not None and job.digits >= job.attempt.policy.point.min_digits
    is_blameless = result is Result.ERROR or (result is Result.OPERATOR and not was_scored)
    return Count.WITHDRAWN if is_blameless else Count.FAILED
