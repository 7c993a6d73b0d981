"""Whole calls in memory, with the real verifier and store."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ivr.results import Purpose
from ivr.session.actions import Heard
from ivr.settings import CallSettings
from sim.backend import Backend, scratch_backend
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, read_speakers
from sim.transports.memory import run_calls
from verifier.decision import OperatingPoint

speakers_in = cache(read_speakers)
LENIENT = OperatingPoint(false_accept_rate=0.02)
VOICES = ["synthetic", "real"]


def speakers_for(request):
    """For a fixture whose parameters are VOICES."""
    if request.param == "synthetic":
        return speakers_in(SYNTHETIC_WORDS)
    return speakers_in(request.getfixturevalue("corpus") / "dev" / "words.csv")[::5]


@dataclass
class Harness:
    backend: Backend
    population: Population

    @property
    def speakers(self):
        return self.population.speakers

    def caller(self, speaker, holder=None, line="landline", seed=0, **changes):
        rng = np.random.default_rng([seed, self.speakers.index(speaker)])
        population = replace(self.population, line=LINES.get(line, line))
        return replace(population.caller(speaker, holder or speaker, Repertoire(speaker.test, rng), rng), **changes)

    def enroller(self, speaker, account, **changes):
        caller = self.caller(speaker, **{"say": Repertoire(speaker.enrol, np.random.default_rng(0)).say, **changes})
        caller.request = replace(caller.request, purpose=Purpose.ENROL, account=account, vouched=True)
        return caller

    def ring(self, caller, **settings):
        run_calls(replace(self.backend, settings=replace(self.backend.settings, **settings)), [caller])
        return caller.outcome.result

    def assert_holders_get_through(self, make_caller, **settings):
        """This tests the call and not the model, so the policy is lenient, and one real caller may be turned away."""
        results = [self.ring(make_caller(speaker), operating_point=LENIENT, **settings) for speaker in self.speakers]
        assert results.count("verified") >= len(results) - len(results) // 5, results


@contextmanager
def enrolled(verifier, speakers, lockouts=False, adapt=False, refuse_replays=False):
    with scratch_backend(verifier, CallSettings(adapt=adapt, refuse_replays=refuse_replays), lockouts) as backend:
        population = Population(speakers, LINES["clean"])
        population.enrol(backend)
        yield Harness(backend, population)


def turns(caller):
    return [action for _, action in caller.transcript if isinstance(action, Heard)]


def rewire(caller, wire):
    """`wire` maps each of the caller's frames to the audio that arrives in its place."""
    exchange = caller.exchange

    def altered(received):
        pcm, key = exchange(received)
        return wire(pcm), key

    caller.exchange = altered
    return caller
