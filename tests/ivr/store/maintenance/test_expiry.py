"""Unused accounts are erased on time, and by no accident."""

import random
from datetime import timedelta

import pytest
from sqlalchemy import text

from ivr.service.upkeep import Upkeep
from ivr.settings import DAY
from ivr.store import Conflict
from ivr.store.maintenance.running_clock import RunningClock
from tests.attempts import begin, succeed

PERIOD = 60
sqlite_only = pytest.mark.parametrize("bench", ["sqlite"], indirect=True)


@pytest.fixture
def store(bench):
    bench.store.close()
    bench.store = bench.open(unused_days=PERIOD)
    bench.enrol("idle")
    bench.store.expiry.purge()
    return bench.store


def actions(store, account_id):
    return [entry.action for entry in store.audit.entries(account_id) if entry.action.startswith("expir")]


def rows(store, table):
    with store.database.reading() as connection:
        return connection.scalar(text(f"SELECT count(*) FROM {table}"))


def test_an_unused_account_is_announced_ahead_and_erased_on_its_day_unless_it_is_used_or_kept(bench, store):
    voice, _, _ = (bench.enrol(name) for name in ("used", "kept", "invited"))
    ids, date = {account.name: account.id for account in store.accounts.all()}, bench.now + PERIOD * DAY
    bench.live(29)
    assert store.accounts.expiring() == []
    bench.live(1)
    assert [account.expires_at.timestamp() for account in store.accounts.expiring()] == [date] * 4
    bench.live(29)
    succeed(store, voice)
    store.expiry.keep("kept")
    store.codes.issue("invited", timedelta(days=2))
    begin(store, "idle")  # anyone can fail, so that is no use
    assert (store.accounts.get("used").expires_at, len(bench.names())) == (None, 4)
    bench.live(1)
    assert bench.names() == ["invited", "kept", "used"]
    assert [actions(store, ids[name])[1:] for name in ("idle", "used", "kept")] == [
        ["expired"],
        ["expiry-withdrawn"],
        ["expiry-cancelled"],
    ]


def test_a_clock_that_jumps_twice_and_is_left_wrong_erases_nothing_early(bench, store):
    bench.call("call", "idle")
    store.held.hold("held", bench.voice("1"), "watchlisted")
    for _ in range(2):
        bench.now += 1100 * DAY
        store.expiry.purge()
        bench.live(13)
    assert (rows(store, "calls"), len(store.held.all())) == (1, 1)
    bench.live(30)
    assert (rows(store, "calls"), store.held.all(), bench.names()) == (0, [], ["held", "idle"])
    assert (store.expiry.outlook().waiting, store.expiry.outlook().overdue_accounts) == (2, 2)
    bench.live(PERIOD - 43)  # so it really is unused for that long
    assert bench.names() == []


@sqlite_only
def test_correcting_the_clock_withdraws_the_notice_and_forgets_its_dates_in_time(bench, store):
    bench.now += 1100 * DAY
    bench.enrol("ahead")
    bench.call("ahead", "ahead")
    bench.live(1)
    assert store.expiry.outlook().waiting == 1
    bench.now -= 1100 * DAY
    bench.live(1)
    assert (store.expiry.outlook().announced, store.expiry.outlook().doubts) == (0, [])
    bench.live(30)
    assert rows(store, "calls") == 0
    bench.live(PERIOD)
    assert bench.names() == []


@pytest.mark.parametrize("purged_meanwhile", [False, True])
def test_what_is_enrolled_under_a_slow_clock_has_its_whole_time(bench, store, purged_meanwhile):
    bench.now -= 1100 * DAY
    bench.live(purged_meanwhile)
    bench.enrol("behind")
    store.held.hold("idle", bench.voice("1"), "voice-differs")
    bench.live(purged_meanwhile)
    bench.now += 1100 * DAY
    bench.live(27)
    assert (store.accounts.get("behind").expires_at, len(store.held.all())) == (None, 1)
    bench.live(36)
    assert bench.names() == []


@sqlite_only
def test_a_mistyped_period_erases_nothing_and_leaves_no_trace(bench, store):
    bench.live(20)
    with bench.open(unused_days=30) as mistyped:
        bench.live(25, mistyped)
        assert mistyped.expiry.outlook().doubts == ["unused_days is 30, but accounts have been kept for longer"]
    bench.live(14)
    assert (bench.names(), store.expiry.outlook().doubts) == (["idle"], [])
    with bench.open(unused_days=600) as mistyped:
        mistyped.expiry.purge()
    bench.live(14)
    assert bench.names() == ["idle"]
    bench.live(1)
    assert bench.names() == []


@sqlite_only
def test_a_shorter_period_applies_once_it_is_confirmed(bench, store):
    with bench.open(unused_days=30) as shorter:
        shorter.expiry.confirm(0)
        bench.live(30, shorter)
    assert bench.names() == []


@pytest.mark.parametrize("answer", ["confirm", "cancel"])
def test_an_expiry_of_unusual_size_waits_for_an_operator(bench, store, answer):
    for number in range(10):
        store.accounts.create(str(number))
    bench.live(PERIOD + 2)
    assert (len(bench.names()), store.expiry.outlook().waiting) == (11, 11)
    with pytest.raises(Conflict, match="11 accounts"):
        store.expiry.confirm(1)
    if answer == "confirm":
        store.expiry.confirm(11)
    else:
        assert store.expiry.cancel() == 11
    bench.live(1)
    assert (len(bench.names()), store.expiry.outlook().announced) == (0 if answer == "confirm" else 11, 0)


def test_running_time_counts_once_for_several_servers_and_outlasts_restarts(bench, store):
    rng, monotonic = random.Random(0), 0

    def start():
        clock, origin = RunningClock(store.database), rng.uniform(0, 1e6)
        clock.monotonic = lambda: origin + monotonic
        clock.tick()
        return clock

    servers, before = [start() for _ in range(3)], store.expiry.clock.tick().running
    for _ in range(100):
        monotonic += 60
        bench.now += rng.choice([60, 1100 * DAY, -1100 * DAY]) if bench.now > 1200 * DAY else 1100 * DAY
        running = [server.tick().running for server in rng.sample(servers, 3)][-1]
        servers[rng.randrange(3)] = start()
    assert running - before == pytest.approx(6000)


@sqlite_only
def test_a_server_logs_the_notice_the_doubt_and_the_erasure(bench, store, caplog):
    bench.now += 1100 * DAY
    (upkeep := Upkeep(store)).tick()
    assert "announced 1," in caplog.text and "the clock has jumped 1100 days" in caplog.text
    assert (upkeep.outlook.announced, upkeep.outlook.waiting) == (1, 1)
    store.expiry.confirm(1, at_once=True)
    for _ in range(60):
        upkeep.tick()
    assert "erased 1" in caplog.text and bench.names() == []
