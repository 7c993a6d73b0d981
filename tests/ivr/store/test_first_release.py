"""A store written by release 0.1, from the synthetic voices. Every later release must pass these with it unchanged."""

import shutil
from dataclasses import replace

import pytest

from ivr.admin.export import export_account
from ivr.jobs.enrolment import approve_enrolment
from ivr.settings import CallSettings
from ivr.store import Store
from ivr.store.connection import sqlite_url
from sim.backend import Backend
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.ivr.store.first_release import FOLDER, PUBLIC_KEY, WRITTEN_AT
from tests.scripted_session import prompts
from tests.whole_calls import Harness, speakers_in
from verifier.engine import Verifier
from verifier.fraud.replay import REUSED, reuse_score, word_spectrograms


@pytest.fixture
def store(tmp_path):
    copy = shutil.copyfile(FOLDER / "store.sqlite", tmp_path / "store.db")
    with Store(sqlite_url(copy), PUBLIC_KEY, clock=lambda: WRITTEN_AT + 60, create=False) as store:
        yield store


def test_all_that_it_holds_can_be_read(store):
    assert [(account.name, account.failures) for account in store.accounts.all()] == [
        ("1001", 1),
        ("1002", 0),
        ("1003", 0),
    ]
    assert "thirty days" in store.voices.consent("1001").wording
    assert [sum(len(take.digits) for take in takes) for takes in store.voices.speech("1001")] == [20, 6]
    calls = {call.result: call for call in store.calls.of("1001")}
    assert set(calls) == {"enrolled", "verified", "rejected"}
    assert calls["verified"].details["turns"][0]["words"][0]["score"] > 0
    assert len(store.calls.audio(calls["verified"].call_id)) == 6
    assert len(store.calls.fingerprints("1001")) == 32 * 401
    assert [entry.call_id for entry in store.watchlist.all()] == [calls["rejected"].call_id]
    assert len(export_account(store, "1001")) > 100_000


def test_its_fingerprints_still_match_their_speech(store, verifier):
    answers = [verifier.hear(take.samples, take.digits) for take in store.voices.speech("1001")[0][:6]]
    assert reuse_score(word_spectrograms(answers), store.calls.fingerprints("1001")) > 3 * REUSED


def test_its_adapted_words_stay_until_newer_ones_push_them_out(store, verifier):
    voice, (enrolment, former) = store.voices.load("1001", verifier), store.voices.speech("1001")
    evidence = verifier.measure([verifier.hear(enrolment[0].samples, enrolment[0].digits)])
    store.voices.adapt(voice, enrolment, evidence, verifier)
    kept = store.voices.speech("1001")[1]
    assert [take.samples.sum() for take in kept] == [take.samples.sum() for take in [*former, *enrolment]]
    store.voices.adapt(voice, former, evidence, verifier)
    assert [take.digits for take in store.voices.speech("1001")[1]] == [take.digits for take in [*kept, *former][2:]]


def test_its_voiceprints_are_rebuilt_under_a_new_model(store, verifier):
    later = Verifier(replace(verifier.model, id="a later model"))
    approve_enrolment(later, store, "1002", store.held.all()[0].id)
    backend = Backend(later, store, CallSettings(refuse_replays=False), prompts())
    harness = Harness(backend, Population(speakers_in(SYNTHETIC_WORDS), LINES["clean"]))
    john, cori = harness.speakers
    assert [harness.ring(harness.caller(speaker, john)) for speaker in (john, cori)] == ["verified", "rejected"]
    assert {store.voices.load(name, later).voiceprint.model_id for name in ("1001", "1002")} == {"a later model"}
