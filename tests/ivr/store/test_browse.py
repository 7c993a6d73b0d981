import itertools
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import event

from ivr.store import CallFilter, CallRecord, Overview, Standing
from tests.attempts import begin
from verifier.errors import InputError

ENDINGS = [("verified", "voice-matched"), ("rejected", "voice-differs"), ("rejected", "replayed")]
FILTERS = [
    CallFilter(*values)
    for values in itertools.product(("", "1"), ("", "rejected"), ("", "voice-differs"), ("", "fraud"), (False, True))
]


@pytest.fixture
def calls(bench, store):
    """Newest first. Several end at the same moment."""
    bench.enrol("1"), bench.enrol("2")
    calls = []
    for number in range(24):
        bench.now += number % 4 == 0
        result, reason = ENDINGS[number % 3]
        flag, label = "replayed" if reason == "replayed" else None, "fraud" if number % 5 == 0 else None
        call = CallRecord(f"call-{number:02}", "12"[number % 2], "verify", result, reason, flag=flag, label=label)
        store.calls.record(call)
        if label:
            store.watchlist.mark(call.call_id, label)
        calls.insert(0, call)
    return calls


def every_page(fetch):
    items, after = [], ""
    while after is not None:
        page = fetch(after=after, limit=5)
        items, after = [*items, *page.items], page.next
    return items


def test_pages_hold_just_the_matching_calls_in_order(store, calls):
    for wanted in FILTERS:
        terms = {name: value for name, value in vars(wanted).items() if value and name != "flagged"}
        matching = [c for c in calls if terms.items() <= vars(c).items() and (c.flag or not wanted.flagged)]
        assert [replace(call, ended_at=None) for call in every_page(partial(store.browse.calls, wanted))] == matching
    assert every_page(store.browse.audit) == store.audit.entries()[::-1]
    assert (
        store.browse.calls(CallFilter(account="nobody")).items == store.browse.calls(CallFilter(label="\0")).items == []
    )
    for after in ("x", "nan_1", "1e400_1", "1_\0"):
        with pytest.raises(InputError, match="earlier page"):
            store.browse.audit(after)


def test_accounts_and_counts(bench, store, calls):
    for number in range(3, 10):
        store.codes.issue(str(number))
    for _ in range(5):
        begin(store, "2")
    assert sorted(every_page(store.browse.accounts), key=lambda account: account.name) == store.accounts.all()
    assert [len(every_page(partial(store.browse.accounts, standing))) for standing in Standing] == [1, 1, 7]
    assert store.browse.overview() == Overview({"verified": 8, "rejected": 16}, 8, 9, 2, 1, 0, 0)
    assert sorted(store.samples.rejections(3).values()) == [(3, 3), (4, 3)]
    assert [{each.weight for each in store.samples.calls(label, 3)} for label in (None, "fraud")] == [{13 / 3}, {5 / 3}]
    bench.now += 86400
    assert store.browse.overview().results == {}


@pytest.mark.parametrize("bench", ["sqlite"], indirect=True)
def test_every_filter_reads_the_narrowest_index(bench, store, calls):
    statements = []
    event.listen(store.database.engine, "before_cursor_execute", lambda *given: statements.append(given[2:4]))
    for wanted in FILTERS:
        statements.clear()
        store.browse.calls(wanted, after="1900000000_x")
        statement, parameters = next(each for each in statements if "FROM calls" in each[0])
        plan = str(bench.sql(f"EXPLAIN QUERY PLAN {statement}", *parameters))
        narrowest = (name for name in ("account", "label", "flagged", "reason", "result") if getattr(wanted, name))
        assert f"USING INDEX ix_calls_{next(narrowest, 'ended_at')}" in plan
        assert "B-TREE FOR ORDER BY" not in plan
