"""Carries out sessions' jobs, and keeps each call's audio between them."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from ivr.audio.echo import remove_echo
from ivr.audio.prompts import PromptSet
from ivr.jobs.enrolment import enrol_answers
from ivr.jobs.record import SpokenTurn, matched_answers
from ivr.jobs.verification import Examiner, Scoring, record
from ivr.results import CallRequest, Ending, Outcome
from ivr.session import jobs
from ivr.session.dialogue import LONGEST_CALL
from ivr.session.events import JobDone, JobFailed
from ivr.settings import CallSettings
from ivr.store import Authority, Consent, NotFound, Store, StoreError, Voice
from ivr.store.database import commit_by
from verifier.audio import Seconds, from_pcm
from verifier.engine import Verifier
from verifier.fraud import replay

_TIME_TO_ANSWER: Seconds = 5  # for a commit to end, and its result to reach the session

log = logging.getLogger(__name__)


class _AudioLost(Exception):
    """The call's earlier jobs ran in another process."""


@dataclass(repr=False)
class _Call:
    """What a call's jobs leave for the later ones. All of it can be worked out again from its `Hear` jobs."""

    began_at: Seconds = field(default_factory=time.monotonic)
    voice: Voice | None = None
    pcm: bytes = b""  # the last that was heard
    heard: dict[int, SpokenTurn] = field(default_factory=dict)  # these two by the job's number
    scorings: dict[int, Scoring] = field(default_factory=dict)
    concluded: tuple[jobs.Attempt, Outcome, Scoring] | None = None

    def turns(self, numbers: Iterable[int]) -> list[SpokenTurn]:
        try:
            return [self.heard[number] for number in numbers]
        except KeyError:
            raise _AudioLost from None

    def last_scoring(self, numbers: Iterable[int]) -> Scoring | None:
        return self.scorings.get(max(self.scorings.keys() & numbers, default=-1))


class JobRunner:
    """`worker` names the process whose calls it serves, if that has a successor to recover its attempts."""

    def __init__(
        self, verifier: Verifier, store: Store, settings: CallSettings, prompts: PromptSet, worker: str = ""
    ) -> None:
        self.store = store
        self._verifier = verifier
        self._settings = settings
        self._prompts = prompts
        self._worker = worker
        self._calls: dict[str, _Call] = {}
        replay.warm_up()

    def run(self, job: jobs.Job[Any], asked_at: Seconds = math.inf) -> JobDone | JobFailed:
        """Blocks, and never raises: a fault ends its own call, unverified, and no other.

        `asked_at` is on `time.monotonic`. Nothing is saved once the session may have told its caller of a failure.
        """
        is_awaited = not isinstance(job, jobs.WindUp)
        commit_by.set(asked_at + jobs.LONGEST_JOB - _TIME_TO_ANSWER if is_awaited else math.inf)
        try:
            return JobDone(self._run(job))
        except _AudioLost:
            return JobDone(jobs.Resend())
        except StoreError as error:
            log.error("%s failed: %s", type(job).__name__, error)
            return JobFailed(error)
        except Exception as error:
            log.exception("%s failed", type(job).__name__)
            return JobFailed(error)

    def _run(self, job: jobs.Job[Any]) -> object:
        match job:
            case jobs.Hear():
                return self._hear(job)
            case jobs.Admit():
                return self.store.guesses.wait(job.caller_id)
            case jobs.BeginAttempt():
                return self._begin(job)
            case jobs.Conclude():
                return self._conclude(job, self._call(job))
            case jobs.WindUp():
                self._wind_up(job)
                return None
            case jobs.CheckCode():
                return self.store.codes.check(job.account, job.code)
            case jobs.FindAccount():
                return self.store.accounts.id_of(job.account)
            case jobs.SaveEnrolment():
                return self._save(job)
            case jobs.Recover():
                return self.store.attempts.recover(self._worker)
        raise TypeError(f"{type(job).__name__} is no job")

    def _examiner(self) -> Examiner:
        return Examiner(self.store.local_model.apply(self._verifier), self.store, self._settings)

    def _call(self, job: jobs.Job[Any]) -> _Call:
        if job.call_id not in self._calls:
            # A session that broke never winds up.
            for call_id, call in list(self._calls.items())[:1]:
                if call.began_at < time.monotonic() - 2 * LONGEST_CALL:
                    self._calls.pop(call_id, None)
            self._calls[job.call_id] = _Call()
        return self._calls[job.call_id]

    def _begin(self, job: jobs.BeginAttempt) -> jobs.Attempt | None:
        request = CallRequest(job.call_id, account=job.account, policy=job.policy)
        try:
            attempt, self._call(job).voice = self._examiner().begin(request, job.digits, self._worker)
        except NotFound as error:
            log.error("a call cannot be served: %s", error)
            return None
        return attempt

    def _hear(self, job: jobs.Hear) -> jobs.Recognition:
        examiner = self._examiner()
        call = self._call(job)
        earlier = call.turns(job.kept)
        if job.continues and job.number - 1 not in call.heard:
            raise _AudioLost
        call.pcm = call.pcm + job.pcm if job.continues else job.pcm
        played = [(time, self._prompts.pcm(names)) for time, names in job.played]
        answer = examiner.verifier.hear(remove_echo(from_pcm(call.pcm), played), job.prompt)
        turn = SpokenTurn(job.prompt, answer)
        call.heard = dict(zip((*job.kept, job.number), (*earlier, turn), strict=True))
        call.scorings = {number: each for number, each in call.scorings.items() if number in job.kept}
        look = None
        if job.attempt and turn.matched and (voice := call.voice or examiner.voice(job.attempt)):
            answers = matched_answers([*earlier, turn])
            point = job.attempt.policy.point
            call.scorings[job.number] = examiner.score(job.account, voice, point, answers, call.last_scoring(job.kept))
            look = call.scorings[job.number].look
        return jobs.Recognition(job.number, answer.check, answer.heard, answer.quality, turn.matched, look)

    def _save(self, job: jobs.SaveEnrolment) -> Ending:
        turns = self._call(job).turns(job.numbers)
        consent = Consent(job.wording, "keypad", datetime.now(UTC) - timedelta(seconds=job.consented_ago))
        authority = Authority(job.code, job.account_id, job.request.placed_by)
        verifier = self._examiner().verifier
        return enrol_answers(verifier, self.store, job.request.account, turns, consent, authority, on_a_call=True)

    def _conclude(self, job: jobs.Conclude, call: _Call) -> Outcome:
        numbers = [turn.number for turn in job.turns if turn.number is not None]
        answers = dict(zip(numbers, (turn.answer for turn in call.turns(numbers)), strict=True))
        turns = [SpokenTurn(t.prompt, None if t.number is None else answers[t.number], t.ended_at) for t in job.turns]
        scoring = call.last_scoring(numbers)
        outcome = self._examiner().conclude(job, turns, scoring)
        call.concluded = (job.attempt, outcome, scoring) if job.attempt and scoring else None
        return outcome

    def _wind_up(self, job: jobs.WindUp) -> None:
        call = self._calls.pop(job.call_id, _Call())
        if job.unrecorded:
            with suppress(Exception):  # the fault may lie in the call's speech, or in the verifier
                self._conclude(job.unrecorded, call)
                return
            record(self.store, job.unrecorded, {"source": "call"})
        elif call.concluded:
            self._examiner().learn(*call.concluded)
