"""Lists and counts for operators. Each reads one index, and a page costs the same however deep it lies."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, Table, and_, func, select, true

from ivr.results import Result, Standing, check_account_name
from ivr.store.accounts import Account, Accounts
from ivr.store.attempts import is_locked
from ivr.store.audit import AuditEntry, as_entry
from ivr.store.calls import WITHOUT_BULK, CallRecord, is_kept, open_record
from ivr.store.database import Database
from ivr.store.schema import accounts, audit, calls, held_enrolments, watchlist
from verifier.errors import InputError

T = TypeVar("T")
LONGEST_PAGE = 10_000
_WHOLE_LISTS_PAGE = 500


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None = None  # as `after`, it gives the next page


@dataclass(frozen=True)
class CallFilter:
    account: str = field(default="", repr=False)
    result: str = ""
    reason: str = ""
    label: str = ""
    flagged: bool = False


@dataclass(frozen=True)
class Overview:
    results: dict[str, int]  # calls within the hours asked for
    flagged: int  # of those
    accounts: int
    enrolled: int
    locked: int
    held: int
    watched: int


@dataclass(eq=False)
class Browse:
    _database: Database
    _accounts: Accounts

    def calls(self, wanted: CallFilter = CallFilter(), after: str = "", limit: int = 50) -> Page[CallRecord]:
        """Newest first, without their evidence."""
        database = self._database
        with database.reading() as connection:
            owner = database.find(connection, check_account_name(wanted.account)) if wanted.account else None
            if (wanted.account and not owner) or not (wanted.result + wanted.reason + wanted.label).isprintable():
                return Page([])
            query = select(*WITHOUT_BULK).where(is_kept(database))
            alternatives = _alternatives(wanted, owner.id if owner else "")

            def opened(rows: Sequence[RowMapping]) -> list[CallRecord]:
                owners = database.owners(connection, (row["account_id"] for row in rows))
                return [open_record(owners.get(row["account_id"]), row) for row in rows]

            return _page(connection, query, calls, "ended_at", after, limit, opened, alternatives)

    def accounts(self, standing: Standing | None = None, after: str = "", limit: int = 50) -> Page[Account]:
        """The last used first. Names are encrypted, so they give no order."""
        query = select(accounts).where(self._has(standing)) if standing else select(accounts)
        with self._database.reading() as connection:
            return _page(
                connection, query, accounts, "used_at", after, limit, lambda r: self._accounts.describe(connection, r)
            )

    def audit(self, after: str = "", limit: int = 50) -> Page[AuditEntry]:
        """Newest first."""
        with self._database.reading() as connection:
            return _page(connection, select(audit), audit, "id", after, limit, lambda rows: list(map(as_entry, rows)))

    def overview(self, hours: float = 24) -> Overview:
        recent = calls.c.ended_at > self._database.now() - 3600 * hours
        with self._database.reading() as connection:

            def count(table: Table, *conditions: ColumnElement[bool]) -> int:
                return connection.execute(select(func.count()).select_from(table).where(*conditions)).scalar_one()

            results = {result.value: count(calls, calls.c.result == result, recent) for result in Result}
            return Overview(
                {result: number for result, number in results.items() if number},
                count(calls, calls.c.flag.is_not(None), recent),
                everyone := count(accounts),
                everyone - count(accounts, self._has(Standing.NOT_ENROLLED)),
                count(accounts, self._has(Standing.LOCKED)),
                count(held_enrolments),
                count(watchlist),
            )

    def _has(self, standing: Standing) -> ColumnElement[bool]:
        locked = is_locked(self._database.now())
        if standing == Standing.OPEN:
            return accounts.c.enrolment_id.is_not(None) & ~locked
        return locked if standing == Standing.LOCKED else accounts.c.enrolment_id.is_(None)


def every_item(fetch: Callable[[str, int], Page[T]]) -> Iterator[T]:
    """The items of one page after another. `fetch` takes `after` and `limit`."""
    after: str | None = ""
    while after is not None:
        page = fetch(after, _WHOLE_LISTS_PAGE)
        yield from page.items
        after = page.next


def with_reason(reason: str, result: str = "") -> list[ColumnElement[bool]]:
    """A condition for each result, since the index on both is in order of time only within one."""
    return [(calls.c.reason == reason) & (calls.c.result == each) for each in ([result] if result else Result)]


def _alternatives(wanted: CallFilter, account_id: str) -> list[ColumnElement[bool]]:
    """SQLite keeps no statistics to choose an index by, so all but the narrowest column are hidden from it."""
    if wanted.reason and not (account_id or wanted.label or wanted.flagged):
        return with_reason(wanted.reason, wanted.result)
    values = {"account_id": account_id, "label": wanted.label, "flag": wanted.flagged}
    conditions: list[ColumnElement[bool]] = []
    for name, value in (values | {"reason": wanted.reason, "result": wanted.result}).items():
        column = calls.c[name] + "" if conditions else calls.c[name]
        if value:
            conditions.append(column.is_not(None) if name == "flag" else column == value)
    return [and_(true(), *conditions)]


def _page(
    connection: Connection,
    query: Select[Any],
    table: Table,
    order: str,
    after: str,
    limit: int,
    describe: Callable[[Sequence[RowMapping]], list[T]],
    alternatives: Sequence[ColumnElement[bool]] = (true(),),
) -> Page[T]:
    if not 1 <= limit <= LONGEST_PAGE:
        raise InputError(f"a page holds 1 to {LONGEST_PAGE} items")
    key = table.c[order]
    tie = table.c.id
    if after:
        value, last_id = _read_place(after)
        query = query.where(key < int(value) if key is tie else (key <= value) & ((key < value) | (tie < last_id)))
    query = query.order_by(key.desc(), tie.desc()).limit(limit + 1)
    parts = [connection.execute(query.where(each)).mappings().all() for each in alternatives]
    rows = list(heapq.merge(*parts, key=lambda row: (row[order], row["id"]), reverse=True))
    place = f"{rows[limit - 1][order]!r}_{rows[limit - 1]['id']}" if len(rows) > limit else None
    return Page(describe(rows[:limit]), place)


def _read_place(after: str) -> tuple[float, str]:
    written, _, last_id = after.partition("_")
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not (0 <= value < 1e15 and last_id and last_id.isprintable()):
        raise InputError("`after` must be the `next` of an earlier page")
    return value, last_id
