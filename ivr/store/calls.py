"""What a call leaves behind, for 30 days."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import RowMapping, delete, insert, select

from ivr.store.connection import empty_journal
from ivr.store.database import Database, Owner, as_datetime
from ivr.store.schema import calls, codes
from verifier.derived import Evidence

RETENTION = timedelta(days=30)
_PURGE_BATCH = 500


@dataclass(frozen=True)
class CallRecord:
    """`purpose`, `result` and `reason` are fixed words, stored in the clear. The rest is encrypted."""

    call_id: str
    account: str | None = field(repr=False)
    purpose: str
    result: str
    reason: str
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # anything JSON can hold
    evidence: Evidence | None = None
    ended_at: datetime | None = None  # set by the store


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._journal_holds_purged = False

    def record(self, call: CallRecord) -> None:
        """Details and evidence are kept only for an enrolled account: nobody else has consented."""
        row: dict[str, Any] = {
            "id": call.call_id,
            "purpose": call.purpose,
            "result": call.result,
            "reason": call.reason,
        }
        with self._database.writing() as connection:
            owner = self._database.find(connection, call.account) if call.account else None
            if owner and owner.row["enrolment_id"]:
                row["sealed_details"] = owner.seal(json.dumps(dict(call.details)).encode(), "call", call.call_id)
                if call.evidence is not None:
                    row["sealed_evidence"] = owner.seal(call.evidence.to_bytes(), "evidence", call.call_id)
            account_id = owner.id if owner else None
            connection.execute(insert(calls), {"account_id": account_id, "ended_at": self._database.now(), **row})
            self._database.audit(connection, call.purpose, account_id, call.call_id, f"{call.result} {call.reason}")

    def of(self, account: str, limit: int = 20) -> list[CallRecord]:
        """Newest first."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            kept = select(calls).where(calls.c.account_id == owner.id, calls.c.ended_at > self._oldest_kept())
            rows = connection.execute(kept.order_by(calls.c.ended_at.desc()).limit(limit)).mappings()
            return [_open_record(owner, row) for row in rows]

    def purge(self) -> int:
        """Delete calls past their time, and expired codes. Returns the number of calls."""
        expired = select(calls.c.id).where(calls.c.ended_at <= self._oldest_kept()).limit(_PURGE_BATCH)
        total, deleted = 0, _PURGE_BATCH
        while deleted == _PURGE_BATCH:
            with self._database.writing() as connection:
                deleted = connection.execute(delete(calls).where(calls.c.id.in_(expired))).rowcount
            total += deleted
        with self._database.writing() as connection:
            connection.execute(delete(codes).where(codes.c.expires_at <= self._database.now()))
        if total or self._journal_holds_purged:
            self._journal_holds_purged = not empty_journal(self._database.engine)
        return total

    def _oldest_kept(self) -> float:
        return self._database.now() - RETENTION.total_seconds()


def _open_record(owner: Owner, row: RowMapping) -> CallRecord:
    details, evidence = row["sealed_details"], row["sealed_evidence"]
    return CallRecord(
        row["id"],
        owner.name,
        row["purpose"],
        row["result"],
        row["reason"],
        json.loads(owner.open(details, "call", row["id"])) if details else {},
        Evidence.from_bytes(owner.open(evidence, "evidence", row["id"])) if evidence else None,
        as_datetime(row["ended_at"]),
    )
