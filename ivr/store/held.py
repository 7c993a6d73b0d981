"""Enrolments that wait for an operator. Meanwhile the account keeps the voice that it had."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, RowMapping, delete, insert, select

from ivr.store.database import Database, as_datetime
from ivr.store.errors import NotFound
from ivr.store.keys import Owner
from ivr.store.maintenance.revocations import Revocations
from ivr.store.schema import held_enrolments as held
from ivr.store.voices import VOUCHED, Authority, Consent, NewVoice, Voices, pack_takes, unpack_takes
from verifier.types import Take


@dataclass(frozen=True)
class HeldEnrolment:
    account: str = field(repr=False)
    id: str
    held_at: datetime
    cause: str  # voice-differs, mixed-voices or watchlisted
    consent: Consent


@dataclass(eq=False)
class HeldEnrolments:
    _database: Database
    _voices: Voices
    _revocations: Revocations

    def hold(self, account: str, voice: NewVoice, cause: str, authority: Authority = VOUCHED) -> None:
        """Spends the code, and replaces any enrolment that the account already has waiting."""
        with self._database.writing() as connection:
            owner = authority.claim(self._database, connection, account)
            held_id = secrets.token_hex(4)
            connection.execute(delete(held).where(held.c.account_id == owner.id))
            connection.execute(
                insert(held).values(
                    account_id=owner.id,
                    id=held_id,
                    held_at=self._database.now(),
                    cause=cause,
                    sealed_consent=owner.seal(voice.consent.to_bytes(), "held consent", held_id),
                    sealed_speech=owner.seal(pack_takes(voice.takes), "held enrolment", held_id),
                )
            )
            self._database.audit(connection, "enrolment-held", owner.id, detail=cause)

    def all(self) -> list[HeldEnrolment]:
        """Oldest first."""
        query = select(*(column for column in held.c if column is not held.c.sealed_speech)).order_by(held.c.held_at)
        with self._database.reading() as connection:
            rows = connection.execute(query).mappings().all()
            owners = self._database.owners(connection, (row["account_id"] for row in rows))
        return [_describe(owners[row["account_id"]], row) for row in rows]

    def get(self, account: str) -> tuple[HeldEnrolment, list[Take]] | None:
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            row = connection.execute(select(held).where(held.c.account_id == owner.id)).mappings().first()
        if row is None:
            return None
        return _describe(owner, row), unpack_takes(owner.open(row["sealed_speech"], "held enrolment", row["id"]))

    def require(self, account: str) -> tuple[HeldEnrolment, list[Take]]:
        if (found := self.get(account)) is None:
            raise NotFound(f"account {account!r} has no enrolment waiting")
        return found

    def approve(self, account: str, held_id: str, voice: NewVoice) -> None:
        """`held_id` is that of the enrolment which the operator reviewed, so a later one cannot slip through."""
        with self._database.writing() as connection:
            self._voices.save(connection, self._release(connection, account, held_id), voice, "approved")

    def discard(self, account: str, held_id: str) -> None:
        with self._revocations.revoking() as connection:
            self._database.audit(connection, "enrolment-discarded", self._release(connection, account, held_id).id)

    def _release(self, connection: Connection, account: str, held_id: str) -> Owner:
        owner = self._database.require(connection, account, lock=True)
        found = connection.scalar(delete(held).where(held.c.account_id == owner.id).returning(held.c.id))
        if found != held_id:
            raise NotFound(f"account {account!r} has no enrolment {held_id!r} waiting")
        return owner


def _describe(owner: Owner, row: RowMapping) -> HeldEnrolment:
    consent = Consent.from_bytes(owner.open(row["sealed_consent"], "held consent", row["id"]))
    return HeldEnrolment(owner.name, row["id"], as_datetime(row["held_at"]), row["cause"], consent)
