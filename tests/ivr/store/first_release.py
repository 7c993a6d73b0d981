"""Wrote the store in `release-0.1/`, once: `python -m tests.ivr.store.first_release`. Never write it again."""

from pathlib import Path

from ivr.jobs.enrolment import new_voice
from ivr.settings import CallSettings
from ivr.store import Rules, Store
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from sim.backend import Backend
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from tests.scripted_session import prompts
from tests.whole_calls import Harness
from verifier.engine import Verifier

FOLDER = Path(__file__).parent / "release-0.1"
WRITTEN_AT = 1_798_761_600.0
PUBLIC_KEY = Key(bytes(range(32)))  # it guards only synthetic voices


def write():
    FOLDER.mkdir()
    verifier, population = Verifier.load(), Population(read_speakers(SYNTHETIC_WORDS), LINES["clean"])
    john, cori = population.speakers
    with Store(
        sqlite_url(FOLDER / "store.sqlite"), PUBLIC_KEY, Rules(audio_days=30), clock=lambda: WRITTEN_AT
    ) as store:
        harness = Harness(Backend(verifier, store, CallSettings(enrol_takes=2), prompts()), population)
        harness.ring(harness.enroller(john, population.account(john)))
        harness.ring(harness.caller(john))
        harness.ring(fraud := harness.caller(cori, john))
        store.watchlist.mark(fraud.request.call_id, "fraud")
        consent = store.voices.consent(population.account(john))
        store.held.hold("1002", new_voice(verifier, cori.enrol[::5], consent)[0], "watchlisted")
        store.codes.issue("1003")


if __name__ == "__main__":
    write()
