"""What adaptation does for callers who ring again and again, and what impostors can do with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from ivr.results import Outcome, Result
from ivr.settings import CallSettings
from sim.callers.cast import Cast, scratch_stage
from sim.callers.speakers import Repertoire, Speaker, lookalikes
from sim.stage import Stage
from sim.transports.memory import run_calls
from verifier.decision import OperatingPoint
from verifier.engine import Verifier

# With no asking for more, a call uses the same words whatever the voiceprint, so the two runs differ in nothing else.
_SIX_DIGITS = OperatingPoint(min_digits=6, max_digits=6)
_FEWEST_DIGITS_LEFT = 6
IMPOSTOR_RUN = 10


class _WordsLeft(Random):
    """Prompts only for digits of which the caller has an unused take."""

    def __init__(self, words: Repertoire, seed: int) -> None:
        super().__init__(seed)
        self._words = words

    def choice(self, seq: Any) -> Any:
        return super().choice([digit for digit in seq if digit in self._words.digits_left] or seq)


@dataclass
class _Run:
    repeat_calls: list[Outcome] = field(default_factory=list)  # each holder's, from their second call on
    impostor_calls: list[Outcome] = field(default_factory=list)
    dragged: int = 0


def compare_adaptation(cast: Cast, verifier: Verifier, rounds: int = 1, seed: int = 0) -> dict[str, Any]:
    """Each round enrols everyone afresh. Holders ring until out of words, then each meets a run of one impostor."""
    summary = {}
    for name, adapt in (("fixed", False), ("adapted", True)):
        run, rng = _Run(), np.random.default_rng(seed)
        settings = CallSettings(_SIX_DIGITS, adapt=adapt, refuse_replays=False)
        with scratch_stage(verifier, settings, lockouts=False, prompts=cast.prompts) as stage:
            for _ in range(rounds):
                cast.enrol(stage)
                for holder in cast.speakers:
                    run.repeat_calls += _ring_until_out_of_words(cast, stage, holder, rng)[1:]
                    _attack(cast, stage, holder, rng, run)
        summary[name] = {
            "genuine": _count(run.repeat_calls),
            "impostor": _count(run.impostor_calls),
            "voiceprints_moved_by_impostors": run.dragged,
        }
    return summary


def _ring_until_out_of_words(cast: Cast, stage: Stage, holder: Speaker, rng: np.random.Generator) -> list[Outcome]:
    words = Repertoire(holder.test, rng.spawn(1)[0], reuse=False)
    outcomes = []
    while len(words.digits_left) >= _FEWEST_DIGITS_LEFT:
        caller = cast.caller(holder, holder, words, rng.spawn(1)[0])
        caller.digit_source = _WordsLeft(words, int(rng.integers(1 << 62)))
        run_calls(stage, [caller])
        if caller.outcome and not caller.hung_up:
            outcomes.append(caller.outcome)
    return outcomes


def _attack(cast: Cast, stage: Stage, holder: Speaker, rng: np.random.Generator, run: _Run) -> None:
    candidates = lookalikes(holder, cast.speakers)
    impostor = candidates[rng.integers(len(candidates))]
    words = Repertoire(impostor.test, rng.spawn(1)[0])
    callers = [cast.caller(impostor, holder, words, child) for child in rng.spawn(IMPOSTOR_RUN)]
    before = _voiceprint(stage, cast.account(holder))
    run_calls(stage, callers)
    run.impostor_calls += [caller.outcome for caller in callers if caller.outcome]
    run.dragged += _voiceprint(stage, cast.account(holder)) != before


def _voiceprint(stage: Stage, account: str) -> dict[str, bytes]:
    voice = stage.store.voices.load(account, stage.verifier)
    return {name: array.tobytes() for name, array in voice.voiceprint.arrays.items()} if voice else {}


def _count(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return {
        "calls": len(outcomes),
        "verified": sum(outcome.result is Result.VERIFIED for outcome in outcomes),
        "mean_score": round(float(np.mean(scores)), 2) if scores else None,
    }
