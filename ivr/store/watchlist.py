"""Operators' labels on calls, the list of those marked as fraud, and their voices under the model in use."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import delete, exists, func, insert, select, update

from ivr.store.calls import Calls, audio_is_kept, read_audio
from ivr.store.connection import run
from ivr.store.database import Database, as_datetime
from ivr.store.errors import Damaged, NotFound
from ivr.store.schema import call_audio, calls, watchlist
from verifier.decision import FEWEST_DIGITS
from verifier.errors import InputError
from verifier.types import Evidence

if TYPE_CHECKING:
    from verifier.engine import Verifier
    from verifier.fraud.lineup import Lineup

MOST_WATCHED = 500
GENUINE, FRAUD = "genuine", "fraud"

# Any server may change the list, so every attempt reads it. As one row, that costs the same however long it is.
_LISTED = select(func.aggregate_strings(watchlist.c.call_id, "\n").label("calls"))

TO_MEND_INACTIVE = "go back to that model, or remove them with `dopline watchlist remove`"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watched:
    call_id: str
    account: str = field(repr=False)  # the one that the call claimed
    added_at: datetime
    model_id: str
    has_audio: bool  # from which another model can measure the voice

    def is_active(self, model_id: str) -> bool:
        return self.model_id == model_id or self.has_audio


class Watchlist:
    def __init__(self, database: Database, calls: Calls) -> None:
        self._database = database
        self._calls = calls

    def mark(self, call_id: str, label: str) -> bool:
        """Label a call as genuine or fraud. True if its voice is now watched, which needs a few digits' evidence."""
        if label not in (GENUINE, FRAUD):
            raise InputError(f"a call is marked {GENUINE} or {FRAUD}, not {label!r}")
        with self._database.writing_alone() as connection:
            owner, call = self._calls.find(connection, call_id)
            connection.execute(update(calls).where(calls.c.id == call_id).values(label=label))
            self._database.audit(connection, f"marked-{label}", call["account_id"], call_id)
            own = watchlist.c.call_id == call_id
            if label == GENUINE:
                connection.execute(delete(watchlist).where(own))
                return False
            if connection.scalar(select(exists().where(own))):
                return True
            if owner is None or (sealed := call["sealed_evidence"]) is None:
                return False
            evidence = Evidence.from_bytes(owner.open(sealed, "evidence", call_id))
            if evidence.arrays["digits"] < FEWEST_DIGITS:
                return False
            if connection.execute(select(func.count()).select_from(watchlist)).scalar_one() >= MOST_WATCHED:
                raise InputError(f"the watchlist is at its limit of {MOST_WATCHED} voices; remove an old one")
            entry = {"call_id": call_id, "account_id": owner.id, "model_id": evidence.model_id}
            connection.execute(insert(watchlist).values(added_at=self._database.now(), sealed_evidence=sealed, **entry))
            return True

    def remove(self, call_id: str) -> None:
        with self._database.writing() as connection:
            removal = delete(watchlist).where(watchlist.c.call_id == call_id).returning(watchlist.c.account_id)
            if not call_id.isprintable() or (account_id := connection.scalar(removal)) is None:
                raise NotFound(f"call {call_id!r} is not on the watchlist")
            self._database.audit(connection, "unwatched", account_id, call_id)

    def evidence_of(self, account: str) -> list[bytes]:
        """Of the entries whose calls claimed that account, oldest first."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            own = select(watchlist).where(watchlist.c.account_id == owner.id).order_by(watchlist.c.added_at)
            return [owner.open(row.sealed_evidence, "evidence", row.call_id) for row in connection.execute(own)]

    def all(self) -> list[Watched]:
        entry = watchlist.c
        has_audio = exists().where(call_audio.c.call_id == entry.call_id, audio_is_kept(self._database))
        query = select(entry.call_id, entry.account_id, entry.added_at, entry.model_id, has_audio)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(entry.added_at)).all()
            owners = self._database.owners(connection, (row.account_id for row in rows))
        return [Watched(call, owners[own].name, as_datetime(at), model, kept) for call, own, at, model, kept in rows]


@dataclass(frozen=True)
class Watching:
    verifier: Verifier
    listed: str
    evidence: dict[str, Evidence] = field(repr=False)  # of the entries that are active, by call id

    @cached_property
    def lineup(self) -> Lineup:
        from verifier.fraud.lineup import line_up

        return line_up(self.verifier, list(self.evidence.values()))


class WatchedVoices:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._last: Watching | None = None
        self._opening = threading.Lock()

    def current(self, verifier: Verifier) -> Watching:
        with self._database.reading() as connection:
            listed = run(connection, _LISTED)[0]["calls"] or ""
        with self._opening:
            last = self._last if self._last and self._last.verifier.model_id == verifier.model_id else None
            if last is None or last.listed != listed:
                known = last.evidence if last else {}
                entries = {each: known.get(each) or self._try_to_open(each, verifier) for each in listed.splitlines()}
                last = self._last = Watching(verifier, listed, {each: one for each, one in entries.items() if one})
                if inactive := len(entries) - len(last.evidence):
                    log.warning(
                        "%d of the watchlist's %d voices are not watched for, since they are damaged or from another "
                        "model; see `dopline watchlist list`",
                        inactive,
                        len(entries),
                    )
            return last

    def _try_to_open(self, call_id: str, verifier: Verifier) -> Evidence | None:
        """One bad entry must not fail every call."""
        try:
            return self._open(call_id, verifier)
        except (Damaged, InputError) as error:
            log.error("the voice of call %s cannot be watched for: %s", call_id, error)
            return None

    def _open(self, call_id: str, verifier: Verifier) -> Evidence | None:
        """An entry from another model is measured again, if its call's audio is still kept."""
        database = self._database
        own = watchlist.c.call_id == call_id
        with database.reading() as connection:
            if (row := connection.execute(select(watchlist).where(own)).first()) is None:
                return None
            owner = database.owner_by_id(connection, row.account_id)
            if row.model_id == verifier.model_id:
                return Evidence.from_bytes(owner.open(row.sealed_evidence, "evidence", call_id))
            takes = [take for take in read_audio(database, connection, owner, call_id) if take.digits.isdecimal()]
        answers = [answer for take in takes if (answer := verifier.hear(take.samples, take.digits)).words]
        if sum(len(answer.words) for answer in answers) < FEWEST_DIGITS:
            return None
        evidence = verifier.measure(answers)
        sealed = owner.seal(evidence.to_bytes(), "evidence", call_id)
        with database.writing() as connection:
            connection.execute(update(watchlist).where(own).values(model_id=evidence.model_id, sealed_evidence=sealed))
        return evidence


def after_marking(label: str, watched: bool) -> str:
    if label != FRAUD:
        return ""
    return " Its voice is on the watchlist." if watched else " Too little is kept of its voice to watch for it."


def about_inactive(entries: Sequence[Watched], model_id: str) -> str:
    """Empty if every voice is watched for."""
    if inactive := sum(not entry.is_active(model_id) for entry in entries):
        return f"{inactive} of {len(entries)} voices were measured by another model, and are not watched for"
    return ""
