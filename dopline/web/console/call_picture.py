"""The shapes in the picture of a call: each turn's segmentation, under its frame-by-frame score.

Across, a unit is one frame. Up and down, it is one unit of score, with the holder's side uppermost.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from verifier.asr.vocabulary import STATES_PER_WORD
from verifier.audio import SAMPLE_RATE
from verifier.audio.features import FRAMING

_FRAME = FRAMING.hop / SAMPLE_RATE
_MARGIN_FRAMES = 4


@dataclass(frozen=True)
class Segment:
    start: int
    length: int
    place: int  # of its state in the word


@dataclass(frozen=True)
class TurnPicture:
    frames: int
    segments: list[Segment]
    above: str  # an SVG path around the scores that favour the holder
    below: str
    words: list[dict[str, Any]]  # each with its middle, as a share of the width


@dataclass(frozen=True)
class CallPicture:
    reach: int  # the score at the top edge, and less that at the bottom
    turns: list[TurnPicture]


def draw_turns(turns: Sequence[Mapping[str, Any]]) -> CallPicture | None:
    scored = [turn for turn in turns if turn.get("frame_scores")]
    if not scored:
        return None
    # A few wild frames would flatten the rest.
    reach = max(1, math.ceil(np.percentile(np.abs(np.concatenate([turn["frame_scores"] for turn in scored])), 99)))
    return CallPicture(reach, [_draw(turn, reach) for turn in scored])


def _draw(turn: Mapping[str, Any], reach: int) -> TurnPicture:
    speech = np.flatnonzero(np.array(turn["states"]) >= 0)
    first = int(speech[0]) - _MARGIN_FRAMES
    frames = int(speech[-1]) + 1 + _MARGIN_FRAMES - first
    scores = np.zeros(frames)
    scores[speech - first] = np.clip(turn["frame_scores"], -reach, reach)
    segments = []
    start = -first
    for state, run in groupby(turn["states"]):
        length = len(list(run))
        if state >= 0:
            segments.append(Segment(start, length, state % STATES_PER_WORD))
        start += length
    words = [
        {"score": None, **word, "middle": ((word["start"] + word["end"]) / 2 / _FRAME - first) / frames}
        for word in turn["words"]
    ]
    return TurnPicture(
        frames, segments, _steps(scores.clip(min=0).tolist()), _steps(scores.clip(max=0).tolist()), words
    )


def _steps(scores: Sequence[float]) -> str:
    return "M0 0" + "".join(f"V{0 - score:g}h1" for score in scores) + "V0Z"
