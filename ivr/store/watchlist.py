"""Operators' labels on calls, and the list of those that they marked as fraud."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import delete, exists, func, insert, select, update

from ivr.store.calls import Calls, audio_is_kept
from ivr.store.database import Database
from ivr.store.errors import NotFound
from ivr.store.schema import call_audio, calls, watchlist
from ivr.store.times import as_datetime
from verifier.decision import FEWEST_DIGITS
from verifier.derived import Evidence
from verifier.errors import InputError

MOST_WATCHED = 500
GENUINE, FRAUD = "genuine", "fraud"


@dataclass(frozen=True)
class Watched:
    call_id: str
    account: str = field(repr=False)  # the one that the call claimed
    added_at: datetime
    model_id: str
    has_audio: bool  # from which another model can measure the voice

    def is_active(self, model_id: str) -> bool:
        return self.model_id == model_id or self.has_audio


class Watchlist:
    def __init__(self, database: Database, calls: Calls) -> None:
        self._database = database
        self._calls = calls

    def mark(self, call_id: str, label: str) -> bool:
        """Label a call as genuine or fraud. True if its voice is now watched, which needs a few digits' evidence."""
        if label not in (GENUINE, FRAUD):
            raise InputError(f"a call is marked {GENUINE} or {FRAUD}, not {label!r}")
        with self._database.writing_alone() as connection:
            owner, call = self._calls.find(connection, call_id)
            connection.execute(update(calls).where(calls.c.id == call_id).values(label=label))
            self._database.audit(connection, f"marked-{label}", call["account_id"], call_id)
            own = watchlist.c.call_id == call_id
            if label == GENUINE:
                connection.execute(delete(watchlist).where(own))
                return False
            if connection.scalar(select(exists().where(own))):
                return True
            if owner is None or (sealed := call["sealed_evidence"]) is None:
                return False
            evidence = Evidence.from_bytes(owner.open(sealed, "evidence", call_id))
            if evidence.arrays["digits"] < FEWEST_DIGITS:
                return False
            if connection.execute(select(func.count()).select_from(watchlist)).scalar_one() >= MOST_WATCHED:
                raise InputError(f"the watchlist is at its limit of {MOST_WATCHED} voices; remove an old one")
            entry = {"call_id": call_id, "account_id": owner.id, "model_id": evidence.model_id}
            connection.execute(insert(watchlist).values(added_at=self._database.now(), sealed_evidence=sealed, **entry))
            return True

    def remove(self, call_id: str) -> None:
        with self._database.writing() as connection:
            removal = delete(watchlist).where(watchlist.c.call_id == call_id).returning(watchlist.c.account_id)
            if not call_id.isprintable() or (account_id := connection.scalar(removal)) is None:
                raise NotFound(f"call {call_id!r} is not on the watchlist")
            self._database.audit(connection, "unwatched", account_id, call_id)

    def evidence_of(self, account: str) -> list[bytes]:
        """Of the entries whose calls claimed that account, oldest first."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            own = select(watchlist).where(watchlist.c.account_id == owner.id).order_by(watchlist.c.added_at)
            return [owner.open(row.sealed_evidence, "evidence", row.call_id) for row in connection.execute(own)]

    def all(self) -> list[Watched]:
        entry = watchlist.c
        has_audio = exists().where(call_audio.c.call_id == entry.call_id, audio_is_kept(self._database))
        query = select(entry.call_id, entry.account_id, entry.added_at, entry.model_id, has_audio)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(entry.added_at)).all()
            owners = self._database.owners(connection, (row.account_id for row in rows))
        return [Watched(call, owners[own].name, as_datetime(at), model, kept) for call, own, at, model, kept in rows]
