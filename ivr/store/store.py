import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from sqlalchemy import URL

from ivr.store.accounts import Accounts
from ivr.store.attempts import Attempts
from ivr.store.calls import Calls
from ivr.store.codes import Codes
from ivr.store.connection import sqlite_url
from ivr.store.database import Database
from ivr.store.keys import Key
from ivr.store.voices import Voices

MAX_FAILURES = 5


class Store:
    """Opening a store creates or upgrades its tables. `actor` is who the audit trail says acted."""

    def __init__(
        self,
        url: URL,
        key: Key,
        max_failures: int = MAX_FAILURES,
        actor: str = "server",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database = Database(url, key, actor, clock)
        self.accounts = Accounts(self._database, max_failures)
        self.attempts = Attempts(self._database, max_failures)
        self.calls = Calls(self._database)
        self.codes = Codes(self._database)
        self.voices = Voices(self._database)

    @classmethod
    def scratch(cls, folder: Path, max_failures: int = MAX_FAILURES) -> Self:
        """A store whose key is never written down, for simulations."""
        return cls(sqlite_url(folder / "scratch.db"), Key(), max_failures)

    def close(self) -> None:
        self._database.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
