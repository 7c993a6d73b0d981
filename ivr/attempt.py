"""The jobs of one attempt at verification, whether by telephone or from a recording."""

import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from ivr.results import Reason
from ivr.store import NotFound, Policy, Standing, Store, Voice
from ivr.store.attempts import AttemptEnd, Ending, VoiceGone
from ivr.watching import watched_call
from verifier.answer import Answer, Take
from verifier.decision import Decision, OperatingPoint
from verifier.derived import Evidence
from verifier.engine import Verifier
from verifier.fingerprints import REUSED, Fingerprints, fingerprints, reuse_score, word_spectrograms

log = logging.getLogger(__name__)
Look = tuple[int, float]  # digits so far, and their score


@dataclass(frozen=True, repr=False)
class Attempt:
    standing: Standing
    policy: Policy
    voice: Voice | None  # unless the account is open, a decoy: another account's, so that the call goes as any other


@dataclass(frozen=True, repr=False)
class BeginAttempt:
    account: str
    policy: str = ""
    configured: OperatingPoint = field(default_factory=OperatingPoint)

    def run(self, verifier: Verifier, store: Store) -> Attempt | None:
        """None, with no failure counted, if there is no such policy."""
        try:
            policy = store.policies.for_attempt(self.account, self.policy, self.configured)
        except NotFound as error:
            log.error("a call cannot be served: %s", error)
            return None
        standing, _ = store.attempts.begin(self.account, str(uuid.uuid4()))
        scored_as = self.account if standing is Standing.OPEN else store.voices.decoy(self.account)
        # An unknown account borrows its decoy's policy too, or the number of digits could give it away.
        if scored_as and standing is Standing.NOT_ENROLLED:
            policy = store.policies.for_attempt(scored_as, self.policy, self.configured)
        return Attempt(standing, policy, store.voices.load(scored_as, verifier) if scored_as else None)


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    score: float
    digit_scores: tuple[float, ...]
    confident: bool
    evidence: Evidence = field(repr=False)
    looks: tuple[Look, ...] = ()  # this one last


@dataclass(frozen=True, repr=False)
class Score:
    voice: Voice
    answers: tuple[Answer, ...]
    point: OperatingPoint
    earlier_digit_scores: tuple[float, ...] = ()  # for all the answers but the last, if they are known
    earlier_looks: tuple[Look, ...] = ()

    def run(self, verifier: Verifier, store: Store) -> Verdict:
        digits = sum(len(answer.words) for answer in self.answers)
        evidence = verifier.measure(self.answers)
        score = verifier.score(self.voice.voiceprint, evidence)
        unscored = self.answers[-1:] if self.earlier_digit_scores else self.answers
        return Verdict(
            verifier.decide(score, digits, self.point),
            score,
            (*self.earlier_digit_scores, *verifier.digit_scores(self.voice.voiceprint, unscored)),
            verifier.is_confident(score, digits, self.point),
            evidence,
            (*self.earlier_looks, (digits, score)),
        )


@dataclass(frozen=True, repr=False)
class Screening:
    evidence: Evidence
    fingerprints: Fingerprints = b""
    reuse: float = 0
    watched_call: str | None = None

    @property
    def flag(self) -> Reason | None:
        return Reason.WATCHLISTED if self.watched_call else Reason.REPLAYED if self.reuse >= REUSED else None


@dataclass(frozen=True, repr=False)
class Screen:
    """Looks for audio that the account has heard before, and for a voice on the watchlist."""

    account: str
    answers: tuple[Answer, ...]
    verdict: Verdict | None = None  # on those answers, if they have been scored

    def run(self, verifier: Verifier, store: Store) -> Screening:
        evidence = self.verdict.evidence if self.verdict else verifier.measure(self.answers)
        accepted = self.verdict is not None and self.verdict.decision is Decision.ACCEPT
        words = word_spectrograms(self.answers)
        return Screening(
            evidence,
            fingerprints(words),
            reuse_score(words, store.calls.fingerprints(self.account)),
            watched_call(verifier, store, evidence, accepted),
        )


@dataclass(frozen=True, repr=False)
class Succeed:
    voice: Voice
    in_shadow: bool = False

    def run(self, verifier: Verifier, store: Store) -> bool:
        with suppress(VoiceGone), store.database.writing() as connection:
            end = AttemptEnd(Ending.PASSED, self.voice.enrolment_id, self.in_shadow)
            store.attempts.end(connection, store.database.find(connection, self.voice.account, lock=True), "", end)
            return True
        return False


@dataclass(frozen=True, repr=False)
class Adapt:
    voice: Voice
    takes: tuple[Take, ...]
    evidence: Evidence  # of those takes

    def run(self, verifier: Verifier, store: Store) -> None:
        store.voices.adapt(self.voice, self.takes, self.evidence, verifier)
