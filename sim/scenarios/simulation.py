"""Genuine and impostor calls in turn, and a count of how they ended."""

import importlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivr.results import Outcome, Result
from ivr.settings import CallSettings
from sim.backend import Traffic, scratch_backend
from sim.callers.caller import Caller
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, lookalikes
from verifier.audio import Seconds
from verifier.engine import Verifier
from verifier.types import DIGITS


@dataclass(frozen=True)
class Ending:
    genuine: bool
    outcome: Outcome | None  # None if the call was dropped
    verdict_delay: Seconds | None


class Simulation:
    def __init__(self, population: Population, calls: int, seed: int = 0, reuse: bool = True) -> None:
        self._population = population
        self._calls = calls
        self._reuse = reuse
        self._rng = np.random.default_rng(seed)
        self._live: list[tuple[bool, Caller]] = []
        self._endings: list[Ending] = []
        self._out_of_words = 0

    def run(self, verifier: Verifier, via: str = "memory", concurrent: int = 1) -> dict[str, Any]:
        transport = importlib.import_module(f"sim.transports.{via}")
        remembers = not self._reuse
        settings = CallSettings(adapt=remembers, refuse_replays=remembers)
        with scratch_backend(verifier, settings, remembers, prompts=self._population.prompts) as backend:
            self._population.enrol(backend)
            traffic = transport.run_calls(backend, self._callers(), concurrent)
        self._collect(everything=True)
        return self._summary(traffic)

    def _callers(self) -> Iterator[Caller]:
        speakers = self._population.speakers
        words = {speaker: Repertoire(speaker.test, self._rng.spawn(1)[0], self._reuse) for speaker in speakers}
        placed: Counter[tuple[bool, str]] = Counter()
        for number in range(self._calls):
            genuine = number % 2 == 0
            able = [speaker for speaker in speakers if self._reuse or words[speaker].digits_left == DIGITS]
            if not able:
                return
            speaker = min(able, key=lambda speaker: placed[genuine, speaker.name])
            placed[genuine, speaker.name] += 1
            victims = lookalikes(speaker, speakers)
            holder = speaker if genuine else victims[self._rng.integers(len(victims))]
            self._collect()
            caller = self._population.caller(speaker, holder, words[speaker], self._rng.spawn(1)[0])
            self._live.append((genuine, caller))
            yield caller

    def _collect(self, everything: bool = False) -> None:
        """Keeps a few figures from each finished call, and lets its audio go."""
        live, self._live = self._live, []
        for genuine, caller in live:
            if caller.outcome is None and not everything:
                self._live.append((genuine, caller))
            elif caller.hung_up:
                self._out_of_words += 1
            else:
                self._endings.append(Ending(genuine, caller.outcome, caller.verdict.delay))

    def _summary(self, traffic: Traffic) -> dict[str, Any]:
        sides = {
            "genuine": [ending.outcome for ending in self._endings if ending.genuine],
            "impostor": [ending.outcome for ending in self._endings if not ending.genuine],
        }
        digits = [end.outcome.digits for end in self._endings if end.outcome and end.verdict_delay is not None]
        delays = [1000 * end.verdict_delay for end in self._endings if end.verdict_delay is not None]
        return {
            **{side: {"calls": len(outcomes), "verified": _verified(outcomes)} for side, outcomes in sides.items()},
            "dropped": traffic.dropped,
            "digits_median": float(np.median(digits)) if digits else None,
            "verdict_ms_p99": round(float(np.percentile(delays, 99)), 1) if delays else None,
            "late_frames_pct": round(100 * traffic.late_frames / max(1, traffic.frames), 3),
            "peak_concurrent": traffic.peak_concurrent,
            "out_of_words": self._out_of_words,
            "reasons": {
                side: dict(Counter(outcome.reason.value for outcome in outcomes if outcome).most_common())
                for side, outcomes in sides.items()
            },
        }


def _verified(outcomes: list[Outcome | None]) -> int:
    return sum(outcome is not None and outcome.result is Result.VERIFIED for outcome in outcomes)
