"""For tests of the console: an installation with users, awkward accounts and calls."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.store import Role
from sim.backend import Backend
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire
from sim.transports.memory import run_calls
from tests.serving import install

PASSWORD = "correct horse battery"
AWKWARD = [
    "<img src=x onerror=\"document.title='run'\">",
    "=1+1",
    'O\'Neil, "Zoë" & co',
    "../a/b?c=d#e %41+",
    "</script>{{ 7*7 }}",
]


class AwkwardCast(Population):
    def account(self, speaker):
        number = self.speakers.index(speaker)
        return AWKWARD[number] if number < len(AWKWARD) else super().account(speaker)


@dataclass
class Site:
    config: Path
    backend: Backend
    population: Population

    @classmethod
    def install(cls, folder, ami, speakers, verifier):
        population = AwkwardCast(speakers, LINES["clean"])
        no_locks = {"max_failures": 1000, "failures_per_hour": 100_000}
        path = install(folder, [ami], population, verifier, store=no_locks)
        store = open_store(config := read_config(path))
        store.users.add("ada", Role.ADMINISTRATOR, PASSWORD)
        store.users.add("vic", Role.VIEWER, PASSWORD)
        return cls(path, Backend(verifier, store, config.call, PromptSet.load(config.prompts.folder)), population)

    @property
    def store(self):
        return self.backend.store

    def ring(self, speaker, holder=None, account=None):
        """The same speaker always says the same words in the same way."""
        rng = np.random.default_rng(0)
        caller = self.population.caller(speaker, holder or speaker, Repertoire(speaker.test, rng), rng)
        caller.request = replace(caller.request, account=account or caller.request.account)
        run_calls(self.backend, [caller])
        return caller.outcome
