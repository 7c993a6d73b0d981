"""What is written down about a call. docs/storage.md lists the details."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivr.attempt import Screening, Verdict
from ivr.results import CallRequest, Outcome
from ivr.store import CallRecord, Policy, Store, Traces, Voice
from verifier.answer import Answer, Check, Take
from verifier.audio import Seconds
from verifier.engine import Verifier


@dataclass(frozen=True, repr=False)
class Turn:
    prompt: str
    answer: Answer | None  # None if the caller made no sound
    ended_at: Seconds = 0  # from the start of the call

    @property
    def matched(self) -> bool:
        return self.answer is not None and self.answer.check is Check.MATCH and self.answer.heard == self.prompt

    def without_speech(self) -> "Turn":
        answer = self.answer and replace(self.answer, samples=np.zeros(0, np.float32), observation={})
        return replace(self, answer=answer)


@dataclass(frozen=True, repr=False)
class RecordCall:
    request: CallRequest
    outcome: Outcome
    turns: tuple[Turn, ...] = ()
    policy: Policy | None = None
    voice: Voice | None = None  # the account's own, if the attempt was scored against it
    verdict: Verdict | None = None
    screening: Screening | None = None
    failed_guesses: int = 0
    source: str = "call"

    def run(self, verifier: Verifier, store: Store) -> None:
        outcome, screening, policy = self.outcome, self.screening, self.policy
        looks = self.verdict.looks if self.verdict and outcome.score is not None else ()
        details = {
            "source": self.source,
            "model": verifier.model_id,
            "digits": outcome.digits,
            "score": outcome.score,
            "looks": [(digits, round(score, 4)) for digits, score in looks],
            "policy": policy.name if policy else None,
            "threshold": round(verifier.model.calibration.threshold(policy.point), 4) if policy else None,
            "reuse": round(screening.reuse, 1) if screening else None,
            "watched_call": screening.watched_call if screening else None,
            "turns": self._describe_turns(verifier),
        }
        evidence, flag = (screening.evidence, screening.flag) if screening else (None, None)
        purpose, account = self.request.purpose, outcome.account or None
        call = CallRecord(outcome.call_id, account, purpose, outcome.result, outcome.reason, details, evidence, flag)
        # Calls to a locked account are not limited in number, so theirs could push out the fingerprints that matter.
        fingerprints = screening.fingerprints if screening and self.voice else b""
        store.calls.record(call, Traces(fingerprints, self._audio(), self.failed_guesses, self.request.caller_id))

    def _audio(self) -> list[Take]:
        answers = [turn.answer for turn in self.turns if turn.answer and len(turn.answer.samples)]
        return [Take(answer.samples, answer.heard) for answer in answers]

    def _describe_turns(self, verifier: Verifier) -> list[dict[str, Any]]:
        described = [_describe(turn) for turn in self.turns]
        if not (self.voice and self.verdict and math.isfinite(self.verdict.score)):
            return described
        scored = [
            (d, turn.answer) for d, turn in zip(described, self.turns, strict=True) if turn.answer and turn.matched
        ]
        observations = [answer.observation for _, answer in scored]
        frames = verifier.model.system.frame_scores(self.voice.voiceprint.arrays, observations)
        words = [word for description, _ in scored for word in description["words"]]
        for word, score in zip(words, self.verdict.digit_scores, strict=False):
            word["score"] = round(score, 2) if math.isfinite(score) else None
        for (description, answer), scores in zip(scored, frames, strict=True):
            description["states"] = answer.states.tolist()
            description["frame_scores"] = np.nan_to_num(scores).astype(float).round(1).tolist()
        return described


def _describe(turn: Turn) -> dict[str, Any]:
    answer = turn.answer
    return {
        "ended_at": round(turn.ended_at, 2),
        "prompt": turn.prompt,
        "heard": answer.heard if answer else "",
        "check": answer.check if answer else Check.NO_SPEECH,
        "quality": {name: round(value, 3) for name, value in vars(answer.quality).items()} if answer else None,
        "words": [
            {"digit": word.digit, "start": round(word.start, 2), "end": round(word.end, 2)}
            for word in (answer.words if answer else ())
        ],
    }
