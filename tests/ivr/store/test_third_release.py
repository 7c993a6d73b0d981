"""A backup and a list of revocations of format 0004. Every later release must pass this with them unchanged."""

import shutil

import pytest

from ivr.settings import DAY
from ivr.store import Standing, Store
from ivr.store.connection import sqlite_url
from ivr.store.maintenance.backups import fault_in, restore
from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
from tests.ivr.store.third_release import FOLDER, RULES


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "installation")


def test_its_notices_clock_lock_and_attempts_are_read(folder):
    url = sqlite_url(folder / "backup.sqlite")
    with Store(url, PUBLIC_KEY, RULES, clock=lambda: WRITTEN_AT + 1, create=False) as store:
        assert [account.expires_at.timestamp() for account in store.accounts.expiring()] == [WRITTEN_AT + 20 * DAY] * 2
        assert store.expiry.clock.tick().running == 40 * DAY
        assert store.attempts.standing("1001") is Standing.LOCKED
        assert store.attempts.recover("a worker") == 2
        assert store.attempts.begin("1001", "third", "555555") == (Standing.OPEN, "047193")


def test_its_checksum_and_its_revocations_serve_a_restore(folder):
    restore(backup := folder / "backup.sqlite", url := sqlite_url(folder / "new.db"), PUBLIC_KEY, "operator", [folder])
    with Store(url, PUBLIC_KEY, create=False) as store:
        assert ([account.name for account in store.accounts.all()], store.tokens.all()) == (["1001"], [])
        assert "".join(take.digits for take in store.voices.speech("1001")[0]) == "0123456789"
    backup.write_bytes(backup.read_bytes().replace(b"bank", b"tank"))
    assert fault_in(backup) == "its checksum is wrong"
