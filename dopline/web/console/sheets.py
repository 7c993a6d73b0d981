"""The console's lists as CSV files. Each export is written to the audit trail."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from ivr.admin.export import describe_call
from ivr.store import CallFilter, Page, Store
from verifier.formats.tables import write_rows

T = TypeVar("T")
MOST_CALLS, MOST_ACCOUNTS = 10_000, 100_000
_PAGE = 500
_CALL_COLUMNS = ("ended_at", "call_id", "account", "purpose", "result", "reason", "policy", "digits", "score")
_ACCOUNT_COLUMNS = ("name", "standing", "failures", "locked_until", "enrolled_at", "verified_at", "policy")


def calls_csv(store: Store, wanted: CallFilter) -> bytes:
    calls = _first(MOST_CALLS, lambda after: store.browse.calls(wanted, after, _PAGE))
    return _export(store, "calls", (*_CALL_COLUMNS, "threshold", "flag", "label"), map(describe_call, calls))


def accounts_csv(store: Store) -> bytes:
    accounts = _first(MOST_ACCOUNTS, lambda after: store.browse.accounts(None, after, _PAGE))
    return _export(store, "accounts", _ACCOUNT_COLUMNS, map(vars, accounts))


def _first(most: int, fetch: Callable[[str], Page[T]]) -> Iterator[T]:
    after: str | None = ""
    for _ in range(most // _PAGE):
        if after is not None:
            page = fetch(after)
            yield from page.items
            after = page.next


def _export(store: Store, name: str, columns: Sequence[str], rows: Iterator[Mapping[str, Any]]) -> bytes:
    store.audit.note("list-exported", detail=name)
    text = io.StringIO(newline="")
    write_rows(text, columns, ([_cell(row.get(column)) for column in columns] for row in rows))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads names beyond ASCII


def _cell(value: object) -> object:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
