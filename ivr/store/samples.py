"""What tuning works from: samples of the calls that were decided by their voice, and any loaded scores file."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import safetensors.numpy
from sqlalchemy import ColumnElement, delete, func, insert, literal_column, select

from ivr.results import Reason
from ivr.store.browse import with_reason
from ivr.store.calls import WITHOUT_BULK, CallRecord, is_kept, open_record
from ivr.store.database import Database, as_datetime_or_none
from ivr.store.schema import accounts, audit, calls, score_file
from ivr.store.voices import read_part
from ivr.store.watchlist import FRAUD
from verifier.types import Arrays, Evidence, Voiceprint

_BY_VOICE = (Reason.VOICE_MATCHED, Reason.VOICE_DIFFERS)
_ACCOUNT = calls.c.account_id + literal_column("''")  # so that SQLite reads the index of reasons, not every row


@dataclass(frozen=True)
class SampledCall:
    call: CallRecord  # without its evidence
    account_id: str
    weight: float  # the number of calls that it stands for


class CallSamples:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revision(self) -> int:
        """A number that rises with each call, mark or erasure."""
        with self._database.reading() as connection:
            return connection.scalar(select(func.max(audit.c.id))) or 0

    def calls(self, label: str | None, limit: int) -> list[SampledCall]:
        """The newest calls with that label. A call marked as fraud counts whatever stopped it."""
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

    def evidence(self, call_ids: Iterable[str]) -> dict[str, Evidence]:
        """The evidence of each of those calls that has any."""
        query = select(calls.c.id, calls.c.account_id, calls.c.sealed_evidence)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(calls.c.id.in_(list(call_ids)))).all()
            owners = self._database.owners(connection, (row.account_id for row in rows))
        return {
            call_id: Evidence.from_bytes(owners[account_id].open(sealed, "evidence", call_id))
            for call_id, account_id, sealed in rows
            if sealed
        }

    def holders(self, limit: int) -> list[Evidence]:
        """The newest call of each of the accounts whose voices were last accepted."""
        newest = select(calls.c.ended_at, calls.c.account_id, calls.c.id).order_by(calls.c.ended_at.desc())
        newest = newest.where(is_kept(self._database), calls.c.label.is_distinct_from(FRAUD))
        with self._database.reading() as connection:
            kinds = with_reason(Reason.VOICE_MATCHED)
            rows = [row for kind in kinds for row in connection.execute(newest.where(kind).limit(5 * limit))]
        by_account: dict[str, str] = {}
        for _, account_id, call_id in sorted(rows, key=lambda row: -row.ended_at):
            by_account.setdefault(account_id, call_id)
        return list(self.evidence([*by_account.values()][:limit]).values())

    def last_used(self, limit: int) -> list[str]:
        enrolled = select(accounts.c.id).where(accounts.c.enrolment_id.is_not(None))
        with self._database.reading() as connection:
            return list(connection.scalars(enrolled.order_by(accounts.c.used_at.desc()).limit(limit)))

    def voiceprints(self, account_ids: Iterable[str]) -> dict[str, Voiceprint]:
        """The stored voiceprints, which may be from another model."""
        with self._database.reading() as connection:
            owners = self._database.owners(connection, ids := list(account_ids))
            stored = {each: read_part(connection, owners[each], "voiceprint") for each in ids if each in owners}
        return {each: Voiceprint.from_bytes(data) for each, data in stored.items() if data}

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
            accepted = dict(connection.execute(counts.where(calls.c.reason == Reason.VOICE_MATCHED)).all())
        return {account_id: (count, accepted.get(account_id, 0)) for account_id, count in refused}

    def names(self, account_ids: Iterable[str]) -> dict[str | None, str]:
        """The name for each id. Erased accounts are left out."""
        with self._database.reading() as connection:
            return {key: owner.name for key, owner in self._database.owners(connection, account_ids).items()}


class ScoreFile:
    def __init__(self, database: Database) -> None:
        self._database = database

    def replace(self, trials: Arrays) -> None:
        packed = safetensors.numpy.save(dict(trials))
        with self._database.writing_alone() as connection:
            connection.execute(delete(score_file))
            connection.execute(insert(score_file).values(loaded_at=self._database.now(), trials=packed))
            self._database.audit(connection, "scores-loaded", None)

    def clear(self) -> None:
        with self._database.writing_alone() as connection:
            if connection.execute(delete(score_file)).rowcount:
                self._database.audit(connection, "scores-cleared", None)

    def loaded_at(self) -> datetime | None:
        with self._database.reading() as connection:
            return as_datetime_or_none(connection.scalar(select(score_file.c.loaded_at)))

    def trials(self) -> Arrays | None:
        with self._database.reading() as connection:
            packed = connection.scalar(select(score_file.c.trials))
        return safetensors.numpy.load(packed) if packed else None
