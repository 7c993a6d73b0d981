import pytest

from ivr.store import Store, StoreError
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from ivr.store.maintenance.backups import back_up, restore
from ivr.store.maintenance.rotation import rotate_key
from verifier.errors import InputError


@pytest.fixture
def key_file(bench, tmp_path):
    bench.enrol("1", "11")
    (tmp_path / "key").write_text(bench.key.as_text())
    return tmp_path / "key"


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_backup_restores_into_either_database(request, bench, store, tmp_path, into):
    bench.enrol("1", "11")
    bench.call("call", "1")
    store.watchlist.mark("call", "fraud")
    back_up(store, backup := tmp_path / "backup.db")
    assert backup.stat().st_mode & 0o077 == 0
    kept = backup.read_bytes()
    url = sqlite_url(tmp_path / "new.db") if into == "sqlite" else request.getfixturevalue("postgres").new_database()
    with pytest.raises(StoreError, match=r"backup\.db: this is not the key"):
        restore(backup, url, Key(), "operator")
    restore(backup, url, bench.key, "operator", bench.folders)
    with Store(url, bench.key, clock=lambda: bench.now) as restored:
        assert restored.accounts.all() == store.accounts.all()
        assert restored.voices.load("1", bench.model).voiceprint.arrays["digits"].tolist() == [1, 1]
        assert restored.calls.get("call").details == {"heard": "918273"}
        assert restored.audit.entries()[:-1] == store.audit.entries()
    assert backup.read_bytes() == kept


def test_neither_a_backup_nor_a_restore_overwrites_anything(bench, store, tmp_path):
    back_up(store, backup := tmp_path / "backup.db")
    bench.enrol("1", "11")
    with pytest.raises(InputError, match="exists already"):
        back_up(store, backup)
    with pytest.raises(InputError, match="in use"):
        restore(backup, bench.url, bench.key, "operator")
    assert bench.built_from("1") == "11"


def test_a_restore_spares_the_journal_of_a_database_that_was_moved_away(bench, store, tmp_path):
    back_up(store, backup := tmp_path / "backup.db")
    (tmp_path / "moved.db-wal").write_bytes(b"newest")
    with pytest.raises(InputError, match="move it too"):
        restore(backup, sqlite_url(tmp_path / "moved.db"), bench.key, "operator")
    assert (tmp_path / "moved.db-wal").read_bytes() == b"newest"


def test_a_server_left_running_through_a_restore_makes_no_second_account(bench, store, tmp_path):
    bench.enrol("1", "11")
    back_up(store, backup := tmp_path / "backup.db")
    with Store(url := sqlite_url(tmp_path / "new.db"), bench.key) as running:
        restore(backup, url, bench.key, "operator")
        with pytest.raises(StoreError, match="restart it"):
            running.codes.issue("1")


def test_after_rotation_only_the_new_key_opens_the_store(bench, store, key_file):
    retired = rotate_key(bench.url, key_file, "operator")
    assert retired.read_text() == bench.key.as_text()
    with pytest.raises(StoreError, match="not the key"):
        bench.open()
    with pytest.raises(StoreError, match="not the key"):
        store.codes.issue("made by a server that was left running")
    with pytest.raises(StoreError, match="not the key"):
        store.ping()
    with bench.open(Key.read(key_file)) as rotated:
        assert [account.name for account in rotated.accounts.all()] == ["1"]
        assert rotated.voices.load("1", bench.model)


def test_rotation_follows_a_link_to_the_key(bench, key_file, tmp_path):
    (link := tmp_path / "installation" / "key").parent.mkdir()
    link.symlink_to(key_file)
    retired = rotate_key(bench.url, link, "operator")
    assert (link.readlink(), retired.parent, list(link.parent.iterdir())) == (key_file, tmp_path, [link])
    bench.open(Key.read(key_file)).close()


@pytest.mark.parametrize("committed", [False, True])
def test_a_rotation_that_was_cut_short_is_finished_by_the_next(bench, store, key_file, committed):
    key_file.with_name("key.new").write_text((new := Key()).as_text())
    if committed:
        store.database.rotate_key(new)
    rotate_key(bench.url, key_file, "operator")
    assert key_file.read_text() == new.as_text()
    with bench.open(new) as rotated:
        assert rotated.voices.load("1", bench.model)
