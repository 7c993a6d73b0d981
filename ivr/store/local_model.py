"""What `dopline adapt` learnt. The record holds no voice: the cohort is built in memory from accounts' voiceprints."""

from __future__ import annotations

import hmac
import json
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import delete, insert, select

from ivr.store.database import Database
from ivr.store.errors import Damaged
from ivr.store.schema import accounts, local_models
from ivr.store.voices import Voices
from verifier.audio import Seconds
from verifier.errors import InputError
from verifier.types import Voiceprint

if TYPE_CHECKING:
    from verifier.engine import Verifier

REFRESH_INTERVAL: Seconds = 5
_ENROLLED = select(accounts).where(accounts.c.enrolment_id.is_not(None)).order_by(accounts.c.id)

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Member:
    id: str
    enrolment_id: str
    name: str


@dataclass(frozen=True)
class Fit:
    members: Sequence[Member]
    shift: float


@dataclass(frozen=True)
class _Applied:
    given: Verifier
    fit: Fit | None
    result: Verifier
    expires: float


class LocalModel:
    def __init__(self, database: Database, voices: Voices) -> None:
        self._database = database
        self._voices = voices
        self._applied: _Applied | None = None
        self._refreshing = threading.Lock()

    def apply(self, verifier: Verifier) -> Verifier:
        """The verifier that scores for this store. It follows other processes' changes within REFRESH_INTERVAL."""
        last = self._applied
        if last and verifier not in (last.given, last.result):
            last = None
        if last and time.monotonic() < last.expires:
            return last.result
        # One thread looks at the store, and the others need not wait for it.
        if not self._refreshing.acquire(blocking=last is None) and last:
            return last.result
        try:
            given = last.given if last else verifier
            fit = self.read(verifier.model_id)
            result = last.result if last and last.fit == fit else self._build(given, fit)
            self._applied = _Applied(given, fit, result, time.monotonic() + REFRESH_INTERVAL)
            return result
        finally:
            self._refreshing.release()

    def read(self, model_id: str) -> Fit | None:
        with self._database.reading() as connection:
            row = connection.execute(select(local_models).where(local_models.c.model_id == model_id)).first()
        if row is None:
            return None
        if not hmac.compare_digest(row.digest.encode(), self._digest(model_id, row.record).encode()):
            raise Damaged("the stored local model was damaged or altered; run `dopline adapt --undo`")
        record = json.loads(row.record)
        return Fit(self.members(len(record["members"]), record["members"]), record["shift"])

    def members(self, count: int, preferred: Sequence[str] = ()) -> list[Member]:
        """Ids are random, so the first are a fair sample. They stand in for any of `preferred` that were erased."""
        with self._database.reading() as connection:
            rows = [*connection.execute(_ENROLLED.where(accounts.c.id.in_(preferred))).mappings()]
            rest = _ENROLLED.where(accounts.c.id.not_in(preferred)).limit(count - len(rows))
            rows += connection.execute(rest).mappings()
        return [Member(row["id"], row["enrolment_id"], self._database.owner(row).name) for row in rows]

    def voiceprints(self, members: Sequence[Member], verifier: Verifier) -> Iterator[tuple[Member, Voiceprint]]:
        for member in members:
            try:
                if voice := self._voices.load(member.name, verifier):
                    yield member, voice.voiceprint
            except (Damaged, InputError) as error:
                log.warning("account %s is left out of the local cohort: %s", member.id, error)

    def save(self, model_id: str, fit: Fit | None) -> None:
        """With None, the model is used as it was trained."""
        with self._database.writing() as connection:
            connection.execute(delete(local_models).where(local_models.c.model_id == model_id))
            if fit:
                record = json.dumps({"members": [member.id for member in fit.members], "shift": fit.shift})
                values = {"model_id": model_id, "record": record, "digest": self._digest(model_id, record)}
                connection.execute(insert(local_models).values(values))
            self._database.audit(connection, "model-adapted" if fit else "model-restored", None, detail=model_id)
        self._applied = None

    def _build(self, verifier: Verifier, fit: Fit | None) -> Verifier:
        if fit is None:
            return verifier
        # Most commands that open the store never score, and would take twice as long with Numba loaded.
        from verifier.local_cohort import FEWEST_VOICES, LocalCohort, localised, unlocalised

        base = unlocalised(verifier)
        voiceprints = [voiceprint for _, voiceprint in self.voiceprints(fit.members, base)]
        if len(voiceprints) < FEWEST_VOICES:
            log.warning("too few accounts are left for the local cohort, so the model is used as it was trained")
            return base
        return localised(base, LocalCohort(voiceprints), fit.shift)

    def _digest(self, model_id: str, record: str) -> str:
        return self._database.digest("local model", model_id, record)
