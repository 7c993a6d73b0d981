"""What a call is for, and how it ended. Dialplans compare these words, so they never change."""

from dataclasses import dataclass, field
from enum import StrEnum


class Purpose(StrEnum):
    VERIFY = "verify"
    ENROL = "enrol"


@dataclass(frozen=True)
class CallRequest:
    call_id: str
    purpose: Purpose = Purpose.VERIFY
    account: str = ""  # if empty, the caller keys it in
    vouched: bool = False  # an agent has checked the holder of `account`, so enrolment needs no code
    caller_id: str = field(default="", repr=False)  # may be forged, so it only ever slows a call


class Result(StrEnum):
    VERIFIED = "verified"
    REJECTED = "rejected"
    LOCKED = "locked"
    ENROLLED = "enrolled"
    DECLINED = "declined"
    OPERATOR = "operator"
    NO_INPUT = "no-input"
    ERROR = "error"


class Reason(StrEnum):
    VOICE_MATCHED = "voice-matched"
    VOICE_DIFFERS = "voice-differs"
    WRONG_DIGITS = "wrong-digits"
    NOT_ENROLLED = "not-enrolled"  # or no such account
    REPLAYED = "replayed"
    WATCHLISTED = "watchlisted"
    BAD_CODE = "bad-code"
    POOR_SPEECH = "poor-speech"
    TOO_MANY_FAILURES = "too-many-failures"
    VOICEPRINT_SAVED = "voiceprint-saved"
    CONSENT_REFUSED = "consent-refused"
    CALLER_ASKED = "caller-asked"
    NEEDS_REVIEW = "needs-review"
    NO_ACCOUNT = "no-account"
    NO_CODE = "no-code"
    NO_CONSENT = "no-consent"
    NO_SPEECH = "no-speech"
    HUNG_UP = "hung-up"
    TIMED_OUT = "timed-out"
    FAULT = "fault"


@dataclass(frozen=True)
class Outcome:
    result: Result
    reason: Reason
    call_id: str
    account: str = ""
    digits: int = 0  # those that were said as prompted
    score: float | None = None
