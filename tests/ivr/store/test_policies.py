from concurrent.futures import ThreadPoolExecutor

import pytest

from ivr.store import Conflict, NotFound, Policy, Role
from verifier.decision import OperatingPoint
from verifier.errors import InputError

FILE = OperatingPoint(0.002)
LAX, STRICT = Policy("lax", OperatingPoint(0.05, 4, 6)), Policy("strict", OperatingPoint(0.0001, 8, 16))


def test_a_change_reaches_another_server_is_audited_and_can_be_undone(bench, store):
    applied = Policy("default", OperatingPoint(0.01))
    store.tokens.issue("ada", Role.ADMINISTRATOR)
    [ada] = store.tokens.all()
    with bench.open() as other:
        assert other.policies.for_attempt("1", "", FILE) == Policy("default", FILE)
        first = store.acting_as(ada.credential).policies.apply(applied)
        second = store.policies.apply(Policy("default", OperatingPoint(0.03)))
        with pytest.raises(Conflict, match="not the newest"):
            store.policies.undo(first.id)
        assert [change.can_undo for change in other.policies.history()] == [True, False]
        other.policies.undo(second.id)
        assert store.policies.for_attempt("1", "", FILE) == applied
        store.policies.remove("default")
        assert other.policies.all(FILE) == [Policy("default", FILE)]
    entries = store.audit.entries()[1:]
    assert [(entry.actor, entry.action) for entry in entries] == [
        ("token ada", "policy-applied"),
        ("server", "policy-applied"),
        ("server", "policy-undone"),
        ("server", "policy-removed"),
    ]
    assert entries[0].detail == "default: none -> 1% false accepts, 6-12 digits"


def test_an_accounts_own_policy_replaces_the_default_but_weakens_no_other(bench, store):
    def chosen(account, asked=""):
        return store.policies.for_attempt(account, asked, FILE).name

    for policy in (LAX, STRICT):
        store.policies.apply(policy)
        bench.enrol(policy.name)
        store.policies.assign(policy.name, policy.name)
    assert [chosen("lax"), chosen("strict"), chosen("nobody"), chosen("nobody", "lax")] == [
        "lax",
        "strict",
        "default",
        "lax",
    ]
    assert {chosen("lax", "strict"), chosen("strict", "lax")} == {"strict"}
    for name in ("Strict", "other", "a\0"):
        with pytest.raises(NotFound):
            chosen("lax", name)
        with pytest.raises(NotFound):
            store.policies.assign("lax", name)
    with pytest.raises(Conflict, match="1 account"):
        store.policies.remove("lax")
    store.accounts.erase("lax")
    store.policies.remove("lax")
    assert store.accounts.get("strict").policy == "strict"


def test_shadow_on_any_policy_that_bears_on_a_call_covers_it(bench, store):
    bench.enrol("1")
    store.policies.apply(STRICT)
    store.policies.apply(Policy("pilot", LAX.point, shadow=True))
    store.policies.assign("1", "strict")
    assert [store.policies.for_attempt("1", name, FILE).shadow for name in ("", "pilot")] == [False, True]
    store.policies.apply(Policy("default", FILE, shadow=True))
    assert all(store.policies.for_attempt("1", name, FILE).shadow for name in ("", "strict"))


def test_changes_made_at_once_form_one_chain(store):
    rates = [number / 1000 for number in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rate: store.policies.apply(Policy("p", OperatingPoint(rate))), rates))
    history = store.policies.history()
    assert [change.before for change in history] == [*(change.after for change in history[1:]), None]
    assert sorted(change.after.point.false_accept_rate for change in history) == rates


@pytest.mark.parametrize("name", ["", "Transfer", "a b", "a,b", "x" * 33, "a\n"])
def test_a_name_must_be_safe_in_a_dialplan(name):
    with pytest.raises(InputError, match="policy's name"):
        Policy(name, FILE)
