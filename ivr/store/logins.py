"""Console sessions, and the limits on guessing passwords."""

import math
import secrets
from dataclasses import dataclass, field

from sqlalchemy import Connection, delete, insert, select, update

from ivr.store.database import Database
from ivr.store.schema import login_failures, logins, users
from ivr.store.users import LONGEST_PASSWORD, User, Users, as_user, find_user
from verifier.audio import Seconds
from verifier.errors import InputError

LONGEST_IDLE: Seconds = 3600
LONGEST_LOGIN: Seconds = 12 * 3600
FAILURES_KEPT: Seconds = 86400  # after the last of them
FREE_GUESSES_AT_NAME, FREE_GUESSES_FROM_ADDRESS = 5, 20
_FIRST_WAIT: Seconds = 30
_LONGEST_WAIT: Seconds = 900
_NOTED_EVERY: Seconds = 60
_WRONG = "the name or the password is wrong"


class LoginRefused(InputError):
    def __init__(self, wait: Seconds = 0) -> None:
        super().__init__(f"too many wrong passwords; try again in {math.ceil(wait)} s" if wait else _WRONG)
        self.wait = wait


@dataclass(frozen=True)
class Login:
    user: User
    csrf_token: str = field(repr=False)


class Logins:
    def __init__(self, database: Database, users: Users) -> None:
        self._database = database
        self._users = users

    def open(self, name: str, password: str, address: str) -> str:
        """Returns the session's secret. A name that does not exist is treated just as one that does."""
        database, secret = self._database, secrets.token_urlsafe(32)
        if not (name + password).isprintable() or max(len(name), len(password)) > LONGEST_PASSWORD:
            raise LoginRefused
        at_name, from_address = database.digest("login name", name), database.digest("login address", address)
        # The guess counts as wrong until it is found right, so guessing in parallel gains nothing.
        with database.writing_alone() as connection:
            self._count(connection, at_name, FREE_GUESSES_AT_NAME)
            self._count(connection, from_address, FREE_GUESSES_FROM_ADDRESS)
            user = find_user(connection, name)
        is_right = self._users.is_password(name, password, user.password_hash if user else None)
        with database.writing_alone() as connection:
            now, current = database.now(), find_user(connection, name)
            if is_right and user and current and current.password_hash == user.password_hash:
                failures = login_failures.c
                connection.execute(delete(login_failures).where(failures.source == at_name))
                forgiven = update(login_failures).values(failures=failures.failures - 1)
                connection.execute(forgiven.where(failures.source == from_address))
                connection.execute(update(users).where(users.c.name == name).values(logged_in_at=now))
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
        now, own = self._database.now(), logins.c.digest == self._database.digest("login", secret)
        is_alive = (logins.c.seen_at > now - LONGEST_IDLE) & (logins.c.opened_at > now - LONGEST_LOGIN)
        with self._database.reading() as connection:
            row = connection.execute(select(users, logins.c.seen_at).join(logins).where(own, is_alive)).first()
        if row is None:
            return None
        if now - row.seen_at > _NOTED_EVERY:
            with self._database.writing() as connection:
                connection.execute(update(logins).where(own).values(seen_at=now))
        return Login(as_user(row), self._database.digest("csrf", secret))

    def close(self, secret: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(logins).where(logins.c.digest == self._database.digest("login", secret)))

    def _count(self, connection: Connection, source: str, free_guesses: int) -> None:
        now, own = self._database.now(), login_failures.c.source == source
        row = connection.execute(select(login_failures).where(own)).first()
        failures = row.failures if row and row.failed_at > now - FAILURES_KEPT else 0
        if row and failures >= free_guesses:
            wait = min(_FIRST_WAIT * 2 ** min(failures - free_guesses, 10), _LONGEST_WAIT) - (now - row.failed_at)
            if wait > 0:
                raise LoginRefused(wait)
        connection.execute(delete(login_failures).where(own))
        connection.execute(insert(login_failures).values(source=source, failures=failures + 1, failed_at=now))
