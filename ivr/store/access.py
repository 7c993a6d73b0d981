"""Who may use the console and the API: users, their logins, and tokens. Nothing on the network can add the first."""

import math
import re
import secrets
import threading
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import Connection, Row, delete, insert, select, update

from ivr.results import Credential
from ivr.store.database import Database, as_datetime, as_datetime_or_none
from ivr.store.errors import Conflict, NotFound
from ivr.store.maintenance.revocations import Revocations
from ivr.store.schema import login_failures, logins, tokens, users
from verifier.audio import Seconds
from verifier.errors import InputError

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1024
_FEWEST_DIFFERENT = 6
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}")
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 << 10, parallelism=1)
_HASHING = threading.Lock()  # a flood of logins gets one core, and one hash's memory

LONGEST_IDLE: Seconds = 3600
LONGEST_LOGIN: Seconds = 12 * 3600
FAILURES_KEPT: Seconds = 86400  # after the last of them
FREE_GUESSES_AT_NAME, FREE_GUESSES_FROM_ADDRESS = 5, 20
_FIRST_WAIT: Seconds = 30
_LONGEST_WAIT: Seconds = 900
_NOTED_EVERY: Seconds = 60
_WRONG = "the name or the password is wrong"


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


def _check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError('a name is 1 to 64 letters, digits and "._@+-", starting with a letter or digit')
    return name


@dataclass(eq=False)
class Users:
    _database: Database
    _revocations: Revocations

    def exist(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(users.c.name).limit(1)) is not None

    def all(self) -> list[User]:
        with self._database.reading() as connection:
            return [_as_user(row) for row in connection.execute(select(users).order_by(users.c.name))]

    def add(self, name: str, role: Role, password: str) -> None:
        row = {"name": _check_name(name), "role": _for_people(role), "password_hash": self._hash(name, password)}
        with self._database.writing_alone() as connection:
            if _find_user(connection, name):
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
        """The password under the store's key, so that a copy of the database alone is no help in guessing."""
        return self._database.digest("password", name, unicodedata.normalize("NFKC", password))


def _find_user(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(users).where(users.c.name == name)).first() if _NAME.fullmatch(name) else None


def _as_user(row: Row[Any]) -> User:
    return User(row.name, Role(row.role), as_datetime(row.created_at), as_datetime_or_none(row.logged_in_at))


@cache
def _hash_of_nobody() -> str:
    return _HASHER.hash(secrets.token_bytes())


def _for_people(role: Role) -> Role:
    if role not in (Role.VIEWER, Role.ADMINISTRATOR):
        raise InputError(f"a user is a {Role.VIEWER} or an {Role.ADMINISTRATOR}")
    return Role(role)


def _require(connection: Connection, name: str) -> None:
    if _find_user(connection, name) is None:
        raise NotFound(f"there is no user {name!r}")


def _keep_an_administrator(connection: Connection, leaving: str) -> None:
    _require(connection, leaving)
    if connection.scalars(select(users.c.name).where(users.c.role == Role.ADMINISTRATOR)).all() == [leaving]:
        raise Conflict(f"{leaving} is the last administrator; add another first")


class LoginRefused(InputError):
    def __init__(self, wait: Seconds = 0) -> None:
        super().__init__(f"too many wrong passwords; try again in {math.ceil(wait)} s" if wait else _WRONG)
        self.wait = wait


@dataclass(frozen=True)
class Login:
    """A browser that is logged in to the console."""

    user: User
    csrf_token: str = field(repr=False)


@dataclass(eq=False)
class Logins:
    _database: Database
    _users: Users

    def open(self, name: str, password: str, address: str) -> str:
        """Returns the login's secret. A name that does not exist is treated just as one that does."""
        database = self._database
        if not (name + password).isprintable() or max(len(name), len(password)) > LONGEST_PASSWORD:
            raise LoginRefused
        at_name = database.digest("login name", name)
        from_address = database.digest("login address", address)
        # The guess counts as wrong until it is found right, so guessing in parallel gains nothing.
        with database.writing_alone() as connection:
            self._count(connection, at_name, FREE_GUESSES_AT_NAME)
            self._count(connection, from_address, FREE_GUESSES_FROM_ADDRESS)
            user = _find_user(connection, name)
        is_right = self._users.is_password(name, password, user.password_hash if user else None)
        with database.writing_alone() as connection:
            now = database.now()
            current = _find_user(connection, name)
            if is_right and user and current and current.password_hash == user.password_hash:
                failures = login_failures.c
                connection.execute(delete(login_failures).where(failures.source == at_name))
                forgiven = update(login_failures).values(failures=failures.failures - 1)
                connection.execute(forgiven.where(failures.source == from_address))
                connection.execute(update(users).where(users.c.name == name).values(logged_in_at=now))
                secret = secrets.token_urlsafe(32)
                digest = database.digest("login", secret)
                connection.execute(insert(logins).values(digest=digest, user_name=name, opened_at=now, seen_at=now))
                database.audit(connection, "logged-in", None, detail=name)
                return secret
            # What was typed for an unknown name may well be a password.
            database.audit(connection, "login-refused", None, detail=name if user else "")
        raise LoginRefused

    def find(self, secret: str) -> Login | None:
        if not secret.isascii():
            return None
        now = self._database.now()
        own = logins.c.digest == self._database.digest("login", secret)
        is_alive = (logins.c.seen_at > now - LONGEST_IDLE) & (logins.c.opened_at > now - LONGEST_LOGIN)
        with self._database.reading() as connection:
            row = connection.execute(select(users, logins.c.seen_at).join(logins).where(own, is_alive)).first()
        if row is None:
            return None
        if now - row.seen_at > _NOTED_EVERY:
            with self._database.writing() as connection:
                connection.execute(update(logins).where(own).values(seen_at=now))
        return Login(_as_user(row), self._database.digest("csrf", secret))

    def close(self, secret: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(logins).where(logins.c.digest == self._database.digest("login", secret)))

    def _count(self, connection: Connection, source: str, free_guesses: int) -> None:
        """Counts a guess, or refuses it if its source must wait."""
        now = self._database.now()
        own = login_failures.c.source == source
        row = connection.execute(select(login_failures).where(own)).first()
        failures = row.failures if row and row.failed_at > now - FAILURES_KEPT else 0
        if row and failures >= free_guesses:
            wait = min(_FIRST_WAIT * 2 ** min(failures - free_guesses, 10), _LONGEST_WAIT) - (now - row.failed_at)
            if wait > 0:
                raise LoginRefused(wait)
        connection.execute(delete(login_failures).where(own))
        connection.execute(insert(login_failures).values(source=source, failures=failures + 1, failed_at=now))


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


@dataclass(eq=False)
class Tokens:
    _database: Database
    _revocations: Revocations

    def issue(self, name: str, role: Role, lifetime: timedelta | None = None) -> str:
        if role not in list(Role):
            raise InputError(f"a token's role is one of {', '.join(Role)}")
        if lifetime is not None and not timedelta(0) < lifetime <= timedelta(days=36_500):
            raise InputError("a token must last more than no time, and at most 100 years")
        secret = f"dopline_{secrets.token_urlsafe(32)}"
        now = self._database.now()
        row = {"name": _check_name(name), "role": role, "digest": self._database.digest("token", secret)}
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
            if not (_NAME.fullmatch(name) and connection.execute(delete(tokens).where(tokens.c.name == name)).rowcount):
                raise NotFound(f"there is no token {name!r}")
            self._database.audit(connection, "token-revoked", None, detail=name)

    def find(self, secret: str) -> Token | None:
        if not secret.isascii():
            return None
        now = self._database.now()
        own = tokens.c.digest == self._database.digest("token", secret)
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
