"""The work that a session asks for because it would block: the verifier's arithmetic, and the store."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol, TypeVar

import numpy as np

from ivr.echo import LONGEST_DELAY, remove_echo
from ivr.events import JobDone, JobFailed
from ivr.results import Outcome, Purpose
from ivr.store import CallRecord, CodeSpent, Consent, Standing, Store, Voice
from verifier.answer import Answer, Take
from verifier.audio import SAMPLE_RATE, Seconds, from_pcm
from verifier.decision import Decision, OperatingPoint
from verifier.derived import Evidence
from verifier.engine import Verifier

log = logging.getLogger(__name__)
T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    def run(self, verifier: Verifier, store: Store) -> T_co: ...


@dataclass(frozen=True)
class JobRunner:
    verifier: Verifier
    store: Store

    def run(self, job: Job[Any]) -> JobDone | JobFailed:
        """Blocks, and never raises: a fault ends its own call, unverified, and no other."""
        try:
            return JobDone(job.run(self.verifier, self.store))
        except Exception as error:
            log.exception("%s failed", type(job).__name__)
            return JobFailed(error)


@dataclass(frozen=True, repr=False)
class Hear:
    prompt: str
    pcm: bytes
    speech: slice
    played: tuple[tuple[Seconds, bytes], ...]  # recent prompts, timed from the first sample of `pcm`

    def run(self, verifier: Verifier, store: Store) -> Answer:
        heard = from_pcm(self.pcm)
        played = np.zeros(round(LONGEST_DELAY * SAMPLE_RATE) + len(heard), np.float32)
        for time, pcm in self.played:
            start = round((LONGEST_DELAY + time) * SAMPLE_RATE)
            prompt = from_pcm(pcm[2 * max(0, -start) :])[: max(0, len(played) - max(0, start))]
            played[max(0, start) : max(0, start) + len(prompt)] = prompt
        return verifier.hear(remove_echo(heard, played)[self.speech].copy(), self.prompt)


@dataclass(frozen=True, repr=False)
class IsLocked:
    account: str

    def run(self, verifier: Verifier, store: Store) -> bool:
        """Only spares a locked caller the instructions. BeginAttempt enforces the lock."""
        return store.attempts.standing(self.account) is Standing.LOCKED


@dataclass(frozen=True, repr=False)
class BeginAttempt:
    account: str

    def run(self, verifier: Verifier, store: Store) -> tuple[Standing, Voice | None]:
        standing = store.attempts.begin(self.account)
        return standing, store.voices.load(self.account, verifier) if standing is Standing.OPEN else None


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    score: float
    digit_scores: tuple[float, ...]
    confident: bool
    evidence: Evidence = field(repr=False)


@dataclass(frozen=True, repr=False)
class Score:
    voice: Voice
    answers: tuple[Answer, ...]
    point: OperatingPoint

    def run(self, verifier: Verifier, store: Store) -> Verdict:
        digits = sum(len(answer.words) for answer in self.answers)
        evidence = verifier.measure(self.answers)
        score = verifier.score(self.voice.voiceprint, evidence)
        return Verdict(
            verifier.decide(score, digits, self.point),
            score,
            tuple(verifier.digit_scores(self.voice.voiceprint, self.answers)),
            verifier.is_confident(score, digits, self.point),
            evidence,
        )


@dataclass(frozen=True, repr=False)
class Succeed:
    voice: Voice

    def run(self, verifier: Verifier, store: Store) -> bool:
        return store.attempts.succeed(self.voice)


@dataclass(frozen=True, repr=False)
class Adapt:
    voice: Voice
    answers: tuple[Answer, ...]

    def run(self, verifier: Verifier, store: Store) -> None:
        store.voices.adapt(self.voice, [answer.trimmed() for answer in self.answers], verifier)


@dataclass(frozen=True, repr=False)
class CheckCode:
    account: str
    code: str

    def run(self, verifier: Verifier, store: Store) -> bool:
        return store.codes.check(self.account, self.code)


@dataclass(frozen=True, repr=False)
class SaveEnrolment:
    account: str
    code: str | None
    takes: tuple[tuple[str, bytes], ...]  # digits, and their speech as PCM
    wording: str
    consented_ago: Seconds

    def run(self, verifier: Verifier, store: Store) -> bool:
        """False if the code was spent or replaced during the call."""
        consent = Consent(self.wording, "keypad", datetime.now(UTC) - timedelta(seconds=self.consented_ago))
        takes = [Take(from_pcm(pcm), digits) for digits, pcm in self.takes]
        try:
            store.voices.enrol(self.account, takes, verifier, consent, self.code)
        except CodeSpent:
            return False
        return True


@dataclass(frozen=True, repr=False)
class RecordCall:
    purpose: Purpose
    outcome: Outcome
    details: Mapping[str, Any]
    evidence: Evidence | None
    unmeasured: tuple[Answer, ...]  # those of an attempt that ended before it could be scored

    def run(self, verifier: Verifier, store: Store) -> None:
        outcome = self.outcome
        evidence = verifier.measure(self.unmeasured) if self.unmeasured else self.evidence
        store.calls.record(
            CallRecord(
                outcome.call_id,
                outcome.account or None,
                self.purpose,
                outcome.result,
                outcome.reason,
                self.details,
                evidence,
            )
        )
