"""A full disk, a database that goes away, and many accounts."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy import Engine, NullPool, create_engine, event, insert, text

from ivr.store import Authority, Standing, Store, StoreError
from ivr.store.schema import accounts
from tests.attempts import begin, succeed


def only(database):
    return pytest.mark.parametrize("bench", [database], indirect=True)


@only("sqlite")
def test_a_full_disk_loses_nothing_and_the_store_recovers(bench, store):
    bench.enrol("1", "11")
    code = store.codes.issue("1").digits
    engine = store.database.engine

    def leave_no_room(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the file's present size

    event.listen(engine, "checkout", leave_no_room)
    for act in (
        lambda: store.voices.enrol("1", bench.voice(*"23456789"), Authority(code)),
        lambda: bench.call("call", "1"),
    ):
        with pytest.raises(StoreError, match="disk is full"):
            act()
    assert bench.built_from("1") == "11"
    event.remove(engine, "checkout", leave_no_room)
    engine.dispose()
    bench.enrol("1", "22", code)
    assert (bench.built_from("1"), bench.sql("PRAGMA integrity_check")) == ("22", [("ok",)])


@only("postgres")
def test_the_database_can_crash_and_come_back(bench, store, postgres):
    voice = bench.enrol("1", "11")
    for _ in range(5):
        begin(store, "1")
    postgres.stop()
    try:
        for act in (store.ping, lambda: begin(store, "1"), lambda: succeed(store, voice)):
            with pytest.raises(StoreError):
                act()
    finally:
        postgres.start()
    assert (bench.built_from("1"), begin(store, "1")) == ("11", Standing.LOCKED)


@only("postgres")
def test_it_works_through_pgbouncer_and_leaves_nothing_in_the_shared_sessions(bench, postgres):
    def work(number):
        for call in range(10):
            store.codes.issue(str(number))
            bench.call(f"{number}-{call}", str(number), store)
            with store.database.reading() as connection:
                assert connection.scalar(text("SHOW lock_timeout")) == "10s"

    with postgres.behind_pgbouncer(postgres.new_database()) as url, Store(url, bench.key) as store:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        store.expiry.purge()
        assert len(store.browse.calls().items) == 40
        with create_engine(url, poolclass=NullPool).connect() as other_program:
            assert other_program.scalar(text("SHOW lock_timeout")) == "0"


@only("sqlite")
def test_start_up_and_a_call_take_as_many_steps_with_100_000_accounts_as_with_ten(bench, store):
    """SQLite's own count of its steps, unlike a clock, does not depend on the machine."""

    def steps(call_id):
        counted = []

        def count(connection, *_):
            connection.set_progress_handler(lambda: counted.append(1), 1)

        event.listen(Engine, "checkout", count)
        try:
            with bench.open() as server:
                server.expiry.purge()
                server.guesses.wait("555")
                begin(server, "0")
                server.calls.fingerprints("0")
                server.watched_voices.current(bench.model)
                voice = server.voices.load("0", bench.model)
                server.samples.holders(1)
                succeed(server, voice)
                bench.call(call_id, "0", server, failed_guesses=1)
                bench.adapt(voice, "1", server)
                with suppress(StoreError):  # the filler's keys do not open
                    server.voices.decoy("unknown")
        finally:
            event.remove(Engine, "checkout", count)
        return len(counted)

    for number in range(10):
        bench.enrol(str(number))
    with_ten = steps("first")
    filler = {"wrapped_key": b"", "sealed_name": b"", "enrolment_id": "", "voice_revision": 0, "failures": 0}
    rows = [{"id": str(number), "name_digest": os.urandom(32).hex()} for number in range(100_000)]
    with store.database.writing() as connection:
        connection.execute(insert(accounts).values(created_at=0, used_at=bench.now, **filler), rows)
    assert with_ten > 500
    assert steps("second") < 1.2 * with_ten
