"""The tokens that let programs use the HTTP API. Only their keyed hashes are kept."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from ivr.results import Credential
from ivr.store.database import Database
from ivr.store.errors import Conflict, NotFound
from ivr.store.revocations import Revocations
from ivr.store.schema import tokens
from ivr.store.times import as_datetime, as_datetime_or_none
from ivr.store.users import NAME, Role, check_name
from verifier.audio import Seconds
from verifier.errors import InputError

_NOTED_EVERY: Seconds = 60


@dataclass(frozen=True)
class Token:
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None
    used_at: datetime | None  # to within a minute

    @property
    def credential(self) -> Credential:
        return Credential("token", self.name, self.role, self.created_at.timestamp())


class Tokens:
    def __init__(self, database: Database, revocations: Revocations) -> None:
        self._database = database
        self._revocations = revocations

    def issue(self, name: str, role: Role, lifetime: timedelta | None = None) -> str:
        if role not in list(Role):
            raise InputError(f"a token's role is one of {', '.join(Role)}")
        if lifetime is not None and not timedelta(0) < lifetime <= timedelta(days=36_500):
            raise InputError("a token must last more than no time, and at most 100 years")
        secret, now = f"dopline_{secrets.token_urlsafe(32)}", self._database.now()
        row = {"name": check_name(name), "role": role, "digest": self._database.digest("token", secret)}
        with self._database.writing_alone() as connection:
            if connection.scalar(select(tokens.c.name).where(tokens.c.name == name)):
                raise Conflict(f"there is a token {name!r} already; revoke it, or choose another name")
            expires_at = now + lifetime.total_seconds() if lifetime else None
            connection.execute(insert(tokens).values(created_at=now, expires_at=expires_at, **row))
            self._database.audit(connection, "token-issued", None, detail=f"{name}, {role}")
        return secret

    def all(self) -> list[Token]:
        with self._database.reading() as connection:
            return [_as_token(row) for row in connection.execute(select(tokens).order_by(tokens.c.name))]

    def revoke(self, name: str) -> None:
        with self._revocations.revoking() as connection:
            if not (NAME.fullmatch(name) and connection.execute(delete(tokens).where(tokens.c.name == name)).rowcount):
                raise NotFound(f"there is no token {name!r}")
            self._database.audit(connection, "token-revoked", None, detail=name)

    def find(self, secret: str) -> Token | None:
        if not secret.isascii():
            return None
        now, own = self._database.now(), tokens.c.digest == self._database.digest("token", secret)
        with self._database.reading() as connection:
            row = connection.execute(select(tokens).where(own)).first()
        if row is None or (row.expires_at is not None and row.expires_at <= now):
            return None
        if now - (row.used_at or 0) > _NOTED_EVERY:
            with self._database.writing() as connection:
                connection.execute(update(tokens).where(own).values(used_at=now))
        return _as_token(row)


def _as_token(row: Row[Any]) -> Token:
    later = map(as_datetime_or_none, (row.expires_at, row.used_at))
    return Token(row.name, Role(row.role), as_datetime(row.created_at), *later)
