"""What a call leaves behind, for 30 days."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, delete, insert, select

from ivr.settings import CALL_DAYS, DAY
from ivr.store.attempts import AttemptEnd, Attempts
from ivr.store.connection import run
from ivr.store.database import Database, as_datetime
from ivr.store.errors import NotFound
from ivr.store.guesses import Guesses
from ivr.store.keys import Owner
from ivr.store.schema import call_audio, calls
from ivr.store.voices import pack_takes, read_part, unpack_takes
from verifier.types import Evidence, Take

if TYPE_CHECKING:
    from verifier.fraud.replay import Fingerprints

FINGERPRINTED_CALLS = 100
_FINGERPRINTS = (
    select(calls.c.id, calls.c.sealed_fingerprints)
    .where(calls.c.account_id == bindparam("of"), calls.c.sealed_fingerprints.is_not(None))
    .order_by(calls.c.ended_at.desc())
    .limit(FINGERPRINTED_CALLS)
)
_RECORD, _RECORD_AUDIO = insert(calls), insert(call_audio)
_COLUMNS = {"call": "sealed_details", "evidence": "sealed_evidence", "fingerprints": "sealed_fingerprints"}
WITHOUT_BULK = [column for column in calls.c if column.name not in ("sealed_evidence", "sealed_fingerprints")]


@dataclass(frozen=True)
class CallRecord:
    """`purpose`, `result`, `reason`, `flag` and `label` are fixed words, stored in the clear. The rest is encrypted."""

    call_id: str
    account: str | None = field(repr=False)
    purpose: str
    result: str
    reason: str
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # anything JSON can hold
    evidence: Evidence | None = None
    flag: str | None = None  # replayed or watchlisted
    label: str | None = None  # an operator's: genuine or fraud
    ended_at: datetime | None = None  # set by the store


@dataclass(frozen=True, repr=False)
class Traces:
    """What else a call leaves, for the sake of later ones."""

    fingerprints: Fingerprints = b""
    audio: Sequence[Take] = ()  # dropped unless the rules keep audio
    failed_guesses: int = 0
    caller_id: str = ""
    attempt: AttemptEnd | None = None  # how its attempt at verification ended


class Calls:
    def __init__(self, database: Database, attempts: Attempts, guesses: Guesses) -> None:
        self._attempts = attempts
        self._database = database
        self._guesses = guesses

    def record(self, call: CallRecord, traces: Traces = Traces(), replace: bool = False) -> None:
        """Whatever is encrypted is kept only for an enrolled account: nobody else has consented.

        The call's attempt ends in the same transaction, so nobody is verified off the record.
        """
        with self._database.writing() as connection:
            if replace:
                connection.execute(delete(calls).where(calls.c.id == call.call_id))
            self.add(connection, call, traces)

    def add(self, connection: Connection, call: CallRecord, traces: Traces) -> None:
        database = self._database
        call_id = call.call_id
        owner = database.find(connection, call.account, lock=True) if call.account else None
        account_id = owner.id if owner else None
        now = database.now()
        consenting = owner if owner and owner.row["enrolment_id"] else None
        row = {"id": call_id, "purpose": call.purpose, "result": call.result, "reason": call.reason, "flag": call.flag}
        sealed = {
            _COLUMNS[purpose]: consenting.seal(data, purpose, call_id)
            for purpose, data in _packed(call, traces).items()
            if consenting and data
        }
        run(connection, _RECORD, account_id=account_id, ended_at=now, **row, **sealed)
        if consenting and traces.audio and (days := database.rules.audio_days):
            audio = consenting.seal(pack_takes(traces.audio), "audio", call_id)
            connection.execute(_RECORD_AUDIO, {"call_id": call_id, "expires_at": now + days * DAY, "sealed": audio})
        database.audit(connection, call.purpose, account_id, call_id, f"{call.result} {call.reason}")
        if traces.attempt:
            self._attempts.end(connection, owner, call_id, traces.attempt)
        if traces.failed_guesses:
            self._guesses.add(connection, traces.caller_id, traces.failed_guesses)

    def get(self, call_id: str) -> CallRecord:
        """With its evidence."""
        with self._database.reading() as connection:
            return open_record(*self.find(connection, call_id))

    def of(self, account: str, limit: int | None = 20) -> list[CallRecord]:
        """Newest first, with their evidence."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            kept = select(calls).where(calls.c.account_id == owner.id, is_kept(self._database))
            rows = connection.execute(kept.order_by(calls.c.ended_at.desc()).limit(limit)).mappings()
            return [open_record(owner, row) for row in rows]

    def audio(self, call_id: str) -> list[Take]:
        """The caller's answers, if they were kept."""
        with self._database.reading() as connection:
            owner, _ = self.find(connection, call_id)
            return read_audio(self._database, connection, owner, call_id) if owner else []

    def fingerprints(self, account: str) -> Fingerprints:
        """Of the words heard in the account's enrolment and recent calls."""
        with self._database.reading() as connection:
            owner = self._database.find(connection, account)
            if owner is None:
                return b""
            rows = run(connection, _FINGERPRINTS, of=owner.id)
            packed = [owner.open(row["sealed_fingerprints"], "fingerprints", row["id"]) for row in rows]
            return b"".join([read_part(connection, owner, "fingerprints"), *packed])

    def find(self, connection: Connection, call_id: str) -> tuple[Owner | None, RowMapping]:
        query = select(calls).where(calls.c.id == call_id, is_kept(self._database))
        row = connection.execute(query).mappings().first() if call_id.isprintable() else None
        if row is None:
            raise NotFound(f"there is no call {call_id!r}; calls are kept for {CALL_DAYS} days")
        return row["account_id"] and self._database.owner_by_id(connection, row["account_id"]), row


def is_kept(database: Database) -> ColumnElement[bool]:
    return calls.c.ended_at > database.now() - CALL_DAYS * DAY


def audio_is_kept(database: Database) -> ColumnElement[bool]:
    return call_audio.c.expires_at > database.now()


def read_audio(database: Database, connection: Connection, owner: Owner, call_id: str) -> list[Take]:
    query = select(call_audio.c.sealed).where(call_audio.c.call_id == call_id, audio_is_kept(database))
    sealed = connection.scalar(query)
    return unpack_takes(owner.open(sealed, "audio", call_id)) if sealed else []


def _packed(call: CallRecord, traces: Traces) -> dict[str, bytes]:
    """By the purpose under which each is sealed."""
    return {
        "call": zlib.compress(json.dumps(dict(call.details), separators=(",", ":")).encode(), 1),
        "evidence": call.evidence.to_bytes() if call.evidence else b"",
        "fingerprints": traces.fingerprints,
    }


def open_record(owner: Owner | None, row: RowMapping) -> CallRecord:
    details = row["sealed_details"]
    evidence = row.get("sealed_evidence")
    return CallRecord(
        row["id"],
        owner.name if owner else None,
        row["purpose"],
        row["result"],
        row["reason"],
        json.loads(zlib.decompress(owner.open(details, "call", row["id"]))) if owner and details else {},
        Evidence.from_bytes(owner.open(evidence, "evidence", row["id"])) if owner and evidence else None,
        row["flag"],
        row["label"],
        as_datetime(row["ended_at"]),
    )
