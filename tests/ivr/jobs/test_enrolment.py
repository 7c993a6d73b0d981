import io
import zipfile
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from ivr.admin.export import export_account
from ivr.jobs.enrolment import approve_enrolment, new_voice, submit_enrolment
from ivr.jobs.watchlist import watched_call
from ivr.store import Authority, CallRecord, Consent, NewVoice, Rules, Store, Traces
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.engine import Verifier
from verifier.fraud.lineup import line_up
from verifier.local_cohort import LocalCohort, localised
from verifier.types import Evidence

CONSENT = Consent("I agree.", "keypad", datetime.now(UTC))


def measured(verifier, takes):
    return verifier.measure([verifier.hear(take.samples, take.digits) for take in takes])


@pytest.fixture(scope="module")
def words():
    """Three calls by each of two speakers, with every digit in each."""
    return [[speaker.enrol[call::5] for call in range(3)] for speaker in speakers_in(SYNTHETIC_WORDS)]


@pytest.fixture
def store(tmp_path):
    with Store.scratch(tmp_path, Rules(audio_days=1)) as store:
        yield store


def ring(verifier, store, account, takes, reason="voice-differs"):
    """The call's id is its account."""
    evidence = measured(verifier, takes)
    store.voices.enrol(account, NewVoice(takes, verifier.voiceprint_from(evidence), b"", CONSENT))
    store.calls.record(CallRecord(account, account, "verify", "verified", reason, {}, evidence), Traces(audio=takes))


@pytest.fixture
def flagged(verifier, store, words):
    ring(verifier, store, "fraud", words[0][0])
    assert store.watchlist.mark("fraud", "fraud")
    return lambda model: [watched_call(model, store, measured(model, own[1]), accepted=False) for own in words]


def test_a_watched_voice_is_still_known_after_dopline_adapt(verifier, words, flagged):
    voices = [verifier.voiceprint_from(measured(verifier, takes)) for own in words for takes in own]
    assert flagged(verifier) == flagged(localised(verifier, LocalCohort(voices), 1)) == ["fraud", None]


def test_a_new_model_measures_a_watched_voice_again_from_its_audio(verifier, store, flagged):
    assert store.watchlist.all()[0].is_active("later")
    assert flagged(Verifier(replace(verifier.model, id="later"))) == ["fraud", None]
    assert store.watchlist.mark("fraud", "fraud")
    assert [entry.model_id for entry in store.watchlist.all()] == ["later"]


def test_nobody_is_flagged_by_a_model_that_finds_all_the_holders_alike(verifier, store, words, flagged):
    for account in range(8):
        ring(verifier, store, str(account), words[0][2], "voice-matched")
    assert flagged(verifier) == [None, None]


def damage(store, table, column):
    with store.database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {table} SET {column} = x'00'")


def test_a_damaged_entry_on_the_watchlist_fails_no_call(verifier, store, flagged, caplog):
    damage(store, "watchlist", "sealed_evidence")
    assert flagged(verifier) == [None, None]
    assert "call fraud cannot be watched for" in caplog.text


def test_an_account_whose_voice_cannot_be_opened_can_enrol_again_through_an_operator(verifier, store, words):
    ring(verifier, store, "1", words[0][0])
    damage(store, "voice_parts", "sealed")
    assert (
        submit_enrolment(verifier, store, "1", *new_voice(verifier, words[0][1], CONSENT), Authority())
        == "voice-differs"
    )
    approve_enrolment(verifier, store, "1", store.held.all()[0].id)
    assert store.voices.load("1", verifier)


def test_an_export_holds_a_watched_voice_after_its_call_has_gone(verifier, store, flagged):
    with store.database.writing() as connection:
        connection.exec_driver_sql("DELETE FROM calls")
    with zipfile.ZipFile(io.BytesIO(export_account(store, "fraud"))) as archive:
        assert Evidence.from_bytes(archive.read("watchlist/1.safetensors")).arrays["digits"] == 10


@pytest.mark.parametrize("system", ["gmm", "hasas"])
def test_other_systems_do_not_match_everyone(corpus, system):
    """They once had a bonus that suited only `dop`, and flagged from 35% to 90% of innocent callers."""
    verifier, men = Verifier.load(system=system), speakers_in(corpus / "dev" / "words.csv")[-6:]
    calls = [measured(verifier, list({take.digits: take for take in man.test}.values())[:6]) for man in men]
    scores = np.array([line_up(verifier, calls).scores(call) for call in calls])
    assert (scores[~np.eye(6, dtype=bool)] > 1.9).sum() <= 2


def test_an_attempt_with_no_scored_frame_matches_nobody(verifier, words):
    call = measured(verifier, words[0][0])
    empty = Evidence(call.model_id, {name: array * 0 for name, array in call.arrays.items()})
    assert line_up(verifier, [empty, call]).scores(empty).max() < 0
    assert line_up(verifier, [empty]).scores(call)[0] < 0
