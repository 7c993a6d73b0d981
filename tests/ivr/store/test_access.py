from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ivr.results import Purpose
from ivr.store import Conflict, LoginRefused, NotFound, Policy, Role, Store
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from ivr.store.maintenance.backups import back_up
from verifier.decision import OperatingPoint
from verifier.errors import InputError

PASSWORD = "correct horse battery"
on_sqlite = pytest.mark.parametrize("bench", ["sqlite"], indirect=True)


def wait_after(store, name, password="wrong", address="a"):
    with pytest.raises(LoginRefused) as refusal:
        store.logins.open(name, password, address)
    return refusal.value.wait


def test_a_login_ends_when_idle_old_closed_or_its_user_changes(bench, store):
    assert not store.users.exist()
    store.users.add("ada", Role.ADMINISTRATOR, PASSWORD)
    store.users.add("bo", Role.ADMINISTRATOR, PASSWORD)
    idle, busy, closed = (store.logins.open("ada", PASSWORD, "a") for _ in range(3))
    assert store.logins.find(idle).csrf_token != store.logins.find(busy).csrf_token
    store.logins.close(closed)
    assert store.logins.find(closed) is None
    for _ in range(14):
        bench.now += 3000
        assert store.logins.find(busy).user.name == "ada"
    assert store.logins.find(idle) is None
    bench.now += 3000
    assert store.logins.find(busy) is None

    ada, bo = (store.logins.open(name, PASSWORD, "a") for name in ("ada", "bo"))
    store.users.set_password("ada", PASSWORD + "!")
    store.users.set_role("bo", Role.VIEWER)
    assert (store.logins.find(ada), store.logins.find(bo).user.role) == (None, Role.VIEWER)
    store.users.remove("bo")
    assert store.logins.find(bo) is None
    for act in (lambda: store.users.remove("ada"), lambda: store.users.set_role("ada", Role.VIEWER)):
        with pytest.raises(Conflict, match="last administrator"):
            act()


def test_guesses_are_limited_alike_whether_or_not_the_name_exists(bench, store):
    store.users.add("ada", Role.ADMINISTRATOR, PASSWORD)
    for name in ("ada", "nobody"):
        with ThreadPoolExecutor(4) as pool:
            waits = sorted(pool.map(lambda n, name=name: wait_after(store, name, address=str(n)), range(8)))
        assert waits == [0] * 5 + [30] * 3
    assert wait_after(store, "ada", PASSWORD) == 30
    bench.now += 30
    assert [wait_after(store, "ada"), wait_after(store, "ada")] == [0, 60]
    bench.now += 60
    assert store.logins.find(store.logins.open("ada", PASSWORD, "a"))
    assert wait_after(store, "ada") == 0
    assert "nobody" not in str(store.audit.entries())


@on_sqlite
def test_one_address_cannot_try_name_after_name(bench, store):
    assert [wait_after(store, f"name{number}") for number in range(21)] == [0] * 20 + [30]
    assert wait_after(store, "another", address="b") == 0
    bench.now += 86400
    store.expiry.purge()
    assert bench.sql("SELECT * FROM login_failures") == []


@on_sqlite
@pytest.mark.parametrize("password", ["short", "a" * 20, "administrator1", "x\0" * 10])
def test_a_weak_password_is_refused(store, password):
    with pytest.raises(InputError, match="password"):
        store.users.add("administrator", Role.ADMINISTRATOR, password)


def test_a_token_expires_and_can_be_revoked(bench, store):
    brief = store.tokens.issue("brief", Role.VIEWER, timedelta(days=1))
    lasting = store.tokens.issue("lasting", Role.APPLICATION)
    assert [store.tokens.find(secret).role for secret in (brief, lasting)] == [Role.VIEWER, Role.APPLICATION]
    assert {store.tokens.find(secret) for secret in ("", "é", brief[:-1])} == {None}
    bench.now += 86400
    store.tokens.revoke("lasting")
    assert {store.tokens.find(secret) for secret in (brief, lasting)} == {None}
    with pytest.raises(Conflict):
        store.tokens.issue("brief", Role.VIEWER)


def test_a_challenge_is_taken_once_in_time_and_goes_with_its_account(bench, store):
    def take(secret, purpose=Purpose.VERIFY):
        try:
            return store.challenges.take(secret, purpose)
        except NotFound:
            return None

    bench.enrol("1")
    shared, late, erased = (store.challenges.put("1", Purpose.VERIFY, {"call_id": "1"}, life)[0] for life in (9, 9, 99))
    assert take(shared, Purpose.ENROL) is None
    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(take, [shared] * 4))) == [("1", {"call_id": "1"})]
    bench.now += 9
    assert take(late) is None
    assert len(store.challenges.of("1")) == 1
    store.accounts.erase("1")
    assert take(erased) is None


def test_all_of_it_survives_a_new_key_and_a_backup_and_no_secret_is_stored(bench, store, tmp_path):
    bench.enrol("1")
    store.users.add("ada", Role.ADMINISTRATOR, PASSWORD)
    store.policies.apply(policy := Policy("strict", OperatingPoint(0.0001)))
    store.policies.assign("1", "strict")
    token, login = store.tokens.issue("crm", Role.VIEWER), store.logins.open("ada", PASSWORD, "203.0.113.9")
    challenge, _ = store.challenges.put("1", Purpose.ENROL, {"code": "91827364", "call_id": "1"}, 60)
    store.database.rotate_key(key := Key())
    back_up(store, backup := tmp_path / "backup.db")
    for secret in (PASSWORD, token, login, challenge, "91827364", "203.0.113.9"):
        assert secret.encode() not in bench.bytes_on_disk()
    with Store(sqlite_url(backup), key, clock=lambda: bench.now) as copy:
        assert copy.tokens.find(token).name == "crm"
        assert copy.logins.find(copy.logins.open("ada", PASSWORD, "a"))
        assert copy.challenges.take(challenge, Purpose.ENROL) == ("1", {"code": "91827364", "call_id": "1"})
        assert copy.policies.for_attempt("1", "", OperatingPoint()) == policy
        assert copy.policies.undo(copy.policies.apply(Policy("new", policy.point)).id).id == 3
