"""Enrolment and verification in two steps, for systems other than Asterisk: get digits, then send them spoken."""

import secrets
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from ivr.jobs.enrolment import enrol_answers, usable_takes
from ivr.jobs.record import SpokenTurn
from ivr.jobs.verification import Examiner
from ivr.recordings.direct import check_digit_count, judge, require_enrolled
from ivr.recordings.errors import Refused
from ivr.results import CallRequest, Credential, Ending, Purpose, Reason, Result, Standing, check_account_name
from ivr.session.enrolment import are_enough
from ivr.session.jobs import Attempt, Conclude
from ivr.session.verification import draw_digits
from ivr.settings import CallSettings
from ivr.store import Authority, Consent, Store
from verifier.audio import Samples, Seconds
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.types import DIGITS, Take

TO_VERIFY: Seconds = 120
TO_ENROL: Seconds = 900
_RANDOM = secrets.SystemRandom()


@dataclass(frozen=True)
class Challenge:
    id: str = field(repr=False)
    call_id: str
    prompts: list[str]
    expires_at: datetime


class Challenger:
    """`verify` and `enrol` return the id of the call that records the result."""

    def __init__(self, verifier: Verifier, store: Store, settings: CallSettings) -> None:
        self._examiner = Examiner(verifier, store, settings, "api")
        self._store = store
        self._settings = settings

    def to_verify(self, account: str, policy: str = "", digits: int | None = None, caller_id: str = "") -> Challenge:
        """Counts as a failure from now until it succeeds, so asking until the digits suit gains nothing."""
        request = CallRequest(str(uuid.uuid4()), Purpose.VERIFY, check_account_name(account), False, caller_id, policy)
        chosen = self._examiner.policy(account, policy)
        check_digit_count(count := chosen.point.min_digits if digits is None else digits, chosen)
        require_enrolled(self._store, account)
        attempt, _ = self._examiner.begin(request, draw_digits(_RANDOM))
        if attempt.standing is not Standing.OPEN:
            raise Refused(self._examiner.conclude(Conclude(request.call_id, request, None, attempt=attempt)))
        terms = {"policy": policy, "enrolment_id": attempt.enrolment_id}
        return self._issue(request, [attempt.digits[:count]], TO_VERIFY, terms)

    def verify(self, challenge: str, samples: Samples) -> str:
        account, terms = self._store.challenges.take(challenge, Purpose.VERIFY)
        request = CallRequest(terms["call_id"], Purpose.VERIFY, account, caller_id=terms["caller_id"])
        policy = self._examiner.policy(account, terms["policy"])
        [digits] = terms["prompts"]
        attempt = Attempt(Standing.OPEN, policy, digits, account, terms["enrolment_id"])
        return judge(self._examiner, request, attempt, self._examiner.voice(attempt), Take(samples, digits)).call_id

    def to_enrol(self, account: str, code: str | None, wording: str, caller_id: str = "") -> Challenge:
        """Without `code`, the speaker is vouched for. `wording` is what they are to be asked to agree to."""
        request = CallRequest(str(uuid.uuid4()), Purpose.ENROL, check_account_name(account), caller_id=caller_id)
        if code is None:
            self._store.accounts.create(account)
        elif not self._store.codes.check(account, code):
            refusal = Conclude(request.call_id, request, (Result.REJECTED, Reason.BAD_CODE), wrong_codes=1)
            raise Refused(self._examiner.conclude(refusal))
        prompts = self._draw_enrolment_prompts()
        token = self._store.database.credential
        terms = {"code": code, "wording": wording, "account_id": self._store.accounts.id_of(account)}
        return self._issue(request, prompts, TO_ENROL, {**terms, "token": token and asdict(token)})

    def enrol(self, challenge: str, recordings: Sequence[Samples], consented: bool) -> str:
        """One recording for each prompt. As on a call, the words that were both prompted and heard are kept."""
        verifier = self._examiner.verifier
        if consented and len(recordings) != (count := len(self._draw_enrolment_prompts())):
            raise InputError(
                f"{count} prompts need as many recordings, not {len(recordings)}. This has not used up the challenge"
            )
        account, terms = self._store.challenges.take(challenge, Purpose.ENROL)
        request = CallRequest(terms["call_id"], Purpose.ENROL, account)
        prompts = terms["prompts"]
        if not consented:
            return self._conclude(request, (Result.DECLINED, Reason.CONSENT_REFUSED))
        if len(recordings) != len(prompts):  # it was issued under other settings
            raise InputError(f"{len(prompts)} prompts need as many recordings, not {len(recordings)}; ask again")
        turns = [SpokenTurn(said, verifier.hear(each, said)) for said, each in zip(prompts, recordings, strict=True)]
        digits = "".join(take.digits for turn in turns for take in usable_takes(turn))
        if not are_enough(digits, self._settings.enrol_takes):
            return self._conclude(request, (Result.REJECTED, Reason.POOR_SPEECH), turns, len(digits))
        consent = Consent(terms["wording"], "stated through the API", datetime.now(UTC))
        token = Credential(**terms["token"]) if terms.get("token") else None
        authority = Authority(terms["code"], terms.get("account_id"), token)
        ending = enrol_answers(verifier, self._store, account, turns, consent, authority)
        return self._conclude(request, ending, turns, len(digits))

    def _draw_enrolment_prompts(self) -> list[str]:
        size = self._settings.enrol_group_size
        rounds = ["".join(_RANDOM.sample(DIGITS, len(DIGITS))) for _ in range(self._settings.enrol_takes)]
        return [digits[start : start + size] for digits in rounds for start in range(0, len(digits), size)]

    def _issue(self, request: CallRequest, prompts: list[str], life: Seconds, terms: dict[str, Any]) -> Challenge:
        kept = {"call_id": request.call_id, "caller_id": request.caller_id, "prompts": prompts, **terms}
        secret, expires_at = self._store.challenges.put(request.account, request.purpose, kept, life)
        return Challenge(secret, request.call_id, prompts, expires_at)

    def _conclude(self, request: CallRequest, ending: Ending, turns: Sequence[SpokenTurn] = (), digits: int = 0) -> str:
        return self._examiner.conclude(Conclude(request.call_id, request, ending, digits=digits), turns).call_id
