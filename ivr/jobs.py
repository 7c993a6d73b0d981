"""The work that a session asks for because it would block: the verifier's arithmetic, and the store."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol, TypeVar

from ivr.echo import remove_echo
from ivr.events import JobDone, JobFailed
from ivr.playout import Played
from ivr.results import Reason, Result
from ivr.screening import new_voice, submit_enrolment
from ivr.store import Authority, CodeSpent, Consent, Store
from verifier import fingerprints
from verifier.answer import Answer, Take
from verifier.audio import Seconds, from_pcm
from verifier.engine import Verifier

log = logging.getLogger(__name__)
T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    def run(self, verifier: Verifier, store: Store) -> T_co: ...


@dataclass(frozen=True)
class JobRunner:
    verifier: Verifier
    store: Store

    def __post_init__(self) -> None:
        fingerprints.warm_up()

    def run(self, job: Job[Any]) -> JobDone | JobFailed:
        """Blocks, and never raises: a fault ends its own call, unverified, and no other."""
        try:
            return JobDone(job.run(self.store.local_model.apply(self.verifier), self.store))
        except Exception as error:
            log.exception("%s failed", type(job).__name__)
            return JobFailed(error)


@dataclass(frozen=True, repr=False)
class Hear:
    prompt: str
    pcm: bytes
    played: Played
    may_decide: bool = False  # whether a verdict could be waiting on this

    def run(self, verifier: Verifier, store: Store) -> Answer:
        return verifier.hear(remove_echo(from_pcm(self.pcm), self.played), self.prompt)


@dataclass(frozen=True, repr=False)
class Admit:
    caller_id: str

    def run(self, verifier: Verifier, store: Store) -> Seconds:
        """How long the call must wait."""
        return store.guesses.wait(self.caller_id)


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
    method: str = "keypad"

    def run(self, verifier: Verifier, store: Store) -> tuple[Result, Reason]:
        consent = Consent(self.wording, self.method, datetime.now(UTC) - timedelta(seconds=self.consented_ago))
        voice, answers = new_voice(verifier, [Take(from_pcm(pcm), digits) for digits, pcm in self.takes], consent)
        try:
            held = submit_enrolment(verifier, store, self.account, voice, answers, Authority(self.code))
        except CodeSpent:
            return Result.REJECTED, Reason.BAD_CODE
        return (Result.OPERATOR, Reason.NEEDS_REVIEW) if held else (Result.ENROLLED, Reason.VOICEPRINT_SAVED)
