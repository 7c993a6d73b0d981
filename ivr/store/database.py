"""What the parts of the store share: opening it, finding an account and its key, and writing to the audit trail."""

import math
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import URL, Connection, bindparam, insert, inspect, select, text, update
from sqlalchemy.exc import IntegrityError

from ivr.results import Credential, check_account_name
from ivr.settings import Rules
from ivr.store.connection import Transactions, run
from ivr.store.errors import NotFound, RightsLost, StoreError
from ivr.store.keys import Key, Owner, composed
from ivr.store.schema import REVISION, accounts, audit, store_keys, tokens, users

_MIGRATION_LOCK = 0x646F706C  # any number that all servers agree on
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals.

UNFINISHED_RESTORE = "restoring"  # the name of the only row of `store_keys` meanwhile
_BY_NAME = select(accounts).where(accounts.c.name_digest == bindparam("digest"))
_BY_NAME_LOCKED = _BY_NAME.with_for_update(key_share=True)
_AUDIT = insert(audit)
_LOOKUP_KEY = select(store_keys.c.wrapped_key).where(store_keys.c.name == "lookup")
# On `time.monotonic`. A job's caller is told of failure after a while, and the job must then change nothing.
commit_by = ContextVar("commit_by", default=math.inf)


def as_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def as_datetime_or_none(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else as_datetime(timestamp)


def format_of(connection: Connection) -> str:
    """Empty if the database holds no store."""
    has_one = inspect(connection).has_table("alembic_version")
    return (connection.scalar(text("SELECT version_num FROM alembic_version")) or "") if has_one else ""


def migrate(connection: Connection, create: bool) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    if (found := format_of(connection)) == REVISION:
        return
    if found > REVISION:
        raise StoreError(f"the store has format {found}, from a later release; this one reads up to {REVISION}")
    if not (found or create):
        raise StoreError("the database holds no store. Restore it, or run `dopline init` for a new one")
    # Alembic takes longer to import than most commands take to run.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "ivr.store:migrations")
    with _MIGRATING:
        command.upgrade(config, REVISION)


class Database(Transactions):
    def __init__(self, url: URL, key: Key, rules: Rules, actor: str, clock: Callable[[], float], create: bool) -> None:
        super().__init__(url)
        self.rules = rules
        self.now = clock
        self._key = key
        self.actor = actor
        self.credential: Credential | None = None  # the actor's, if they came over HTTP
        try:
            self.lookup_key = self._open(create)
        except BaseException:
            self.close()
            raise

    def _open(self, create: bool) -> Key:
        """A store that is up to date is only read, so it opens on a full disk."""
        with self.reading() as connection:
            if format_of(connection) == REVISION and (wrapped := connection.scalar(_LOOKUP_KEY)):
                return self._unwrap_lookup_key(wrapped)
        # A wrong key rolls the migration back too.
        with self.writing() as connection:
            migrate(connection, create)
            return self._open_lookup_key(connection)

    @contextmanager
    def writing(self, synced: bool = True) -> Iterator[Connection]:
        with super().writing(synced) as connection:
            if self.credential:
                self.check_rights(connection, self.credential)
            yield connection
            if time.monotonic() > commit_by.get():
                raise StoreError("a change was not saved, because its call had stopped waiting for it")

    def check_rights(self, connection: Connection, credential: Credential) -> None:
        """RightsLost unless the user or token still exists, with the same role. It then stays so until the commit."""
        table = tokens if credential.kind == "token" else users
        query = select(table).where(table.c.name == credential.name, table.c.role == credential.role)
        row = connection.execute(query.with_for_update(read=True, key_share=True)).mappings().first()
        is_same = row is not None and math.isclose(row["created_at"], credential.created_at, rel_tol=0, abs_tol=1e-5)
        if row is None or not is_same or (row.get("expires_at") or math.inf) <= self.now():
            raise RightsLost(f"{credential} has been removed, has expired or has another role now")

    def _open_lookup_key(self, connection: Connection) -> Key:
        wrapped = connection.scalar(_LOOKUP_KEY.with_for_update(read=True))
        if wrapped is None:
            if connection.scalar(select(store_keys.c.name)) == UNFINISHED_RESTORE:
                raise StoreError(f"{self.location}: a restore into it has not finished; run it again")
            if connection.scalar(select(accounts.c.id).limit(1)):
                raise StoreError(f"{self.location}: holds accounts, but its table of keys is empty; restore a backup")
            wrapped = self._key.wrap(Key(), "store key", "lookup")
            connection.execute(insert(store_keys).values(name="lookup", wrapped_key=wrapped))
        return self._unwrap_lookup_key(wrapped)

    def ping(self) -> None:
        """StoreError unless the database answers, and this process's key still opens it."""
        with self.reading() as connection:
            self._unwrap_lookup_key(connection.scalar(_LOOKUP_KEY) or b"")

    def _unwrap_lookup_key(self, wrapped: bytes) -> Key:
        try:
            return self._key.unwrap(wrapped, "store key", "lookup")
        except StoreError:
            raise StoreError(f"{self.location}: this is not the key that the store was made with") from None

    def owner(self, row: Mapping[Any, Any]) -> Owner:
        return Owner(row, self._key.unwrap(row["wrapped_key"], "account key", row["id"], row["name_digest"]))

    def name_digest(self, connection: Connection, name: str) -> str:
        """Spellings that Unicode holds equivalent name one account, which is created under the composed one.

        Before format 0004 each spelling could have an account of its own, so the one that was given comes first.
        """
        spellings = dict.fromkeys([name, composed(name), unicodedata.normalize("NFD", name)])
        if len(spellings) > 1:
            for digest in (self.digest("name", spelling) for spelling in spellings):
                if run(connection, _BY_NAME, digest=digest):
                    return digest
        return self.digest("name", composed(name))

    def find(self, connection: Connection, name: str, lock: bool = False) -> Owner | None:
        query = _BY_NAME_LOCKED if lock else _BY_NAME
        rows = run(connection, query, digest=self.name_digest(connection, name))
        return self.owner(rows[0]) if rows else None

    def owners(self, connection: Connection, ids: Iterable[str | None]) -> dict[str | None, Owner]:
        rows = connection.execute(select(accounts).where(accounts.c.id.in_({each for each in ids if each}))).mappings()
        return {row["id"]: self.owner(row) for row in rows}

    def owner_by_id(self, connection: Connection, account_id: str) -> Owner:
        if (owner := self.owners(connection, [account_id]).get(account_id)) is None:
            raise NotFound("the account has been erased")
        return owner

    def require(self, connection: Connection, name: str, lock: bool = False) -> Owner:
        owner = self.find(connection, check_account_name(name), lock)
        if owner is None:
            raise NotFound(f"there is no account {name!r}")
        return owner

    def find_or_create(self, connection: Connection, name: str) -> Owner:
        if owner := self.find(connection, check_account_name(name), lock=True):
            return owner
        # If the installation's key has been rotated since this process started, nothing may be wrapped by the old one.
        if self._open_lookup_key(connection).as_text() != self.lookup_key.as_text():
            raise StoreError(f"{self.location}: was restored since this process started; restart it")
        # Another server may create it first.
        with suppress(IntegrityError), connection.begin_nested():
            connection.execute(insert(accounts), self.new_account(composed(name), Key()))
        return self.require(connection, name, lock=True)

    def new_account(self, name: str, key: Key) -> dict[str, Any]:
        account_id = secrets.token_hex(16)
        digest = self.digest("name", name)
        return {
            "id": account_id,
            "name_digest": digest,
            "wrapped_key": self._key.wrap(key, "account key", account_id, digest),
            "sealed_name": key.seal(name.encode(), "name", account_id),
            "created_at": self.now(),
            "used_at": self.now(),
            "voice_revision": 0,
            "failures": 0,
        }

    def digest(self, *parts: str) -> str:
        return self.lookup_key.digest(*parts)

    def rotate_key(self, new: Key) -> None:
        """Wraps every key anew, in one transaction."""
        with self.writing() as connection:
            connection.execute(update(store_keys).values(wrapped_key=new.wrap(self.lookup_key, "store key", "lookup")))
            rows = connection.execute(select(accounts.c.id, accounts.c.name_digest, accounts.c.wrapped_key)).mappings()
            keys = [
                {"of": row["id"], "new": new.wrap(self.owner(row).key, "account key", row["id"], row["name_digest"])}
                for row in rows
            ]
            if keys:
                rewrap = update(accounts).where(accounts.c.id == bindparam("of")).values(wrapped_key=bindparam("new"))
                connection.execute(rewrap, keys)
            self.audit(connection, "key-rotated", None)
        self._key = new

    def audit(
        self, connection: Connection, action: str, account_id: str | None, call_id: str | None = None, detail: str = ""
    ) -> None:
        """`detail` outlives erasure, so it names no caller."""
        entry = {"action": action, "account_id": account_id, "call_id": call_id, "detail": detail}
        run(connection, _AUDIT, at=self.now(), actor=self.actor, **entry)
