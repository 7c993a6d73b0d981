"""`dopline store`, and what other commands leave alone."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

import dopline
from dopline.cli import main
from ivr.admin.doctor import _examine_store
from ivr.config import read_config
from ivr.settings import DAY
from ivr.store import Store
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from tests.ivr.store.conftest import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """An installation with two accounts and a call, last used 1,100 days ago."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    dopline.Installation.create(".").close()
    monkeypatch.setattr("tests.ivr.store.conftest.Key", lambda: Key.read(Path("dopline.key")))
    bench = Bench(tmp_path, sqlite_url(tmp_path / "dopline.db"))
    bench.now = time.time() - 1100 * DAY
    with bench.store:
        for name in "12":
            bench.enrol(name)
        bench.call("call", "1")
    return bench


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main([*arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out or "null")

    return run


def doctor():
    return {finding.check: finding for finding in _examine_store(read_config(Path("dopline.toml")), None)}


def sql(statement):
    with closing(sqlite3.connect("dopline.db")) as database, database:
        return database.execute(statement).fetchall()


def test_reading_checking_backing_up_and_restoring_delete_nothing(bench, run):
    for command in (["calls", "summary"], ["store", "check"], ["store", "expiry"], ["store", "backup", "backup.db"]):
        run(*command)
    assert doctor()["retention"].status == "warning"
    assert "2 accounts and 1 calls" in doctor()["retention"].detail
    Path("dopline.db").unlink()
    assert run("store", "restore", "backup.db")["accounts"] == 2
    assert (len(run("accounts", "list")), sql("SELECT id FROM calls")) == (2, [("call",)])


def test_an_operator_sees_an_expiry_keeps_one_account_and_confirms_the_rest(bench, run):
    assert run("store", "purge")["waiting"] == 2
    assert [account["name"] for account in run("store", "expiry")["accounts"]] in (["1", "2"], ["2", "1"])
    assert run("accounts", "show", "1")["expires_at"]
    run("accounts", "keep", "1")
    run("store", "confirm-expiry", "2", status=2)
    assert run("store", "confirm-expiry", "1")["purged"]["erased"] == 0
    assert run("store", "confirm-expiry", "1", "--now")["purged"]["erased"] == 1
    assert [(account["name"], account["expires_at"]) for account in run("accounts", "list")] == [("1", None)]
    assert {finding.status for finding in doctor().values()} == {"ok"}


def test_a_restore_says_whether_anything_may_be_back(bench, run, capsys):
    run("store", "backup", "backup.db")
    run("accounts", "erase", "1", "--yes")
    for lost, said in ([], "Done again: 1 erased."), (Path().glob("revocations-*"), "may be back"):
        for path in [Path("dopline.db"), *lost]:
            path.unlink()
        assert main(["store", "restore", "backup.db"]) == 0
        assert said in capsys.readouterr().out


def test_a_voice_that_cannot_be_opened_is_found(bench, run):
    sql("UPDATE voice_parts SET sealed = zeroblob(99) WHERE rowid = (SELECT min(rowid) FROM voice_parts)")
    assert doctor()["voices"].status == "failed"
    assert [damage["account"] for damage in run("store", "check", status=1)] == ["1"]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))


@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_on_a_full_disk_a_backup_works_and_a_restore_leaves_no_store(bench, run, small_disk, is_open_elsewhere):
    shutil.move("dopline.db", database := small_disk / "dopline.db")
    config = Path("dopline.toml")
    config.write_text(config.read_text().replace("\n[store]\n", '\n[store]\ndatabase = "disk/dopline.db"\n'))
    with Store(sqlite_url(database), bench.key) as server:
        if not is_open_elsewhere:
            server.close()
        fill(small_disk)
        run("store", "backup", "backup.db")
    for path in small_disk.glob("dopline.db*"):
        path.unlink()
    run("store", "restore", "backup.db", status=2)
    (small_disk / "filler").unlink()
    run("accounts", "list", status=2)
    assert run("store", "restore", "backup.db")["accounts"] == 2
