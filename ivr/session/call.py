"""One call from its answer to its end, as events in and actions out. It does no I/O and reads no clock."""

import logging
import math
import secrets
from dataclasses import replace
from random import Random

from ivr.audio.endpointing import MARGIN
from ivr.audio.prompts import PromptSet
from ivr.results import CallRequest, Ending, Outcome, Purpose, Reason, Result
from ivr.session.actions import Action, Decided, Finish, Question, RunJob
from ivr.session.dialogue import EVEN_PAUSE, KEY_TRIES, CallEnded, Dialogue, Step
from ivr.session.enrolment import Enrolment
from ivr.session.events import Audio, Event
from ivr.session.jobs import Admit, Conclude, WindUp
from ivr.session.verification import Verification
from ivr.settings import CallSettings
from verifier.audio import Seconds

_FAULTS = ((Result.ERROR, Reason.FAULT), (Result.ERROR, Reason.TIMED_OUT))

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self, request: CallRequest, settings: CallSettings, prompts: PromptSet, rng: Random | None = None
    ) -> None:
        """`rng` draws the digits. Only a simulation may pass one: a seeded generator can be predicted."""
        rng = rng or secrets.SystemRandom()
        self._request = request
        self._dialogue = Dialogue(request.call_id, settings, prompts)
        self._verification = Verification(self._dialogue, rng)
        self._enrolment = Enrolment(self._dialogue, rng)
        self._script: Step[None] | None = None
        self._script_due: Seconds = 0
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
        dialogue = self._dialogue
        dialogue.receive(event, now)
        # Most events are a quiet line, for which the script need not be woken.
        if isinstance(event, Audio) and now < self._script_due and not dialogue.hears_speech:
            self.due = min(self._script_due, now + MARGIN)
            return []
        return self._advance()

    def _advance(self) -> list[Action]:
        if self._script is not None:
            self._script_due = next(self._script, math.inf)
            self.due = min(self._script_due, self._dialogue.next_change(), self._dialogue.now + MARGIN)
        actions, self._dialogue.actions = self._dialogue.actions, []
        if actions and isinstance(actions[-1], Finish):
            self._script = None
        return actions

    def _conduct(self) -> Step[None]:
        dialogue = self._dialogue
        try:
            ending = yield from self._serve_purpose()
        except CallEnded as end:
            ending = end.ending
        except Exception:
            log.exception("call %s failed", self._request.call_id)
            ending = Result.ERROR, Reason.FAULT
        outcome, unrecorded = yield from self._conclude(ending)
        dialogue.actions.append(Decided(outcome))
        if dialogue.turns and outcome.result is not Result.VERIFIED:
            yield from dialogue.pause_until(dialogue.started_at + dialogue.turns[-1].ended_at + EVEN_PAUSE)
        dialogue.play([self._closing_words(outcome.result)])
        dialogue.actions.append(RunJob(WindUp(outcome.call_id, unrecorded)))
        yield from dialogue.play_out()
        dialogue.actions.append(Finish(outcome))

    def _serve_purpose(self) -> Step[Ending | None]:
        dialogue = self._dialogue
        request = self._request
        # An agent vouches for the account that they name, never for one that the caller keys in.
        vouched = request.purpose is Purpose.ENROL and request.vouched and bool(request.account)
        if not vouched:
            yield from dialogue.hold((yield from dialogue.run(Admit(request.call_id, request.caller_id))))
        for _ in range(KEY_TRIES):
            if not request.account:
                account = yield from dialogue.ask_number(["ask-account"], Question.ACCOUNT)
                request = self._request = replace(request, account=account)
        if not request.account:
            return Result.NO_INPUT, Reason.NO_ACCOUNT
        if request.purpose is Purpose.VERIFY:
            return (yield from self._verification.conduct(request.account, request.policy))
        return (yield from self._enrolment.conduct(request, vouched))

    def _conclude(self, ending: Ending | None) -> Step[tuple[Outcome, Conclude | None]]:
        """The outcome and, if a fault has kept it off the record, what is still to be recorded."""
        request = self._request
        enrolment = self._enrolment
        attempt = self._verification.attempt
        digits = self._verification.digits + len(enrolment.digits)
        job = Conclude(
            request.call_id, request, ending, (*self._dialogue.turns,), attempt, digits, enrolment.wrong_codes
        )
        # After one fault the caller is not kept waiting for another.
        if ending is None or ending not in _FAULTS:
            try:
                return (yield from self._dialogue.run(job)), None
            except CallEnded as end:
                if ending is None or (attempt and ending[0] is Result.REJECTED):  # no verdict stands off the record
                    ending = end.ending
        return Outcome(*ending, request.call_id, request.account, digits), replace(job, ending=ending, is_late=True)

    def _closing_words(self, result: Result) -> str:
        if result is Result.SHADOW:
            return "wait"
        if result not in (Result.REJECTED, Result.LOCKED):
            return result
        return "not-enrolled" if self._request.purpose is Purpose.ENROL else Result.REJECTED
