import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from ivr.settings import DAY
from ivr.store import Authority, CallRecord, Consent, NewVoice, Rules, Store, Traces
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from tests.postgres import running_postgres
from verifier.audio import from_pcm
from verifier.errors import UnusableTake
from verifier.types import Evidence, Take, Voiceprint


class TallyModel:
    """Its voiceprint lists the digits that it was built from, so a test can see which speech went in."""

    def __init__(self, model_id="tally-1"):
        self.model_id = model_id
        self.builds = 0
        self.mishears = ()
        self.while_building = lambda: None

    def enrol(self, takes, adaptations=()):
        self.builds += 1
        self.while_building()
        for number, take in enumerate(takes, 1):
            if take.digits in self.mishears:
                raise UnusableTake(number, "misheard")
        digits = [int(digit) for take in [*takes, *adaptations] for digit in take.digits]
        return Voiceprint(self.model_id, {"digits": np.array(digits)})

    def adapt_to(self, voiceprint, evidence):
        self.while_building()
        return Voiceprint(self.model_id, {"digits": np.append(voiceprint.arrays["digits"], evidence.arrays["digits"])})


class Bench:
    consent = Consent("I agree to a voiceprint being kept.", "keypad", datetime(2027, 1, 2, tzinfo=UTC))

    def __init__(self, folder, url=None):
        self.path = folder / "store.db"
        self.url = url or sqlite_url(self.path)
        self.key = Key()
        self.folders = [folder]
        self.now = 1_800_000_000.0
        self.model = TallyModel()
        self.store = self.open()

    def open(self, key=None, **rules):
        return Store(self.url, key or self.key, Rules(**rules), clock=lambda: self.now, folders=self.folders)

    def live(self, days, store=None):
        """Time passes, with a purge every day."""
        for _ in range(days):
            self.now += DAY
            (store or self.store).expiry.purge()

    def names(self):
        return [account.name for account in self.store.accounts.all()]

    def take(self, digits):
        return Take(from_pcm(np.random.default_rng(int(digits)).bytes(8000)), digits)

    def voice(self, *digits):
        takes = [self.take(each) for each in digits]
        return NewVoice(takes, self.model.enrol(takes), b"0" + bytes(400), self.consent)

    def enrol(self, account, digits="0123456789", code=None):
        self.store.voices.enrol(account, self.voice(digits), Authority(code))
        return self.store.voices.load(account, self.model)

    def adapt(self, voice, digits, store=None):
        evidence = Evidence(self.model.model_id, {"digits": np.array([int(digit) for digit in digits])})
        (store or self.store).voices.adapt(voice, [self.take(digits)], evidence, self.model)

    def call(self, call_id, account, store=None, digits=6, **traces):
        evidence = Evidence(self.model.model_id, {"sums": np.arange(4000.0), "digits": np.array(digits)})
        call = CallRecord(call_id, account, "verify", "verified", "voice-matched", {"heard": "918273"}, evidence)
        (store or self.store).calls.record(call, Traces(**traces))

    def built_from(self, account):
        return "".join(map(str, self.store.voices.load(account, self.model).voiceprint.arrays["digits"]))

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.path.parent.iterdir())


@pytest.fixture(scope="package")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def bench(request, tmp_path):
    bench = Bench(tmp_path, request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None)
    yield bench
    bench.store.close()


@pytest.fixture
def store(bench):
    return bench.store
