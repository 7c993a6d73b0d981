"""Wrote `release-0.2/store.sqlite`, once: `python -m tests.ivr.store.second_release`. Never write it again.

It holds what format 0003 added.
"""

from datetime import UTC, datetime
from pathlib import Path

from ivr.jobs.enrolment import new_voice
from ivr.store import Consent, Store
from ivr.store.connection import sqlite_url
from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
from verifier.engine import Verifier

STORE = Path(__file__).parent / "release-0.2" / "store.sqlite"


def write():
    STORE.parent.mkdir()
    verifier, john = Verifier.load(), read_speakers(SYNTHETIC_WORDS)[0]
    consent, later = Consent("I agree.", "keypad", datetime.fromtimestamp(WRITTEN_AT, UTC)), john.test[3:12:3]
    with Store(sqlite_url(STORE), PUBLIC_KEY, clock=lambda: WRITTEN_AT) as store:
        store.voices.enrol("1001", new_voice(verifier, john.enrol[::5], consent)[0])
        evidence = verifier.measure([verifier.hear(take.samples, take.digits) for take in later])
        store.voices.adapt(store.voices.load("1001", verifier), later, evidence, verifier)


if __name__ == "__main__":
    write()
