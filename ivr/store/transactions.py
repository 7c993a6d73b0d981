"""Reading and writing, with the database's faults as `StoreError`."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlalchemy import URL, Connection, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from ivr.store.connection import BUSY_TIMEOUT, connect
from ivr.store.errors import StoreError

_OPERATORS_LOCK = 0x646F706D  # any number that all servers agree on


class Transactions:
    def __init__(self, url: URL) -> None:
        self.engine = connect(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.location = str(url.database) if self.is_sqlite else self.engine.url.render_as_string(hide_password=True)
        self._writers: deque[object] = deque()
        self._writer_left = threading.Condition()

    def close(self) -> None:
        self.engine.dispose()

    def reading(self) -> AbstractContextManager[Connection]:
        """Sees the store as it was at one moment."""
        if self.is_sqlite:
            return self._transaction(read_only=True)
        return self._transaction(isolation_level="REPEATABLE READ")

    @contextmanager
    def writing(self, synced: bool = True) -> Iterator[Connection]:
        """Unless `synced`, SQLite does not wait for the disk: the change is safe there once any later one is."""
        with self._turn_to_write(), self._transaction(synced=synced) as connection:
            yield connection

    @contextmanager
    def writing_alone(self) -> Iterator[Connection]:
        """For operators' changes that span rows: one at a time, over all servers. SQLite has one writer anyway."""
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_OPERATORS_LOCK)))
            yield connection

    def empty_journal(self) -> bool:
        """Drop the copies of deleted rows that SQLite's journal still holds. False if a reader is in the way."""
        if not self.is_sqlite:
            return True
        with self._turn_to_write(), self._connection(read_only=True) as connection:
            try:
                # Writers are held up for as long as this waits.
                connection.exec_driver_sql("PRAGMA busy_timeout = 2000")
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()
            finally:
                connection.invalidate()

    @contextmanager
    def _transaction(self, **options: Any) -> Iterator[Connection]:
        with self._connection(**options) as connection, connection.begin():
            yield connection

    @contextmanager
    def _connection(self, **options: Any) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection.execution_options(**options)
        except DBAPIError as error:
            raise StoreError(f"{self.location}: {error.orig}") from error
        except PoolTimeout as error:
            raise StoreError(f"{self.location}: every connection is busy") from error

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """First come, first served. SQLite's own waiters poll, with ever longer sleeps, and newcomers pass them."""
        if not self.is_sqlite:
            yield
            return
        self._writers.append(ticket := object())
        try:
            with self._writer_left:
                if not self._writer_left.wait_for(lambda: self._writers[0] is ticket, BUSY_TIMEOUT):
                    raise StoreError(f"{self.location}: database is locked")
            yield
        finally:
            with self._writer_left:
                self._writers.remove(ticket)
                self._writer_left.notify_all()
