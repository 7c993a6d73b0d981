"""Wrote `release-0.1/backup.sqlite`, once, run as a script against commit 1a5b20b. Never write it again.

It fills the tables of format 0002, which `store.sqlite` is too old to have.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

BACKUP = Path(__file__).parent / "release-0.1" / "backup.sqlite"
PASSWORD = "a public password"
LOGIN, CHALLENGE = "HN1JbaHPH6KEwYRkeelI9AwfuFfVCRFKwJRIC4aQNzs", "Bi3hYtf-Nydkhyuj2soDg9JWsZX0piCZ"
TOKEN = "dopline_mQopHb5x1JsaxjJwWdgkEUp0dfLs-KFQzIZ5pDjJwE0"


def write():
    """Prints the three secrets above, which open nothing but this file."""
    from ivr.jobs.enrolment import new_voice
    from ivr.results import Purpose
    from ivr.store import Consent, LoginRefused, Policy, Role, Store
    from ivr.store.connection import sqlite_url
    from ivr.store.local_model import Fit
    from ivr.store.maintenance import back_up
    from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
    from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
    from verifier.decision import OperatingPoint
    from verifier.engine import Verifier

    verifier, takes = Verifier.load(), read_speakers(SYNTHETIC_WORDS)[0].enrol[::5]
    consent = Consent("I agree.", "keypad", datetime.fromtimestamp(WRITTEN_AT, UTC))
    with (
        TemporaryDirectory() as folder,
        Store(sqlite_url(Path(folder, "store.db")), PUBLIC_KEY, clock=lambda: WRITTEN_AT) as store,
    ):
        store.voices.enrol("1001", new_voice(verifier, takes, consent)[0])
        store.policies.apply(Policy("transfer", OperatingPoint(0.0001, 8, 16)))
        store.policies.assign("1001", "transfer")
        store.score_file.replace({"scores": np.arange(3.0)})
        store.local_model.save("a model", Fit(store.local_model.members(1), 0.5))
        store.users.add("admin", Role.ADMINISTRATOR, PASSWORD)
        print("login", store.logins.open("admin", PASSWORD, "192.0.2.1"))
        for _ in range(5):
            with suppress(LoginRefused):
                store.logins.open("guessed", PASSWORD, "192.0.2.1")
        print("token", store.tokens.issue("bank", Role.APPLICATION))
        print("challenge", store.challenges.put("1001", Purpose.VERIFY, {"prompts": ["047193"]}, 120)[0])
        back_up(store, BACKUP)


if __name__ == "__main__":
    write()
