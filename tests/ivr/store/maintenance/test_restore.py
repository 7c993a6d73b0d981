"""A restore brings back nothing that was taken away, and nothing half done or damaged."""

import os
import random
import signal
import sqlite3
import tempfile
from contextlib import closing

import pytest

from ivr.settings import DAY
from ivr.store import LoginRefused, Role, Store, StoreError
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from ivr.store.maintenance import backups
from ivr.store.maintenance.backups import back_up, restore
from ivr.store.maintenance.damage import find_damage
from ivr.store.schema import attempts, metadata

PASSWORD = "the first password"
sqlite_only = pytest.mark.parametrize("bench", ["sqlite"], indirect=True)


@pytest.fixture
def backup(bench, store, tmp_path):
    for name in ("4929-1111", "stays"):
        bench.enrol(name)
    for name in ("leaves", "demoted", "forgetful"):
        store.users.add(name, Role.ADMINISTRATOR, PASSWORD)
    store.tokens.issue("leaked", Role.APPLICATION)
    (tmp_path / "backups").mkdir()
    back_up(store, path := tmp_path / "backups" / "backup.db")
    return path


def take_away(store):
    store.accounts.erase("4929-1111")
    store.users.remove("leaves")
    store.users.set_role("demoted", Role.VIEWER)
    store.users.set_password("forgetful", "the second password")
    store.tokens.revoke("leaked")


def restore_anew(bench, backup, **options):
    """Into a new database, which the bench then uses."""
    bench.store.close()
    bench.url = sqlite_url(backup.with_name(f"{len(list(backup.parent.iterdir()))}.db"))
    restored = restore(backup, bench.url, bench.key, "operator", bench.folders, **options)
    bench.store = bench.open()
    return restored


def assert_nothing_is_back(bench):
    assert (bench.names(), bench.store.tokens.all()) == (["stays"], [])
    assert {user.name: user.role for user in bench.store.users.all()} == {
        "demoted": Role.VIEWER,
        "forgetful": Role.ADMINISTRATOR,
    }
    with pytest.raises(LoginRefused):
        bench.store.logins.open("forgetful", PASSWORD, "192.0.2.1")


def test_a_discarded_enrolment_stays_discarded(bench, store, tmp_path):
    bench.enrol("1")
    store.held.hold("1", bench.voice("7"), "voice-differs")
    (tmp_path / "backups").mkdir()
    back_up(store, backup := tmp_path / "backups" / "backup.db")
    store.held.discard("1", store.held.all()[0].id)
    assert [entry.action for entry in restore_anew(bench, backup).repeated] == ["enrolment-discarded"]
    assert bench.store.held.all() == []


def test_what_was_taken_away_stays_away_even_after_a_rotation(bench, store, backup):
    old_key, bench.key = bench.key, Key()
    store.database.rotate_key(bench.key)
    take_away(store)
    assert b"4929" not in store.revocations.files[0].read_bytes()
    restored = restore_anew(bench, backup, old_key=old_key)
    assert restored.listed_until and len(restored.repeated) == 5
    assert_nothing_is_back(bench)

    secret = bench.store.tokens.issue("leaked", Role.APPLICATION)
    back_up(bench.store, later := backup.with_name("later.db"))
    assert restore_anew(bench, later).repeated == []
    assert bench.store.tokens.find(secret)


@sqlite_only
def test_an_expired_account_stays_erased(bench, store, backup):
    bench.now += 1100 * DAY
    store.expiry.purge()
    store.expiry.confirm(2, at_once=True)
    assert store.expiry.purge().erased == restore_anew(bench, backup).accounts + 2 == 2


@sqlite_only
@pytest.mark.parametrize("named", [False, True])
def test_with_no_list_the_old_database_is_read(bench, store, backup, named):
    take_away(store)
    store.revocations.files[0].unlink()
    restored = restore_anew(bench, backup, old_database=bench.path if named else None)
    assert bool(restored.listed_until) == named
    assert_nothing_is_back(bench)


@sqlite_only
def test_a_list_that_was_lost_or_damaged_is_never_taken_for_a_whole_one(bench, store, backup, tmp_path):
    take_away(store)
    (file := store.revocations.files[0]).write_bytes(file.read_bytes()[:-5])
    assert restore_anew(bench, backup).listed_until is None
    (elsewhere := tmp_path / "elsewhere").mkdir()
    bench.folders = [elsewhere]
    assert [restore_anew(bench, backup).listed_until for _ in range(2)] == [None, None]
    back_up(bench.store, later := backup.with_name("later.db"))
    assert restore_anew(bench, later).listed_until


@sqlite_only
def test_a_store_that_was_kept_for_longer_survives_a_fresh_configuration(bench, tmp_path):
    with bench.open(unused_days=90) as longer:
        bench.enrol("idle")
        bench.live(70, longer)
        back_up(longer, backup := tmp_path / "backup.db")
    restore_anew(bench, backup)
    with bench.open(unused_days=30) as fresh:
        bench.live(19, fresh)
        assert fresh.expiry.outlook().waiting == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("after_init", [False, True])
def test_a_restore_that_is_killed_leaves_no_store_and_can_be_run_again(request, bench, backup, after_init):
    is_sqlite = bench.store.database.is_sqlite
    url = sqlite_url(backup.with_name("new.db")) if is_sqlite else request.getfixturevalue("postgres").new_database()
    if after_init:
        Store(url, bench.key).close()
    if (child := os.fork()) == 0:
        try:
            copy_rows = backups._copy_rows
            backups._copy_rows = lambda *given: (copy_rows(*given), os.kill(os.getpid(), signal.SIGKILL))
            tempfile.tempdir = str(backup.parent)
            restore(backup, url, bench.key, "operator")
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    for create in (False, True):
        with pytest.raises(StoreError, match="has not finished"):
            Store(url, bench.key, create=create)
    assert restore(backup, url, bench.key, "operator").accounts == 2


@sqlite_only
@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("harm", ["bytes", "pages", "cut short"])
def test_a_damaged_backup_is_refused_and_its_sound_accounts_can_be_salvaged(bench, store, backup, harm, has_checksum):
    for number in range(20):
        bench.enrol(str(number))
    back_up(store, backup := backup.with_name("larger.db"))
    data = bytearray(backup.read_bytes())
    with closing(sqlite3.connect(backup)) as connection:
        speech = connection.execute("SELECT sealed FROM voice_parts WHERE part = 'enrolment'").fetchall()
    places = [data.index(sealed[:40]) for (sealed,) in random.Random(0).sample(speech[:-5], 2)]
    for place in places:
        if harm == "bytes":
            data[place + 20] ^= 1
        elif harm == "pages":
            data[place - place % 4096 : place - place % 4096 + 4096] = bytes(4096)
    if not has_checksum:
        data[60:64] = bytes(4)
    backup.write_bytes(data[: -5 * 4096] if harm == "cut short" else data)

    with pytest.raises(StoreError, match=r"damaged.*--salvage"):
        restore(backup, sqlite_url(target := backup.with_name("new.db")), bench.key, "operator")
    assert not target.exists()
    restored = restore_anew(bench, backup, salvage=True)
    lost = {damage.account for damage in restored.left_out if damage.what == "account"}
    assert 1 <= len(lost) <= 6 and len(lost | set(bench.names())) == 22
    assert find_damage(bench.store.database) == []
    assert all(bench.built_from(name) == "0123456789" for name in bench.names())


@sqlite_only
def test_damage_to_any_sealed_column_is_found(bench):
    with bench.open(audio_days=1) as store:
        bench.adapt(bench.enrol("1"), "1")
        bench.call("call", "1", store, audio=[bench.take("5")], fingerprints=bytes(401))
        store.watchlist.mark("call", "fraud")
        store.held.hold("1", bench.voice("1"), "voice-differs")
        store.challenges.put("1", "verify", {"call_id": "challenge"}, 60)
        assert find_damage(store.database) == []
        for table in set(metadata.sorted_tables) - {attempts}:
            for column in (column.name for column in table.c if column.name.startswith("sealed")):
                (sealed,), *_ = bench.sql(f"SELECT {column} FROM {table.name}")
                bench.sql(f"UPDATE {table.name} SET {column} = ? WHERE {column} = ?", sealed + b"!", sealed)
                assert [damage.account_id for damage in find_damage(store.database)] == [
                    store.audit.entries()[0].account_id
                ]
                bench.sql(f"UPDATE {table.name} SET {column} = ? WHERE {column} = ?", sealed, sealed + b"!")


@sqlite_only
def test_an_old_copy_of_the_list_vouches_for_nothing_after_it(bench, store, backup):
    bench.now += DAY
    store.tokens.revoke("leaked")
    old_copy, copied_at = (file := store.revocations.files[0]).read_bytes(), bench.now
    bench.now += DAY
    store.accounts.erase("4929-1111")
    file.write_bytes(old_copy)
    assert restore_anew(bench, backup).listed_until.timestamp() == copied_at
