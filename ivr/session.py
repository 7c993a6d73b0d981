"""The session manager: one call, as events in and actions out. It does no I/O and reads no clock."""

import logging
import math
import secrets
from contextlib import suppress
from dataclasses import replace
from random import Random

from ivr.actions import Action, Decided, Finish, Question
from ivr.attempt import Adapt
from ivr.call_record import RecordCall
from ivr.conversation import EVEN_PAUSE, CallEnded, Step
from ivr.dialogue import KEY_TRIES, Dialogue
from ivr.enrolment import Enrolment
from ivr.events import Event
from ivr.jobs import Admit
from ivr.results import CallRequest, Outcome, Purpose, Reason, Result
from ivr.settings import CallSettings
from ivr.verification import Verification
from prompts.catalogue import PromptSet
from verifier.audio import Seconds

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self, request: CallRequest, settings: CallSettings, prompts: PromptSet, rng: Random | None = None
    ) -> None:
        """`rng` draws the digits. Only a simulation may pass one: a seeded generator can be predicted."""
        rng = rng or secrets.SystemRandom()
        self._request = request
        self._account = request.account
        self._dialogue = Dialogue(settings, prompts)
        self._verification = Verification(self._dialogue, rng)
        self._enrolment = Enrolment(self._dialogue, rng)
        self._script: Step[None] | None = None
        # Audio and keys may be held back until then, and given in one piece: that costs far less than frame by frame.
        self.due: Seconds = 0

    def start(self, now: Seconds) -> list[Action]:
        self._dialogue.start(now)
        self._script = self._conduct()
        return self._advance()

    def handle(self, event: Event, now: Seconds) -> list[Action]:
        """`now` is on any clock that never runs backwards. Events after Finish are ignored."""
        if self._script is None:
            return []
        self._dialogue.receive(event, now)
        return self._advance()

    def _advance(self) -> list[Action]:
        if self._script is not None:
            self.due = min(next(self._script, math.inf), self._dialogue.due())
        actions, self._dialogue.actions = self._dialogue.actions, []
        if actions and isinstance(actions[-1], Finish):
            self._script = None
        return actions

    def _conduct(self) -> Step[None]:
        dialogue, verification = self._dialogue, self._verification
        try:
            outcome = self._outcome(*(yield from self._serve_purpose()))
        except CallEnded as end:
            outcome = self._outcome(end.result, end.reason)
        except Exception:
            log.exception("call %s failed", self._request.call_id)
            outcome = self._outcome(Result.ERROR, Reason.FAULT)
        with suppress(CallEnded):  # an attempt that was cut short leaves its traces too
            yield from verification.screen(self._account)
        try:
            yield from dialogue.run(self._record(outcome))
        except CallEnded as end:
            # Nobody is verified off the record.
            if outcome.result is Result.VERIFIED:
                outcome = replace(outcome, result=end.result, reason=end.reason)
        dialogue.actions.append(Decided(outcome))
        if dialogue.turns and outcome.result is not Result.VERIFIED:
            yield from dialogue.pause_until(dialogue.started_at + dialogue.turns[-1].ended_at + EVEN_PAUSE)
        dialogue.play([self._closing_words(outcome.result)])
        voice, verdict = verification.voice, verification.verdict
        if outcome.result is Result.VERIFIED and voice and verdict and verdict.confident and dialogue.settings.adapt:
            takes = tuple(answer.trimmed() for answer in verification.answers)
            with suppress(CallEnded):
                yield from dialogue.run(Adapt(voice, takes, verdict.evidence))
        yield from dialogue.play_out()
        dialogue.actions.append(Finish(outcome))

    def _serve_purpose(self) -> Step[tuple[Result, Reason]]:
        dialogue, request = self._dialogue, self._request
        # An agent vouches for the account that they name, never for one that the caller keys in.
        vouched = request.purpose is Purpose.ENROL and request.vouched and bool(request.account)
        if not vouched:
            yield from dialogue.hold((yield from dialogue.run(Admit(request.caller_id))))
        for _ in range(KEY_TRIES):
            if not self._account:
                self._account = yield from dialogue.ask_number(["ask-account"], Question.ACCOUNT)
        if not self._account:
            return Result.NO_INPUT, Reason.NO_ACCOUNT
        if request.purpose is Purpose.VERIFY:
            return (yield from self._verification.conduct(self._account, request.policy))
        return (yield from self._enrolment.conduct(self._account, vouched))

    def _closing_words(self, result: Result) -> str:
        if result is Result.SHADOW:
            return "wait"
        if result not in (Result.REJECTED, Result.LOCKED):
            return result
        return "not-enrolled" if self._request.purpose is Purpose.ENROL else Result.REJECTED

    def _outcome(self, result: Result, reason: Reason) -> Outcome:
        verdict = self._verification.voice and self._verification.verdict
        score = verdict.score if verdict and math.isfinite(verdict.score) else None
        digits = self._verification.digits + self._enrolment.digits
        return Outcome(result, reason, self._request.call_id, self._account, digits, score)

    def _record(self, outcome: Outcome) -> RecordCall:
        attempt, turns = self._verification, tuple(self._dialogue.turns)
        failed = attempt.standing is not None and outcome.result is not Result.ERROR
        guesses = (failed and outcome.reason is not Reason.VOICE_MATCHED) + self._enrolment.wrong_codes
        judged = attempt.policy, attempt.voice, attempt.verdict, attempt.screening
        return RecordCall(self._request, outcome, turns, *judged, guesses)
