"""The store as a whole: one attribute for each of its parts."""

import copy
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from sqlalchemy import URL

from ivr.results import Credential
from ivr.settings import Rules
from ivr.store.access import Logins, Tokens, Users
from ivr.store.accounts import Accounts
from ivr.store.attempts import Attempts
from ivr.store.audit import Audit
from ivr.store.browse import Browse
from ivr.store.calls import Calls
from ivr.store.challenges import Challenges
from ivr.store.codes import Codes
from ivr.store.connection import sqlite_url
from ivr.store.database import Database
from ivr.store.guesses import Guesses
from ivr.store.held import HeldEnrolments
from ivr.store.keys import Key
from ivr.store.local_model import LocalModel
from ivr.store.maintenance.expiry import Expiry
from ivr.store.maintenance.revocations import Revocations
from ivr.store.policies import Policies
from ivr.store.samples import CallSamples, ScoreFile
from ivr.store.voices import Voices
from ivr.store.watchlist import WatchedVoices, Watchlist


class Store:
    """Opening a store upgrades its tables, or with `create` makes them. `actor` is who the audit trail says acted.

    Its list of revocations is kept in the first of `folders` that can be written. With none, there is no list.
    """

    def __init__(
        self,
        url: URL,
        key: Key,
        rules: Rules | None = None,
        actor: str = "server",
        clock: Callable[[], float] = time.time,
        create: bool = True,
        folders: Sequence[Path] = (),
    ) -> None:
        self._folders = folders
        self._assemble(Database(url, key, rules or Rules(), actor, clock, create))
        self._acting: dict[Credential, Self] = {}

    def acting_as(self, credential: Credential) -> Self:
        """The same store and connections, which change nothing once that user or token has lost its rights.

        The audit trail names them. Each is kept, with its caches.
        """
        if credential not in self._acting:
            other = copy.copy(self)
            database = copy.copy(self.database)
            database.actor = str(credential)
            database.credential = credential
            other._assemble(database)
            self._acting[credential] = other
        return self._acting[credential]

    def _assemble(self, database: Database) -> None:
        self.database = database
        self.revocations = Revocations(database, self._folders)
        self.accounts = Accounts(database, self.revocations)
        self.attempts = Attempts(database)
        self.audit = Audit(database)
        self.codes = Codes(database)
        self.guesses = Guesses(database)
        self.calls = Calls(database, self.attempts, self.guesses)
        self.watchlist = Watchlist(database, self.calls)
        self.watched_voices = WatchedVoices(database)
        self.voices = Voices(database)
        self.held = HeldEnrolments(database, self.voices, self.revocations)
        self.browse = Browse(database, self.accounts)
        self.samples = CallSamples(database)
        self.local_model = LocalModel(database, self.voices)
        self.policies = Policies(database)
        self.challenges = Challenges(database, self.calls)
        self.score_file = ScoreFile(database)
        self.users = Users(database, self.revocations)
        self.logins = Logins(database, self.users)
        self.tokens = Tokens(database, self.revocations)
        self.expiry = Expiry(database, self.attempts, self.challenges, self.revocations)
        self.ping = database.ping

    @classmethod
    def scratch(cls, folder: Path, rules: Rules | None = None) -> Self:
        """A store whose key is never written down, for simulations."""
        return cls(sqlite_url(folder / "scratch.db"), Key(), rules)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
