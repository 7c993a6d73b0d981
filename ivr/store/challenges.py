"""Prompts that were given out over HTTP, and wait for their recordings. Any server may take the answer, once."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from ivr.results import Purpose, Reason, Result
from ivr.store.attempts import AttemptEnd, Count
from ivr.store.calls import CallRecord, Calls, Traces
from ivr.store.database import Database, as_datetime
from ivr.store.errors import Damaged, NotFound
from ivr.store.schema import challenges
from verifier.audio import Seconds


class Challenges:
    def __init__(self, database: Database, calls: Calls) -> None:
        self._calls = calls
        self._database = database

    def put(self, account: str, purpose: Purpose, terms: Mapping[str, Any], lifetime: Seconds) -> tuple[str, datetime]:
        """Returns its secret id and when it expires. `terms` holds its `call_id`, and anything that JSON can hold."""
        secret = secrets.token_urlsafe(24)
        expires_at = self._database.now() + lifetime
        digest = self._database.digest("challenge", purpose, secret)
        with self._database.writing() as connection:
            owner = self._database.require(connection, account, lock=True)
            sealed = owner.seal(json.dumps(terms).encode(), "challenge", digest)
            row = {"digest": digest, "account_id": owner.id, "expires_at": expires_at, "sealed": sealed}
            connection.execute(insert(challenges), row)
            self._database.audit(connection, "challenge-issued", owner.id, terms["call_id"], purpose)
        return secret, as_datetime(expires_at)

    def take(self, secret: str, purpose: Purpose) -> tuple[str, dict[str, Any]]:
        """The account and the terms. The challenge is then gone."""
        digest = self._database.digest("challenge", purpose, secret if secret.isascii() else "")
        alive = (challenges.c.digest == digest) & (challenges.c.expires_at > self._database.now())
        with self._database.writing() as connection:
            row = connection.execute(delete(challenges).where(alive).returning(challenges)).first()
            if row is None:
                raise NotFound("there is no such challenge: it has been used, or has expired")
            owner = self._database.owner_by_id(connection, row.account_id)
        return owner.name, json.loads(owner.open(row.sealed, "challenge", digest))

    def expire(self) -> None:
        """Records each challenge that was never answered as a call. Its attempt has failed."""
        database = self._database
        due = select(challenges.c.digest).where(challenges.c.expires_at <= database.now())
        with database.reading() as connection:
            digests = connection.scalars(due).all()
        for digest in digests:
            with database.writing() as connection:
                taken = delete(challenges).where(challenges.c.digest == digest).returning(challenges)
                if row := connection.execute(taken).first():
                    with suppress(Damaged):
                        self._record_unanswered(connection, row)

    def _record_unanswered(self, connection: Connection, row: Row[Any]) -> None:
        owner = self._database.owner_by_id(connection, row.account_id)
        terms = json.loads(owner.open(row.sealed, "challenge", row.digest))
        purpose = Purpose.ENROL if "wording" in terms else Purpose.VERIFY
        call = CallRecord(terms["call_id"], owner.name, purpose, Result.NO_INPUT, Reason.TIMED_OUT, {"source": "api"})
        failed = int(purpose is Purpose.VERIFY)
        traces = Traces(failed_guesses=failed, caller_id=terms["caller_id"], attempt=AttemptEnd(Count.FAILED))
        self._calls.add(connection, call, traces)

    def of(self, account: str) -> list[dict[str, Any]]:
        """When each open one expires, and its terms."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            alive = (challenges.c.account_id == owner.id) & (challenges.c.expires_at > self._database.now())
            rows = connection.execute(select(challenges).where(alive)).all()
        return [
            {"expires_at": as_datetime(row.expires_at), **json.loads(owner.open(row.sealed, "challenge", row.digest))}
            for row in rows
        ]
