"""What a call is for, and how it ended. Dialplans compare these words, so they never change."""

from dataclasses import dataclass, field
from enum import StrEnum

from verifier.errors import InputError

LONGEST_NAME = 128


def check_account_name(name: str) -> str:
    """Names are compared exactly, as text: "007" is not "7"."""
    if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise InputError(f"an account's name is text of 1 to {LONGEST_NAME} printable characters, not padded by spaces")
    return name


class Purpose(StrEnum):
    VERIFY = "verify"
    ENROL = "enrol"


@dataclass(frozen=True)
class Credential:
    """A console user or an API token, as it stood when it was presented."""

    kind: str  # "console" or "token"
    name: str
    role: str
    created_at: float  # tells it from a later one of the same name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class CallRequest:
    call_id: str
    purpose: Purpose = Purpose.VERIFY
    account: str = ""  # if empty, the caller keys it in
    vouched: bool = False  # an agent has checked the holder of `account`, so enrolment needs no code
    caller_id: str = field(default="", repr=False)  # may be forged, so it only ever slows a call
    policy: str = ""  # the name of one, if not the default
    placed_by: Credential | None = None  # the administrator, if this is a test call


class Standing(StrEnum):
    """Whether an account can be verified now."""

    OPEN = "open"
    LOCKED = "locked"
    NOT_ENROLLED = "not-enrolled"  # or unknown


class Result(StrEnum):
    VERIFIED = "verified"
    REJECTED = "rejected"
    LOCKED = "locked"
    SHADOW = "shadow"  # scored, under a policy that verifies nobody; the reason is what it would have been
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
    MIXED_VOICES = "mixed-voices"
    BAD_CODE = "bad-code"
    RIGHTS_LOST = "rights-lost"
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
    UNKNOWN_POLICY = "unknown-policy"
    FAULT = "fault"


Ending = tuple[Result, Reason]
_EXPLANATIONS: dict[str, str] = {
    Reason.VOICE_MATCHED: "The prompted digits were said, in the holder's voice.",
    Reason.VOICE_DIFFERS: "The digits were right, but the voice scored below the threshold.",
    Reason.WRONG_DIGITS: "Too many answers were not the prompted digits.",
    Reason.NOT_ENROLLED: "The account is unknown or has no voice, or it was erased or enrolled anew during the call.",
    Reason.REPLAYED: "This audio has been heard before, so it may be a recording.",
    Reason.WATCHLISTED: "The voice is like that of a call that was marked as fraud.",
    Reason.MIXED_VOICES: "The recordings of the enrolment seem to be of more than one person.",
    Reason.BAD_CODE: "The enrolment code was wrong, expired or used.",
    Reason.RIGHTS_LOST: "The user or token that began the enrolment was removed, or lost its role, before the end.",
    Reason.POOR_SPEECH: "Too few of the digits could be used to enrol from.",
    Reason.TOO_MANY_FAILURES: "The account was locked by earlier failures.",
    Reason.VOICEPRINT_SAVED: "The voice was enrolled.",
    Reason.CONSENT_REFUSED: "The caller declined to enrol, and no speech was recorded.",
    Reason.CALLER_ASKED: "The caller asked for a person.",
    Reason.NEEDS_REVIEW: "The voice is watched, mixed, or unlike the one it would replace, so it waits for approval.",
    Reason.NO_ACCOUNT: "The caller keyed in no account.",
    Reason.NO_CODE: "The caller keyed in no enrolment code.",
    Reason.NO_CONSENT: "The caller did not answer the question about consent.",
    Reason.NO_SPEECH: "The caller said nothing that could be heard.",
    Reason.HUNG_UP: "The caller hung up.",
    Reason.TIMED_OUT: "The call, or one of its steps, took too long.",
    Reason.UNKNOWN_POLICY: "The call asked for a policy that does not exist.",
    Reason.FAULT: "The store or the verifier failed; see the server's log.",
}


def explain(reason: str) -> str:
    return _EXPLANATIONS.get(reason, "")


@dataclass(frozen=True)
class Outcome:
    result: Result
    reason: Reason
    call_id: str
    account: str = ""
    digits: int = 0  # those that were said as prompted
    score: float | None = None
