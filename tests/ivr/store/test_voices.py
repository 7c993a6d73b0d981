from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import insert

from ivr.store import Authority, NotFound, Policy, Role, Standing
from ivr.store.errors import RightsLost
from ivr.store.keys import Key
from ivr.store.schema import accounts
from tests.attempts import succeed
from verifier.decision import OperatingPoint
from verifier.errors import InputError


def test_speech_and_consent_come_back_exactly_after_reopening(bench):
    bench.enrol("1234", "047")
    with bench.open() as store:
        (take,), adaptations = store.voices.speech("1234")
        assert store.voices.consent("1234") == bench.consent
    assert (take.digits, adaptations) == ("047", [])
    np.testing.assert_array_equal(take.samples, bench.take("047").samples)


def test_007_is_not_7(bench, store):
    bench.enrol("007")
    assert store.voices.load("7", bench.model) is None
    assert [account.name for account in store.accounts.all()] == ["007"]


@pytest.mark.parametrize("name", ["'; DROP TABLE accounts; --", "<b>=1+1</b>", "Zoë"])
def test_names_stay_text(bench, store, name):
    bench.enrol(name)
    assert store.accounts.get(name).name == name


@pytest.mark.parametrize("name", ["", " 1", "1\r\n2", "1" * 129, 7])
def test_unfit_names_are_refused(store, name):
    with pytest.raises(InputError, match="account's name"):
        store.codes.issue(name)


def test_a_new_model_rebuilds_the_voiceprint_once(bench, store):
    bench.adapt(bench.enrol("1", "12"), "3")
    bench.model.model_id, bench.model.builds = "tally-2", 0
    assert store.voices.load("1", bench.model).voiceprint.model_id == "tally-2"
    assert (bench.built_from("1"), bench.model.builds) == ("123", 1)


def test_a_new_model_that_mishears_a_take_still_rebuilds_the_voiceprint(bench, store):
    store.voices.enrol("1", bench.voice("1", "2", "3"))
    bench.model.model_id, bench.model.mishears = "tally-2", ["2"]
    assert bench.built_from("1") == "13"
    assert len(store.voices.speech("1")[0]) == 3


def test_a_held_enrolment_changes_nothing_until_that_very_one_is_approved(bench, store):
    bench.enrol("1", "11")
    code = store.codes.issue("1").digits
    store.held.hold("1", bench.voice("22"), "voice-differs", Authority(code))
    (reviewed,) = store.held.all()
    assert (bench.built_from("1"), store.codes.check("1", code)) == ("11", False)
    store.held.hold("1", bench.voice("33"), "watchlisted")
    with pytest.raises(InputError, match="no enrolment"):
        store.held.approve("1", reviewed.id, bench.voice("22"))
    held, (take,) = store.held.require("1")
    assert (held.cause, held.consent, take.digits) == ("watchlisted", bench.consent, "33")
    store.held.approve("1", held.id, bench.voice("33"))
    assert (bench.built_from("1"), store.held.all()) == ("33", [])


def test_adaptation_keeps_the_newest_words_and_can_be_dropped(bench, store):
    voice = bench.enrol("1", "0")
    for digit in "1234567":
        bench.adapt(voice, digit * 6)
    assert bench.built_from("1") == "0" + "".join(digit * 6 for digit in "1234567")
    assert [take.digits for take in store.voices.speech("1")[1]] == [digit * 6 for digit in "34567"]
    store.voices.revert("1")
    assert bench.built_from("1") == "0"


def test_a_former_voice_cannot_adapt_or_clear_a_new_enrolment(bench, store):
    former = bench.enrol("1", "11")
    bench.adapt(former, "3")
    bench.enrol("1", "22")
    bench.adapt(former, "4")
    assert bench.built_from("1") == "22"
    assert store.voices.speech("1")[1] == []
    assert not succeed(store, former)


def test_a_revert_wins_over_an_adaptation_in_progress(bench, store):
    voice = bench.enrol("1", "0")
    bench.adapt(voice, "1")
    bench.model.while_building = lambda: store.voices.revert("1")
    bench.adapt(voice, "2")
    assert bench.built_from("1") == "0"


def test_an_enrolment_that_fails_at_its_last_write_changes_nothing(bench, store, monkeypatch):
    bench.enrol("1", "11")
    code = store.codes.issue("1").digits

    def fail(*_, **__):
        raise OSError("disk full")

    with monkeypatch.context() as full:
        full.setattr(store.database, "audit", fail)
        for account, given in (("1", code), ("new", None)):
            with pytest.raises(OSError, match="disk full"):
                bench.enrol(account, "22", given)
    assert bench.built_from("1") == "11"
    assert store.codes.check("1", code)
    assert [(account.name, account.standing) for account in store.accounts.all()] == [("1", Standing.OPEN)]


def test_spellings_that_look_the_same_are_one_account(bench, store):
    composed, decomposed = "Jos\u00e9", "Jose\u0301"
    store.codes.issue(decomposed)
    bench.enrol(composed)
    store.policies.apply(Policy("strict", OperatingPoint(0.0001)))
    store.policies.assign(composed, "strict")
    assert [account.name for account in store.accounts.all()] == [composed]
    assert store.policies.for_attempt(decomposed, "", OperatingPoint()).name == "strict"
    assert succeed(store, store.voices.load(decomposed, bench.model))


def test_accounts_that_were_stored_under_either_spelling_stay_apart_and_are_found(bench, store):
    with store.database.writing() as connection:
        for name in ("Jos\u00e9", "Jose\u0301", "Zoe\u0308"):
            connection.execute(insert(accounts), store.database.new_account(name, Key()))
    assert store.accounts.get("Jos\u00e9").id != store.accounts.get("Jose\u0301").id
    store.codes.issue("Zo\u00eb")
    assert len(store.accounts.all()) == 3


@pytest.mark.parametrize("held", [False, True])
def test_an_enrolment_does_not_bring_back_an_account_that_was_erased_meanwhile(bench, store, held):
    store.accounts.create("1")
    authority = Authority(account_id=store.accounts.get("1").id)
    store.accounts.erase("1")
    with pytest.raises(NotFound, match="erased"):
        voice = bench.voice("1")
        store.held.hold("1", voice, "watchlisted", authority) if held else store.voices.enrol("1", voice, authority)
    assert not store.accounts.all()


@pytest.mark.parametrize("loss", ["removed", "demoted", "revoked", "reissued", "expired"])
def test_nothing_is_saved_for_an_operator_who_has_lost_their_rights(bench, store, loss):
    for name in ("ada", "other"):
        store.users.add(name, Role.ADMINISTRATOR, "correct horse battery")
    store.tokens.issue("ada", Role.ADMINISTRATOR, timedelta(hours=1))
    operator = (store.users if loss in ("removed", "demoted") else store.tokens).all()[0].credential
    store.voices.enrol("1", bench.voice("1"), Authority(operator=operator))
    bench.now += 3600 if loss == "expired" else 1
    if loss == "removed":
        store.users.remove("ada")
    if loss == "demoted":
        store.users.set_role("ada", Role.VIEWER)
    if loss in ("revoked", "reissued"):
        store.tokens.revoke("ada")
    if loss == "reissued":
        store.tokens.issue("ada", Role.ADMINISTRATOR)
    with pytest.raises(RightsLost):
        store.voices.enrol("2", bench.voice("1"), Authority(operator=operator))
    with pytest.raises(RightsLost):
        store.acting_as(operator).accounts.erase("1")
    assert [account.name for account in store.accounts.all()] == ["1"]
