"""Enrolment and verification in two steps, for systems other than Asterisk: get digits, then send them spoken."""

import secrets
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ivr.call_record import RecordCall, Turn
from ivr.enrolment import are_enough, complaint_about, usable_takes
from ivr.jobs import SaveEnrolment
from ivr.recordings import begin_attempt, check_digit_count, judge
from ivr.results import CallRequest, Outcome, Purpose, Reason, Result
from ivr.settings import CallSettings
from ivr.store import Standing, Store, check_account_name
from ivr.verification import draw_digits, under
from verifier.answer import DIGITS, Take
from verifier.audio import Samples, Seconds
from verifier.engine import Verifier
from verifier.errors import InputError

SOURCE = "api"
TO_VERIFY: Seconds = 120
TO_ENROL: Seconds = 900
_RANDOM = secrets.SystemRandom()


@dataclass(frozen=True)
class Challenge:
    id: str = field(repr=False)
    call_id: str
    prompts: list[str]
    expires_at: datetime


class Refused(InputError):
    """No challenge is given. The refusal is on record as a call."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


@dataclass(frozen=True)
class Challenger:
    """`verify` and `enrol` return the id of the call that records the result."""

    verifier: Verifier
    store: Store
    settings: CallSettings

    def to_verify(self, account: str, policy: str = "", digits: int | None = None, caller_id: str = "") -> Challenge:
        """Counts as a failure from now until it succeeds, so asking until the digits suit gains nothing."""
        store = self.store
        request = CallRequest(str(uuid.uuid4()), Purpose.VERIFY, check_account_name(account), caller_id=caller_id)
        chosen = store.policies.for_attempt(account, policy, self.settings.operating_point)
        check_digit_count(count := chosen.point.min_digits if digits is None else digits, chosen)
        standing, voice = begin_attempt(store, account), store.voices.load(account, self.verifier)
        if standing is Standing.LOCKED:
            raise self._refuse(request, under(chosen, Result.LOCKED), Reason.TOO_MANY_FAILURES)
        terms = {"policy": policy, "enrolment_id": voice.enrolment_id if voice else None}
        return self._issue(request, [draw_digits(_RANDOM, count)], TO_VERIFY, terms)

    def verify(self, challenge: str, samples: Samples) -> str:
        store = self.store
        account, terms = store.challenges.take(challenge, Purpose.VERIFY)
        request = CallRequest(terms["call_id"], Purpose.VERIFY, account, caller_id=terms["caller_id"])
        policy = store.policies.for_attempt(account, terms["policy"], self.settings.operating_point)
        voice = store.voices.load(account, self.verifier)
        if voice is None or voice.enrolment_id != terms["enrolment_id"]:
            self._record(request, under(policy, Result.REJECTED), Reason.NOT_ENROLLED)
        else:
            take = Take(samples, terms["prompts"][0])
            judge(self.verifier, store, request, policy, voice, take, self.settings, SOURCE)
        return request.call_id

    def to_enrol(self, account: str, code: str | None, wording: str, caller_id: str = "") -> Challenge:
        """Without `code`, the speaker is vouched for. `wording` is what they are to be asked to agree to."""
        request = CallRequest(str(uuid.uuid4()), Purpose.ENROL, check_account_name(account), caller_id=caller_id)
        if code is None:
            self.store.accounts.create(account)
        elif not self.store.codes.check(account, code):
            raise self._refuse(request, Result.REJECTED, Reason.BAD_CODE)
        size = self.settings.enrol_group_size
        rounds = ["".join(_RANDOM.sample(DIGITS, len(DIGITS))) for _ in range(self.settings.enrol_takes)]
        prompts = [digits[start : start + size] for digits in rounds for start in range(0, len(digits), size)]
        return self._issue(request, prompts, TO_ENROL, {"code": code, "wording": wording})

    def enrol(self, challenge: str, recordings: Sequence[Samples], consented: bool) -> str:
        """One recording for each prompt. As on a call, the words that were both prompted and heard are kept."""
        account, terms = self.store.challenges.take(challenge, Purpose.ENROL)
        request, prompts = CallRequest(terms["call_id"], Purpose.ENROL, account), terms["prompts"]
        if not consented:
            return self._record(request, Result.DECLINED, Reason.CONSENT_REFUSED).call_id
        if len(recordings) != len(prompts):
            raise InputError(f"{len(prompts)} prompts need as many recordings, not {len(recordings)}; ask again")
        turns, takes = [], list[tuple[str, bytes]]()
        for prompt, samples in zip(prompts, recordings, strict=True):
            answer = self.verifier.hear(samples, prompt)
            takes += () if complaint_about(answer) else usable_takes(answer, prompt)
            turns.append(Turn(prompt, answer).without_speech())
        ending = Result.REJECTED, Reason.POOR_SPEECH
        if are_enough(takes, self.settings.enrol_takes):
            save = SaveEnrolment(account, terms["code"], tuple(takes), terms["wording"], 0, "stated through the API")
            ending = save.run(self.verifier, self.store)
        return self._record(request, *ending, turns, sum(len(digits) for digits, _ in takes)).call_id

    def _issue(
        self, request: CallRequest, prompts: list[str], life: Seconds, terms: dict[str, str | None]
    ) -> Challenge:
        kept = {"call_id": request.call_id, "caller_id": request.caller_id, "prompts": prompts, **terms}
        secret, expires_at = self.store.challenges.put(request.account, request.purpose, kept, life)
        return Challenge(secret, request.call_id, prompts, expires_at)

    def _refuse(self, request: CallRequest, result: Result, reason: Reason) -> Refused:
        return Refused(self._record(request, result, reason, guesses=1))

    def _record(
        self,
        request: CallRequest,
        result: Result,
        reason: Reason,
        turns: Sequence[Turn] = (),
        digits: int = 0,
        guesses: int = 0,
    ) -> Outcome:
        outcome = Outcome(result, reason, request.call_id, request.account, digits)
        RecordCall(request, outcome, tuple(turns), failed_guesses=guesses, source=SOURCE).run(self.verifier, self.store)
        return outcome
