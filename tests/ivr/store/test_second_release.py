"""A store written by release 0.2.0. Every later release must pass this with it unchanged."""

import shutil
from dataclasses import replace

from ivr.store import Store
from ivr.store.connection import sqlite_url
from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
from tests.ivr.store.second_release import STORE
from verifier.engine import Verifier
from verifier.fraud.replay import REUSED, reuse_score, word_spectrograms


def test_its_adapted_words_and_fingerprints_serve_a_new_model(tmp_path, verifier):
    copy, later = shutil.copyfile(STORE, tmp_path / "store.db"), Verifier(replace(verifier.model, id="a later model"))
    with Store(sqlite_url(copy), PUBLIC_KEY, clock=lambda: WRITTEN_AT + 60, create=False) as store:
        enrolment, adapted = store.voices.speech("1001")
        assert ["".join(take.digits for take in takes) for takes in (enrolment, adapted)] == ["0123456789", "123"]
        answers = [later.hear(take.samples, take.digits) for take in enrolment]
        assert reuse_score(word_spectrograms(answers), store.calls.fingerprints("1001")) > 3 * REUSED
        evidence = later.measure([later.hear(take.samples, take.digits) for take in adapted])
        rebuilt = store.voices.load("1001", later).voiceprint
        assert later.score(rebuilt, evidence) > later.score(later.enrol(enrolment), evidence)
