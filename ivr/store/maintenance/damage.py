"""Finds the sealed values that no longer open."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Delete, Row, RowMapping, Table, bindparam, delete, select

from ivr.store.database import Database
from ivr.store.errors import Damaged
from ivr.store.keys import Owner
from ivr.store.schema import (
    accounts,
    adaptations,
    call_audio,
    calls,
    challenges,
    held_enrolments,
    voice_parts,
    watchlist,
)

_ACCOUNTS_AT_ONCE = 200
_ESSENTIAL_PARTS = ("enrolment", "consent")
# For a row and its account's enrolment id: the context under which each column is sealed.
_CONTEXTS: dict[Table, Callable[[Row[Any], str], dict[str, tuple[str, ...]]]] = {
    voice_parts: lambda row, enrolment: {"sealed": (row.part, enrolment)},
    adaptations: lambda row, enrolment: {"sealed": ("adaptation", enrolment, str(row.position))},
    held_enrolments: lambda row, _: {
        "sealed_consent": ("held consent", row.id),
        "sealed_speech": ("held enrolment", row.id),
    },
    watchlist: lambda row, _: {"sealed_evidence": ("evidence", row.call_id)},
    calls: lambda row, _: {
        "sealed_details": ("call", row.id),
        "sealed_evidence": ("evidence", row.id),
        "sealed_fingerprints": ("fingerprints", row.id),
    },
    call_audio: lambda row, _: {"sealed": ("audio", row.call_id)},
    challenges: lambda row, _: {"sealed": ("challenge", row.digest)},
}
_OWN_ROWS = {
    table: select(table).join(calls).where(calls.c.account_id == bindparam("of"))
    if table is call_audio
    else select(table).where(table.c.account_id == bindparam("of"))
    for table in _CONTEXTS
}
EVERYTHING = tuple(_CONTEXTS)
VOICES = (voice_parts, adaptations, held_enrolments)
_UNREADABLE = (Damaged, TypeError, AttributeError)  # in a damaged SQLite file, any column may hold any type


@dataclass(frozen=True)
class Damage:
    account_id: str
    account: str | None = field(repr=False)  # None if its name does not open either
    what: str  # "account" if its key, name or enrolment is lost; otherwise the table of a row that it can do without
    removal: Delete = field(repr=False, compare=False)


def examine_accounts(database: Database, tables: Sequence[Table], after: str = "") -> Iterator[list[Damage]]:
    """The damage to each account's key, its name and its rows in `tables`, in order of id. Calls go on meanwhile."""
    while True:
        batch = select(accounts).where(accounts.c.id > after).order_by(accounts.c.id).limit(_ACCOUNTS_AT_ONCE)
        with database.reading() as connection:
            rows = connection.execute(batch).mappings().all()
            found = [_examine(database, connection, row, tables) for row in rows]
        yield from found
        if len(rows) < _ACCOUNTS_AT_ONCE:
            return
        after = rows[-1]["id"]


def find_damage(database: Database, tables: Sequence[Table] = EVERYTHING) -> list[Damage]:
    return [damage for found in examine_accounts(database, tables) for damage in found]


def _examine(database: Database, connection: Connection, account: RowMapping, tables: Sequence[Table]) -> list[Damage]:
    def lost(name: str | None) -> list[Damage]:
        return [Damage(account["id"], name, "account", delete(accounts).where(accounts.c.id == account["id"]))]

    try:
        owner = database.owner(account)
        name = owner.name
    except _UNREADABLE:
        return lost(None)
    found = []
    missing = set(_ESSENTIAL_PARTS if account["enrolment_id"] and voice_parts in tables else ())
    for table in tables:
        for row in connection.execute(_OWN_ROWS[table], {"of": owner.id}):
            if not _opens(owner, table, row):
                removal = delete(table).where(*(column == row._mapping[column] for column in table.primary_key))
                found.append(Damage(owner.id, name, table.name, removal))
            elif table is voice_parts:
                missing.discard(row.part)
    return lost(name) if missing else found


def _opens(owner: Owner, table: Table, row: Row[Any]) -> bool:
    try:
        for column, context in _CONTEXTS[table](row, owner.row["enrolment_id"]).items():
            if (sealed := getattr(row, column)) is not None:
                owner.open(sealed, *context)
    except _UNREADABLE:
        return False
    return True
