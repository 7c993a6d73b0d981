"""The people who may use the console. A new store has none, and nothing on the network can add the first."""

import re
import secrets
import threading
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import Connection, Row, delete, insert, select, update

from ivr.results import Credential
from ivr.store.database import Database
from ivr.store.errors import Conflict, NotFound
from ivr.store.revocations import Revocations
from ivr.store.schema import login_failures, logins, users
from ivr.store.times import as_datetime, as_datetime_or_none
from verifier.errors import InputError

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1024
_FEWEST_DIFFERENT = 6
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}")
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 << 10, parallelism=1)
_HASHING = threading.Lock()  # a flood of logins gets one core, and one hash's memory


class Role(StrEnum):
    VIEWER = "viewer"
    APPLICATION = "application"  # for tokens only: verifies and enrols callers
    ADMINISTRATOR = "administrator"


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    created_at: datetime
    logged_in_at: datetime | None

    @property
    def credential(self) -> Credential:
        return Credential("console", self.name, self.role, self.created_at.timestamp())


def new_password() -> str:
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5)) for _ in range(4))


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError('a name is 1 to 64 letters, digits and "._@+-", starting with a letter or digit')
    return name


class Users:
    def __init__(self, database: Database, revocations: Revocations) -> None:
        self._database = database
        self._revocations = revocations

    def exist(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(users.c.name).limit(1)) is not None

    def all(self) -> list[User]:
        with self._database.reading() as connection:
            return [as_user(row) for row in connection.execute(select(users).order_by(users.c.name))]

    def add(self, name: str, role: Role, password: str) -> None:
        row = {"name": check_name(name), "role": _for_people(role), "password_hash": self._hash(name, password)}
        with self._database.writing_alone() as connection:
            if find_user(connection, name):
                raise Conflict(f"there is a user {name!r} already")
            connection.execute(insert(users).values(created_at=self._database.now(), **row))
            self._database.audit(connection, "user-added", None, detail=f"{name}, {role}")

    def remove(self, name: str) -> None:
        with self._revocations.revoking() as connection:
            _keep_an_administrator(connection, name)
            connection.execute(delete(users).where(users.c.name == name))
            self._database.audit(connection, "user-removed", None, detail=name)

    def set_role(self, name: str, role: Role) -> None:
        with self._revocations.revoking() as connection:
            _require(connection, name)
            if _for_people(role) is not Role.ADMINISTRATOR:
                _keep_an_administrator(connection, name)
            connection.execute(update(users).where(users.c.name == name).values(role=role))
            self._database.audit(connection, "role-changed", None, detail=f"{name}, {role}")

    def set_password(self, name: str, password: str) -> None:
        """Logs the user out everywhere, and forgets the wrong guesses at their name."""
        hashed = self._hash(name, password)
        with self._revocations.revoking() as connection:
            _require(connection, name)
            connection.execute(update(users).where(users.c.name == name).values(password_hash=hashed))
            connection.execute(delete(logins).where(logins.c.user_name == name))
            guessed = login_failures.c.source == self._database.digest("login name", name)
            connection.execute(delete(login_failures).where(guessed))
            self._database.audit(connection, "password-changed", None, detail=name)

    def is_password(self, name: str, password: str, hashed: str | None) -> bool:
        """Takes as long for a user who does not exist, and so has no hash."""
        try:
            with _HASHING:
                return _HASHER.verify(hashed or _hash_of_nobody(), self._keyed(name, password))
        except (VerificationError, InvalidHashError):
            return False

    def _hash(self, name: str, password: str) -> str:
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD or not password.isprintable():
            raise InputError(f"a password is {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} printable characters")
        if len(set(password.lower().replace(name.lower(), "", 1))) < _FEWEST_DIFFERENT:
            raise InputError(f"a password needs {_FEWEST_DIFFERENT} different characters, besides the user's name")
        with _HASHING:
            return _HASHER.hash(self._keyed(name, password))

    def _keyed(self, name: str, password: str) -> str:
        """So that a copy of the database, without the key, is no help in guessing."""
        return self._database.digest("password", name, unicodedata.normalize("NFKC", password))


def find_user(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(users).where(users.c.name == name)).first() if NAME.fullmatch(name) else None


def as_user(row: Row[Any]) -> User:
    return User(row.name, Role(row.role), as_datetime(row.created_at), as_datetime_or_none(row.logged_in_at))


@cache
def _hash_of_nobody() -> str:
    return _HASHER.hash(secrets.token_bytes())


def _for_people(role: Role) -> Role:
    if role not in (Role.VIEWER, Role.ADMINISTRATOR):
        raise InputError(f"a user is a {Role.VIEWER} or an {Role.ADMINISTRATOR}")
    return Role(role)


def _require(connection: Connection, name: str) -> None:
    if find_user(connection, name) is None:
        raise NotFound(f"there is no user {name!r}")


def _keep_an_administrator(connection: Connection, leaving: str) -> None:
    _require(connection, leaving)
    if connection.scalars(select(users.c.name).where(users.c.role == Role.ADMINISTRATOR)).all() == [leaving]:
        raise Conflict(f"{leaving} is the last administrator; add another first")
