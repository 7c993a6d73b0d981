"""The jobs that a session asks for, and their results. `ivr.jobs.runner` carries them out, in another process.

The caller's audio goes there once, in `Hear`, and stays there until `WindUp`. Later jobs name it by its number.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from ivr.policy import Policy
from ivr.results import CallRequest, Ending, Outcome, Standing
from verifier.audio import Quality, Seconds
from verifier.decision import Decision
from verifier.types import Check

T = TypeVar("T")
LONGEST_JOB: Seconds = 20  # after which the session stops waiting


@dataclass(frozen=True, repr=False)
class Attempt:
    """An attempt at verification that has begun, and counts as a failure until it passes."""

    standing: Standing
    policy: Policy
    digits: str  # to be asked for, in this order
    # Whose voice it is scored against. Unless the account is open, a decoy's, so that the call goes as any other.
    scored_as: str | None
    enrolment_id: str | None  # of that voice


@dataclass(frozen=True)
class Look:
    """One look at the evidence, as in a sequential test: how the digits so far compare with the voice."""

    decision: Decision
    score: float
    digit_scores: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Recognition:
    """What a stretch of the caller's speech held, and what follows if it is the whole of their turn."""

    number: int
    check: Check
    heard: str
    quality: Quality
    matched: bool  # it is the prompted digits, and no others
    look: Look | None = None


@dataclass(frozen=True, repr=False)
class Turn:
    prompt: str
    number: int | None  # of the `Hear` that holds its answer, unless the caller made no sound
    ended_at: Seconds  # from the start of the call


class Resend:
    """The result of a job whose call's audio went with a job process that died."""


@dataclass(frozen=True, repr=False)
class Job(Generic[T]):
    """`T` is its result."""

    call_id: str


@dataclass(frozen=True, repr=False)
class Admit(Job[Seconds]):
    """Finds how long the call must be held before it may guess."""

    caller_id: str


@dataclass(frozen=True, repr=False)
class FindAccount(Job[str | None]):
    """Finds the account's id, if it exists."""

    account: str


@dataclass(frozen=True, repr=False)
class CheckCode(Job[bool]):
    account: str
    code: str


@dataclass(frozen=True, repr=False)
class BeginAttempt(Job[Attempt | None]):
    """None, with no failure counted, if there is no such policy."""

    account: str
    policy: str
    digits: str  # newly drawn


@dataclass(frozen=True, repr=False)
class Hear(Job[Recognition]):
    """Removes any echo, recognises the digits and, given the attempt, scores and screens all that have matched."""

    number: int
    prompt: str
    pcm: bytes
    continues: bool  # the audio follows on from that of the `Hear` before, and they are heard as one
    played: tuple[tuple[Seconds, tuple[str, ...]], ...]  # the prompts that may echo, timed from the first sample
    kept: tuple[int, ...]  # the earlier ones that are still needed
    account: str = ""
    attempt: Attempt | None = None  # if these digits are enough for a verdict


@dataclass(frozen=True, repr=False)
class SaveEnrolment(Job[Ending]):
    request: CallRequest
    code: str | None
    account_id: str | None
    numbers: tuple[int, ...]  # of the answers to enrol from
    wording: str
    consented_ago: Seconds


@dataclass(frozen=True, repr=False)
class Conclude(Job[Outcome]):
    """Decides the outcome, and records it."""

    request: CallRequest
    ending: Ending | None  # None if it is for the attempt's last look to decide
    turns: tuple[Turn, ...] = ()
    attempt: Attempt | None = None
    digits: int = 0
    wrong_codes: int = 0
    is_late: bool = False  # the caller has been told `ending` already, so it replaces any record


@dataclass(frozen=True, repr=False)
class WindUp(Job[None]):
    """A call's last job, which nobody waits for: learns from a confident accept, and forgets the call's audio."""

    unrecorded: Conclude | None = None  # after a fault, to be recorded as soon as the store allows


@dataclass(frozen=True, repr=False)
class Recover(Job[int]):
    """From a worker that has just started: withdraws the attempts that the one before it left."""
