"""What is written down about a call's turns. docs/reference.md lists the details."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from verifier.audio import Seconds
from verifier.engine import Verifier
from verifier.types import Answer, Check, Take, Voiceprint


@dataclass(frozen=True, repr=False)
class SpokenTurn:
    prompt: str
    answer: Answer | None  # None if the caller made no sound
    ended_at: Seconds = 0  # from the start of the call

    @property
    def matched(self) -> bool:
        return self.answer is not None and self.answer.check is Check.MATCH and self.answer.heard == self.prompt


def matched_answers(turns: Sequence[SpokenTurn]) -> list[Answer]:
    return [turn.answer for turn in turns if turn.answer and turn.matched]


def audio_of(turns: Sequence[SpokenTurn]) -> list[Take]:
    return [Take(turn.answer.samples, turn.answer.heard) for turn in turns if turn.answer and len(turn.answer.samples)]


def describe_turns(turns: Sequence[SpokenTurn]) -> list[dict[str, Any]]:
    return [_describe(turn) for turn in turns]


def describe_scored_turns(
    turns: Sequence[SpokenTurn], verifier: Verifier, voiceprint: Voiceprint, digit_scores: Sequence[float]
) -> list[dict[str, Any]]:
    """With a score for each word and each frame of the turns that matched."""
    described = describe_turns(turns)
    answers = matched_answers(turns)
    scored = [description for description, turn in zip(described, turns, strict=True) if turn.matched]
    frames = verifier.model.system.frame_scores(voiceprint.arrays, [answer.observation for answer in answers])
    for word, score in zip((word for turn in scored for word in turn["words"]), digit_scores, strict=False):
        word["score"] = round(score, 2) if math.isfinite(score) else None
    for description, answer, scores in zip(scored, answers, frames, strict=True):
        description["states"] = answer.states.tolist()
        description["frame_scores"] = np.nan_to_num(scores).astype(float).round(1).tolist()
    return described


def _describe(turn: SpokenTurn) -> dict[str, Any]:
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
