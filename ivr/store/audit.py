"""The trail of decisions and operators' actions. The database refuses to change or delete its rows."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import RowMapping, select

from ivr.store.database import Database, as_datetime
from ivr.store.schema import audit


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    action: str
    account_id: str | None
    call_id: str | None
    detail: str


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(self, action: str, account_id: str | None = None, call_id: str | None = None, detail: str = "") -> None:
        """For an action that changes nothing else in the store. `detail` must name no caller."""
        with self._database.writing() as connection:
            self._database.audit(connection, action, account_id, call_id, detail)

    def entries(self, account_id: str | None = None, limit: int | None = None) -> list[AuditEntry]:
        """The newest `limit`, oldest first."""
        query = select(audit).order_by(audit.c.id.desc()).limit(limit)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(audit.c.account_id == account_id) if account_id else query).mappings()
            return [as_entry(row) for row in rows][::-1]


def as_entry(row: RowMapping) -> AuditEntry:
    return AuditEntry(**{**row, "at": as_datetime(row["at"])})
