"""Samples of the calls that were decided by their voice, for tuning. Accounts go by their ids."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, literal_column, select

from ivr.results import Reason
from ivr.store.browse import with_reason
from ivr.store.calls import WITHOUT_BULK, CallRecord, is_kept, open_record
from ivr.store.database import Database
from ivr.store.parts import read_part
from ivr.store.schema import accounts, audit, calls
from ivr.store.watchlist import FRAUD
from verifier.derived import Evidence, Voiceprint

_BY_VOICE = (Reason.VOICE_MATCHED, Reason.VOICE_DIFFERS)
_ACCOUNT = calls.c.account_id + literal_column("''")  # so that SQLite reads the index of reasons, not every row


@dataclass(frozen=True)
class SampledCall:
    call: CallRecord  # without its evidence
    account_id: str
    weight: float  # the number of calls that it stands for


class Samples:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revision(self) -> int:
        """Rises with each call, mark or erasure."""
        with self._database.reading() as connection:
            return connection.scalar(select(func.max(audit.c.id))) or 0

    def calls(self, label: str | None, limit: int) -> list[SampledCall]:
        """The newest with that label. A call marked as fraud counts whatever stopped it."""
        kinds: list[ColumnElement[bool]] = (
            [calls.c.label == label]
            if label
            else [each & calls.c.label.is_(None) for reason in _BY_VOICE for each in with_reason(reason)]
        )
        newest = select(*WITHOUT_BULK).where(is_kept(self._database)).order_by(calls.c.ended_at.desc()).limit(limit)
        counted = select(func.count()).where(is_kept(self._database))
        with self._database.reading() as connection:
            total = sum(connection.execute(counted.where(kind)).scalar_one() for kind in kinds)
            rows = [row for kind in kinds for row in connection.execute(newest.where(kind)).mappings()]
            rows = sorted(rows, key=lambda row: -row["ended_at"])[:limit]
            owners = self._database.owners(connection, (row["account_id"] for row in rows))
        return [
            SampledCall(open_record(owners[row["account_id"]], row), row["account_id"], total / len(rows))
            for row in rows
            if row["account_id"] and (label == FRAUD or row["reason"] in _BY_VOICE)
        ]

    def evidence(self, call_id: str) -> Evidence | None:
        query = select(calls.c.account_id, calls.c.sealed_evidence).where(calls.c.id == call_id)
        with self._database.reading() as connection:
            if (row := connection.execute(query).first()) is None or row.sealed_evidence is None:
                return None
            owner = self._database.owners(connection, [row.account_id])[row.account_id]
        return Evidence.from_bytes(owner.open(row.sealed_evidence, "evidence", call_id))

    def last_used(self, limit: int) -> list[str]:
        enrolled = select(accounts.c.id).where(accounts.c.enrolment_id.is_not(None))
        with self._database.reading() as connection:
            return list(connection.scalars(enrolled.order_by(accounts.c.used_at.desc()).limit(limit)))

    def voiceprint(self, account_id: str) -> Voiceprint | None:
        """As it is stored, which may be from another model."""
        with self._database.reading() as connection:
            owner = self._database.owners(connection, [account_id]).get(account_id)
            stored = read_part(connection, owner, "voiceprint") if owner else b""
        return Voiceprint.from_bytes(stored) if stored else None

    def rejections(self, fewest: int) -> dict[str, tuple[int, int]]:
        """For each account whose voice was refused that often: those calls, and those accepted. Fraud is left out."""
        counts = (
            select(_ACCOUNT, func.count())
            .where(is_kept(self._database), func.coalesce(calls.c.label, "") != FRAUD)
            .group_by(_ACCOUNT)
        )
        with self._database.reading() as connection:
            refused = connection.execute(
                counts.where(calls.c.reason == Reason.VOICE_DIFFERS).having(func.count() >= fewest)
            ).all()
            if not refused:
                return {}
            accepted = {
                row[0]: row[1] for row in connection.execute(counts.where(calls.c.reason == Reason.VOICE_MATCHED))
            }
        return {account_id: (count, accepted.get(account_id, 0)) for account_id, count in refused}

    def names(self, account_ids: Iterable[str]) -> dict[str | None, str]:
        """Erased accounts are left out."""
        with self._database.reading() as connection:
            return {key: owner.name for key, owner in self._database.owners(connection, account_ids).items()}
