import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from ivr.store import Consent, Store
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from verifier.answer import Take
from verifier.audio import from_pcm
from verifier.derived import Voiceprint


class TallyModel:
    """Its voiceprint lists the digits that it was built from, so a test can see which speech went in."""

    def __init__(self, model_id="tally-1"):
        self.model_id = model_id
        self.builds = 0
        self.while_building = lambda: None

    def enrol(self, takes, adaptations=()):
        self.builds += 1
        self.while_building()
        digits = [int(digit) for take in [*takes, *adaptations] for digit in take.digits]
        return Voiceprint(self.model_id, {"digits": np.array(digits)})


class Bench:
    consent = Consent("I agree to a voiceprint being kept.", "keypad", datetime(2027, 1, 2, tzinfo=UTC))

    def __init__(self, folder):
        self.path = folder / "store.db"
        self.key = Key()
        self.now = 1_800_000_000.0
        self.model = TallyModel()
        self.store = self.open()

    def open(self, key=None):
        return Store(sqlite_url(self.path), key or self.key, clock=lambda: self.now)

    def take(self, digits):
        return Take(from_pcm(np.random.default_rng(int(digits)).bytes(8000)), digits)

    def enrol(self, account, digits="0123456789", code=None):
        self.store.voices.enrol(account, [self.take(digits)], self.model, self.consent, code)
        return self.store.voices.load(account, self.model)

    def built_from(self, account):
        return "".join(map(str, self.store.voices.load(account, self.model).voiceprint.arrays["digits"]))

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.path.parent.iterdir())


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.store.close()


@pytest.fixture
def store(bench):
    return bench.store
