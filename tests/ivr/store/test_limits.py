"""Codes and locks, also with several servers on one database."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ivr.store import Authority, CodeSpent, Standing
from tests.attempts import begin, succeed


def from_many_servers(bench, act, count=12):
    def run(_):
        with bench.open() as store:
            return act(store)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_a_code_survives_a_dropped_call_but_enrols_once(bench, store):
    code = store.codes.issue("1").digits
    assert all(store.codes.check("1", code) for _ in range(10))
    bench.enrol("1", "11", code)
    assert not store.codes.check("1", code)
    with pytest.raises(CodeSpent):
        bench.enrol("1", "22", code)
    assert bench.built_from("1") == "11"


def test_a_code_is_for_one_account_and_the_newest_replaces_it(bench, store):
    first, other = store.codes.issue("1").digits, store.codes.issue("2").digits
    assert not store.codes.check("1", other)
    assert not store.codes.check("unknown", first)
    second = store.codes.issue("1").digits
    with pytest.raises(CodeSpent):
        bench.enrol("1", code=first)
    assert store.codes.check("1", second)


def test_a_code_expires(bench, store):
    code = store.codes.issue("1", timedelta(minutes=1)).digits
    bench.now += 59
    assert store.codes.check("1", code)
    bench.now += 1
    assert not store.codes.check("1", code)
    assert store.accounts.get("1").code_expires_at is None


@pytest.mark.parametrize(("guesses", "usable"), [(4, True), (5, False)])
def test_five_wrong_guesses_void_a_code(bench, store, guesses, usable):
    code = store.codes.issue("1").digits
    assert not any(from_many_servers(bench, lambda server: server.codes.check("1", "0"), guesses))
    assert store.codes.check("1", code) is usable


def test_of_parallel_enrolments_with_one_code_one_is_saved(bench, store):
    code = store.codes.issue("1").digits

    def enrol(server):
        try:
            server.voices.enrol("1", bench.voice("1"), Authority(code))
        except CodeSpent:
            return False
        return True

    assert sum(from_many_servers(bench, enrol)) == 1


def test_parallel_attempts_get_five_tries_in_all(bench, store):
    bench.enrol("1")
    standings = from_many_servers(bench, lambda server: begin(server, "1"))
    assert (standings.count(Standing.OPEN), standings.count(Standing.LOCKED)) == (5, 7)
    assert store.accounts.get("1").standing is Standing.LOCKED
    store.attempts.unlock("1")
    assert begin(store, "1") is Standing.OPEN


def test_success_at_the_fifth_try_clears_the_count(bench, store):
    voice = bench.enrol("1")
    assert {begin(store, "1") for _ in range(5)} == {Standing.OPEN}
    assert succeed(store, voice)
    assert store.accounts.get("1").failures == 0


def test_unknown_and_unenrolled_accounts_have_no_attempts(store):
    store.codes.issue("1")
    assert {begin(store, "1"), begin(store, "2")} == {Standing.NOT_ENROLLED}
    assert len(store.accounts.all()) == 1


def test_each_failure_after_a_lock_doubles_it_on_every_server(bench, store):
    bench.enrol("1")
    for _ in range(4):
        begin(store, "1")
    for minutes in (15, 30, 60, 120):
        assert from_many_servers(bench, lambda server: begin(server, "1"), 4).count(Standing.OPEN) == 1
        bench.now += 60 * minutes - 1
        assert begin(store, "1") is Standing.LOCKED
        assert store.accounts.get("1").locked_until.timestamp() == bench.now + 1
        bench.now += 1
    store.attempts.unlock("1")
    assert [begin(store, "1") for _ in range(6)] == [Standing.OPEN] * 5 + [Standing.LOCKED]


def test_a_failing_caller_id_is_slowed_alone_and_is_forgiven(bench, store):
    for number in range(10):
        assert store.guesses.wait("555") == 0
        bench.call(f"call-{number}", "unknown", failed_guesses=1, caller_id="555")
    assert (store.guesses.wait("555"), store.guesses.wait("556"), store.guesses.wait()) == (5, 0, 0)
    bench.now += 3600
    store.expiry.purge()
    assert store.guesses.wait("555") == 0


def test_forged_caller_ids_raise_an_alert_and_slow_everyone_but_not_for_long(bench, store, caplog):
    numbers = iter(range(8))
    from_many_servers(
        bench, lambda server: bench.call(n := str(next(numbers)), None, server, failed_guesses=25, caller_id=n), 8
    )
    assert store.guesses.wait("new") == 5
    assert [entry.action for entry in store.audit.entries()].count("alert") == 1
    assert "200 failed guesses" in caplog.text
    bench.call("flood", None, failed_guesses=100_000)
    assert store.guesses.wait("new") == 15


def test_a_decoy_is_another_enrolled_account_and_always_the_same(bench, store):
    bench.enrol("1")
    store.codes.issue("unenrolled")
    assert (store.voices.decoy("1"), store.voices.decoy("unknown")) == (None, "1")
    bench.enrol("2")
    assert (store.voices.decoy("1"), store.voices.decoy("2")) == ("2", "1")
    decoys = [store.voices.decoy(f"9{number}") for number in range(10)]
    assert set(decoys) <= {"1", "2"}
    assert decoys == [store.voices.decoy(f"9{number}") for number in range(10)]
