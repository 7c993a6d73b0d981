"""What adaptation does for callers who ring again and again, and what impostors can do with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from ivr.results import Outcome, Result
from ivr.settings import CallSettings
from sim.backend import Backend, scratch_backend
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, Speaker, lookalikes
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


def compare_adaptation(population: Population, verifier: Verifier, rounds: int = 1, seed: int = 0) -> dict[str, Any]:
    """Each round enrols everyone afresh. Holders ring until out of words, then each meets a run of one impostor."""
    summary = {}
    for name, adapt in (("fixed", False), ("adapted", True)):
        run = _Run()
        rng = np.random.default_rng(seed)
        settings = CallSettings(_SIX_DIGITS, adapt=adapt, refuse_replays=False)
        with scratch_backend(verifier, settings, lockouts=False, prompts=population.prompts) as backend:
            for _ in range(rounds):
                population.enrol(backend)
                for holder in population.speakers:
                    run.repeat_calls += _ring_until_out_of_words(population, backend, holder, rng)[1:]
                    _attack(population, backend, holder, rng, run)
        summary[name] = {
            "genuine": _count(run.repeat_calls),
            "impostor": _count(run.impostor_calls),
            "voiceprints_moved_by_impostors": run.dragged,
        }
    return summary


def _ring_until_out_of_words(
    population: Population, backend: Backend, holder: Speaker, rng: np.random.Generator
) -> list[Outcome]:
    words = Repertoire(holder.test, rng.spawn(1)[0], reuse=False)
    outcomes = []
    while len(words.digits_left) >= _FEWEST_DIGITS_LEFT:
        caller = population.caller(holder, holder, words, rng.spawn(1)[0])
        caller.digit_source = _WordsLeft(words, int(rng.integers(1 << 62)))
        run_calls(backend, [caller])
        if caller.outcome and not caller.hung_up:
            outcomes.append(caller.outcome)
    return outcomes


def _attack(population: Population, backend: Backend, holder: Speaker, rng: np.random.Generator, run: _Run) -> None:
    candidates = lookalikes(holder, population.speakers)
    impostor = candidates[rng.integers(len(candidates))]
    words = Repertoire(impostor.test, rng.spawn(1)[0])
    callers = [population.caller(impostor, holder, words, child) for child in rng.spawn(IMPOSTOR_RUN)]
    before = _voiceprint(backend, population.account(holder))
    run_calls(backend, callers)
    run.impostor_calls += [caller.outcome for caller in callers if caller.outcome]
    run.dragged += _voiceprint(backend, population.account(holder)) != before


def _voiceprint(backend: Backend, account: str) -> dict[str, bytes]:
    voice = backend.store.voices.load(account, backend.verifier)
    return {name: array.tobytes() for name, array in voice.voiceprint.arrays.items()} if voice else {}


def _count(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return {
        "calls": len(outcomes),
        "verified": sum(outcome.result is Result.VERIFIED for outcome in outcomes),
        "mean_score": round(float(np.mean(scores)), 2) if scores else None,
    }
