"""Whole calls under policies from the store."""

from dataclasses import replace

import pytest

from ivr.session.actions import Play
from ivr.store import Policy
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.scripted_session import prompts
from tests.whole_calls import enrolled, speakers_in, turns
from verifier.decision import OperatingPoint


@pytest.fixture
def harness(verifier):
    with enrolled(verifier, speakers_in(SYNTHETIC_WORDS), lockouts=True, adapt=True) as harness:
        yield harness


def ring(harness, speaker=0, **asked):
    caller = harness.caller(harness.speakers[speaker], harness.speakers[0], line="clean")
    caller.request = replace(caller.request, **asked)
    harness.ring(caller)
    return caller


def test_a_call_follows_the_policy_that_it_names_and_records_it(harness, verifier):
    store = harness.backend.store
    store.policies.apply(transfer := Policy("transfer", OperatingPoint(0.0005, 9, 12)))
    outcomes = [ring(harness, policy=name).outcome for name in ("", "transfer")]
    assert [(outcome.result, outcome.digits) for outcome in outcomes] == [("verified", 6), ("verified", 9)]
    details = store.calls.get(outcomes[1].call_id).details
    assert (details["policy"], details["looks"]) == ("transfer", [[9, pytest.approx(outcomes[1].score, abs=1e-4)]])
    assert details["threshold"] == pytest.approx(verifier.model.calibration.threshold(transfer.point), abs=1e-4)


def test_a_misspelt_policy_verifies_nobody_and_locks_nobody(harness):
    outcome = ring(harness, policy="tranfser").outcome
    assert (outcome.result, outcome.reason) == ("error", "unknown-policy")
    assert harness.backend.store.accounts.get("1001").failures == 0


def test_in_shadow_mode_calls_are_scored_and_nobody_is_verified_or_told(harness):
    store = harness.backend.store
    store.policies.apply(Policy("default", OperatingPoint(), shadow=True))
    impostor, holder = ring(harness, 1), ring(harness)
    for caller, reason in ((impostor, "voice-differs"), (holder, "voice-matched")):
        call = store.calls.get(caller.outcome.call_id)
        assert (caller.outcome.result, call.result, call.reason) == ("shadow", "shadow", reason)
        assert [action.text for _, action in caller.transcript if isinstance(action, Play)][-1] == prompts().texts[
            "wait"
        ]
    account = store.accounts.get("1001")
    assert (account.verified_at, account.failures, store.voices.speech("1001")[1]) == (None, 0, [])
    with store.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT sum(failures) FROM guesses WHERE source = ''").scalar() == 1


def test_an_accounts_own_policy_does_not_show_that_it_exists(harness):
    store = harness.backend.store
    store.policies.apply(Policy("long", OperatingPoint(0.001, 8, 8)))
    for account in ("1001", "1002"):
        store.policies.assign(account, "long")
    callers = [ring(harness, 1, account=account) for account in ("1001", "9999")]
    assert [sum(turn.check == "match" for turn in turns(caller)) for caller in callers] == [8, 8]
