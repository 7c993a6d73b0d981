"""Operators' labels on calls, and the voices of those that they marked as fraud."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, func, insert, select, update

from ivr.store.calls import Calls
from ivr.store.database import Database, as_datetime
from ivr.store.errors import NotFound
from ivr.store.schema import calls, watchlist
from verifier.derived import Evidence, Voiceprint
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.engine import Verifier

MOST_WATCHED = 500
GENUINE, FRAUD = "genuine", "fraud"
_LISTED = select(watchlist.c.call_id, watchlist.c.model_id)


@dataclass(frozen=True)
class Watched:
    call_id: str
    account: str = field(repr=False)  # the one that the call claimed
    added_at: datetime
    model_id: str  # no audio is kept, so no other model can know the voice


class Watchlist:
    def __init__(self, database: Database, calls: Calls) -> None:
        self._database = database
        self._calls = calls
        self._opened: dict[tuple[str, str], tuple[Voiceprint, Evidence]] = {}

    def mark(self, call_id: str, label: str) -> bool:
        """Label a call as genuine or fraud. True if its voice is now watched, which needs the call's evidence."""
        if label not in (GENUINE, FRAUD):
            raise InputError(f"a call is marked {GENUINE} or {FRAUD}, not {label!r}")
        with self._database.writing() as connection:
            owner, call = self._calls.find(connection, call_id)
            connection.execute(update(calls).where(calls.c.id == call_id).values(label=label))
            connection.execute(delete(watchlist).where(watchlist.c.call_id == call_id))
            self._database.audit(connection, f"marked-{label}", call["account_id"], call_id)
            if label == GENUINE or owner is None or (sealed := call["sealed_evidence"]) is None:
                return False
            if connection.execute(select(func.count()).select_from(watchlist)).scalar_one() >= MOST_WATCHED:
                raise InputError(f"the watchlist is at its limit of {MOST_WATCHED} voices; remove an old one")
            model_id = Evidence.from_bytes(owner.open(sealed, "evidence", call_id)).model_id
            entry = {"call_id": call_id, "account_id": owner.id, "model_id": model_id, "sealed_evidence": sealed}
            connection.execute(insert(watchlist).values(added_at=self._database.now(), **entry))
            return True

    def remove(self, call_id: str) -> None:
        with self._database.writing() as connection:
            removal = delete(watchlist).where(watchlist.c.call_id == call_id).returning(watchlist.c.account_id)
            if not call_id.isprintable() or (account_id := connection.scalar(removal)) is None:
                raise NotFound(f"call {call_id!r} is not on the watchlist")
            self._database.audit(connection, "unwatched", account_id, call_id)

    def all(self) -> list[Watched]:
        query = _LISTED.add_columns(watchlist.c.account_id, watchlist.c.added_at).order_by(watchlist.c.added_at)
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
            owners = self._database.owners(connection, (row.account_id for row in rows))
        return [Watched(r.call_id, owners[r.account_id].name, as_datetime(r.added_at), r.model_id) for r in rows]

    def voices(self, verifier: Verifier) -> dict[str, tuple[Voiceprint, Evidence]]:
        """By call id. Each is opened once, but the list is read every time, since any server may change it."""
        with self._database.reading() as connection:
            listed = [(row.call_id, row.model_id) for row in connection.execute(_LISTED)]
            self._opened = current = {
                key: self._opened.get(key) or self._open(connection, key[0], verifier)
                for key in listed
                if key[1] == verifier.model_id
            }
        return {call_id: voice for (call_id, _), voice in current.items()}

    def _open(self, connection: Connection, call_id: str, verifier: Verifier) -> tuple[Voiceprint, Evidence]:
        row = connection.execute(select(watchlist).where(watchlist.c.call_id == call_id)).one()
        owner = self._database.owners(connection, [row.account_id])[row.account_id]
        evidence = Evidence.from_bytes(owner.open(row.sealed_evidence, "evidence", call_id))
        return verifier.voiceprint_from(evidence), evidence
