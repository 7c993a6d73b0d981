"""For tests of the console: an installation with users, awkward accounts and calls."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.store import Role
from sim.callers.cast import Cast
from sim.callers.lines import LINES
from sim.callers.speakers import Repertoire
from sim.stage import Stage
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


class AwkwardCast(Cast):
    def account(self, speaker):
        number = self.speakers.index(speaker)
        return AWKWARD[number] if number < len(AWKWARD) else super().account(speaker)


@dataclass
class Site:
    config: Path
    stage: Stage
    cast: Cast

    @classmethod
    def install(cls, folder, ami, speakers, verifier):
        cast = AwkwardCast(speakers, LINES["clean"])
        no_locks = {"max_failures": 1000, "failures_per_hour": 100_000}
        path = install(folder, [ami], cast, verifier, store=no_locks)
        store = open_store(config := read_config(path))
        store.users.add("ada", Role.ADMINISTRATOR, PASSWORD)
        store.users.add("vic", Role.VIEWER, PASSWORD)
        return cls(path, Stage(verifier, store, config.call, PromptSet.load(config.prompts.folder)), cast)

    @property
    def store(self):
        return self.stage.store

    def ring(self, speaker, holder=None, account=None):
        """The same speaker always says the same words in the same way."""
        rng = np.random.default_rng(0)
        caller = self.cast.caller(speaker, holder or speaker, Repertoire(speaker.test, rng), rng)
        caller.request = replace(caller.request, account=account or caller.request.account)
        run_calls(self.stage, [caller])
        return caller.outcome
