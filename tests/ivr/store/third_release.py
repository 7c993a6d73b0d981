"""Wrote `release-0.3/`, once: `python -m tests.ivr.store.third_release`. Never write it again.

It holds what format 0004 added, in a backup with a checksum, and the list of what was revoked after that backup.
"""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from ivr.jobs.enrolment import new_voice
from ivr.settings import DAY
from ivr.store import Consent, Role, Rules, Store
from ivr.store.connection import sqlite_url
from ivr.store.maintenance.backups import back_up
from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
from verifier.engine import Verifier

FOLDER = Path(__file__).parent / "release-0.3"
RULES = Rules(max_failures=2, unused_days=60)


def write():
    FOLDER.mkdir()
    now = WRITTEN_AT - 40 * DAY
    consent = Consent("I agree.", "keypad", datetime.fromtimestamp(now, UTC))
    voice = new_voice(Verifier.load(), read_speakers(SYNTHETIC_WORDS)[0].enrol[::5], consent)[0]
    with (
        TemporaryDirectory() as folder,
        Store(sqlite_url(Path(folder, "store.db")), PUBLIC_KEY, RULES, clock=lambda: now, folders=[FOLDER]) as store,
    ):
        store.voices.enrol("1001", voice)
        store.accounts.create("1002")
        store.tokens.issue("bank", Role.APPLICATION)
        while now < WRITTEN_AT:
            now += DAY
            store.expiry.purge()
        for call_id in ("first", "second"):
            store.attempts.begin("1001", call_id, "047193", "a worker")
        back_up(store, FOLDER / "backup.sqlite")
        store.accounts.erase("1002")
        store.tokens.revoke("bank")


if __name__ == "__main__":
    write()
