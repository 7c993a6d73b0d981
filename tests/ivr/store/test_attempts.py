from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ivr.results import Purpose
from ivr.settings import DAY
from ivr.store import Standing
from ivr.store.attempts import ABANDONED_AFTER, Count
from ivr.store.guesses import is_withheld
from tests.attempts import begin, end, succeed


def actions(store):
    return [entry.action for entry in store.audit.entries()]


def test_withdrawn_attempts_never_lock(bench, store):
    bench.enrol("1")
    for _ in range(4):
        begin(store, "1")
    for call in "abcdefg":
        assert store.attempts.begin("1", call, "123456")[0] is Standing.OPEN
        end(store, "1", call, Count.WITHDRAWN)
    account = store.accounts.get("1")
    assert (account.standing, account.failures) == (Standing.OPEN, 4)
    assert "locked" not in actions(store)


@pytest.mark.parametrize("account", ["open", "locked", "unknown"])
def test_only_an_attempt_that_counts_brings_new_digits(bench, store, account):
    bench.enrol("open"), bench.enrol("locked")
    for _ in range(5):
        begin(store, "locked")
    asked = []
    for call, ending in zip("1234", [Count.WITHDRAWN, Count.WITHDRAWN, Count.FAILED, Count.FAILED], strict=True):
        asked.append(store.attempts.begin(account, call, call * 6)[1])
        end(store, account, call, ending)
    assert asked == ["111111", "111111", "111111", "444444"]
    assert store.accounts.get("locked").failures == 5


@pytest.mark.parametrize("bench", ["sqlite"], indirect=True)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([None, None, Count.WITHDRAWN, Count.WITHDRAWN, Count.FAILED]), max_size=40))
def test_no_order_of_calls_and_withdrawals_shows_more_than_five_prompts(bench, store, steps):
    bench.enrol(account := str(len(store.accounts.all())), "1")
    prompts, under_way = set(), []
    for number, ending in enumerate(steps):
        if ending is None:
            standing, digits = store.attempts.begin(account, call := f"{account}-{number}", str(number))
            under_way.append(call)
            prompts |= {digits} if standing is Standing.OPEN else set()
        elif under_way:
            end(store, account, under_way.pop(0), ending)
    assert len(prompts) <= 5


def test_the_attempts_of_a_dead_worker_are_taken_off_the_count(bench, store):
    bench.enrol("1")
    for call in "abcde":
        store.attempts.begin("1", call, "123456", "other" if call == "a" else "dead")
    assert (store.attempts.recover("dead"), store.attempts.recover("dead"), store.attempts.recover()) == (4, 0, 0)
    assert (store.accounts.get("1").standing, store.accounts.get("1").failures) == (Standing.OPEN, 1)
    bench.now += ABANDONED_AFTER + 1
    assert (store.attempts.recover(), store.accounts.get("1").failures) == (1, 0)


def test_a_lock_is_audited_when_its_attempt_has_failed(bench, store):
    bench.enrol("1")
    for call in "abcdef":
        assert ("locked" in actions(store)) == (call == "f")
        store.attempts.begin("1", call)
        end(store, "1", call, Count.FAILED)
    assert [entry.call_id for entry in store.audit.entries() if entry.action == "locked"] == ["e"]


def test_an_unanswered_challenge_is_recorded_and_stays_counted(bench, store):
    bench.enrol("1")
    store.attempts.begin("1", "call")
    store.challenges.put("1", Purpose.VERIFY, {"call_id": "call", "caller_id": ""}, 120)
    store.challenges.expire()
    assert actions(store)[-1] == "challenge-issued"
    bench.now += ABANDONED_AFTER + 1
    store.challenges.expire()
    store.attempts.recover()
    entry = store.audit.entries()[-1]
    assert (entry.action, entry.call_id, entry.detail) == ("verify", "call", "no-input timed-out")
    assert store.accounts.get("1").failures == 1


def test_a_lock_that_a_fast_clock_set_ends_with_the_correction(bench, store):
    bench.enrol("1")
    bench.now += 1100 * DAY
    for _ in range(5):
        begin(store, "1")
    bench.now -= 1100 * DAY
    assert store.browse.overview().locked == 0
    assert [begin(store, "1") for _ in range(2)] == [Standing.OPEN, Standing.LOCKED]
    assert store.browse.overview().locked == 1


@pytest.mark.parametrize("in_shadow", [False, True])
def test_a_match_is_use_and_a_slow_clock_does_not_undo_it(bench, store, in_shadow):
    voice, latest = bench.enrol("1"), bench.now + DAY
    for bench.now in (latest, latest - 1100 * DAY):
        succeed(store, voice, in_shadow)
    with store.database.reading() as connection:
        assert store.database.require(connection, "1").row["used_at"] == latest
    assert (store.accounts.get("1").verified_at is None) == in_shadow


@pytest.mark.parametrize(
    "caller_id", ["", "anonymous", "Restricted", "Numéro masqué", "0000000000", "+266696687", "anonymous@host.invalid"]
)
def test_withheld_numbers_are_not_one_caller(caller_id):
    assert is_withheld(caller_id)


def test_withheld_callers_do_not_slow_one_another(bench, store):
    for caller_id in ("anonymous", "+15550100", "ada@example.org", "2001:db8::1"):
        bench.call(caller_id, None, failed_guesses=21, caller_id=caller_id)
        assert bool(store.guesses.wait(caller_id)) == (caller_id != "anonymous")


@pytest.mark.parametrize("account", ["enrolled", "not enrolled", "unknown"])
def test_digits_that_were_fished_for_during_a_lock_are_not_asked_after_it(bench, store, account):
    def call(digits, ending):
        asked = store.attempts.begin(account, call_id := str(uuid4()), digits)[1]
        end(store, account, call_id, ending)
        return asked

    bench.enrol("enrolled")
    store.accounts.create("not enrolled")
    for _ in range(5):
        call("1", Count.FAILED)
    for minutes in (15, 30):
        assert [call(digits, Count.FAILED) for digits in "234"] == ["2", "3", "4"]
        call("5", Count.WITHDRAWN)
        bench.now += 60 * minutes - 1
        assert call("6", Count.WITHDRAWN) == "5"
        bench.now += 2
        assert [call("7", Count.WITHDRAWN), call("8", Count.FAILED)] == ["7", "7"]
        assert call("9", Count.FAILED) == "5"


def test_an_attempt_that_was_taken_for_abandoned_counts_when_it_fails(bench, store):
    bench.enrol("1")
    for call in "abcde":
        store.attempts.begin("1", call, "123456", "draining")
        store.attempts.recover("draining")
        end(store, "1", call, Count.FAILED)
    assert (store.attempts.standing("1"), actions(store)[-1]) == (Standing.LOCKED, "locked")
