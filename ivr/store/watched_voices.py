"""The watchlist's voices, opened for the model in use."""

from __future__ import annotations

import logging
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import func, select, update

from ivr.store.calls import read_audio
from ivr.store.database import Database
from ivr.store.errors import Damaged
from ivr.store.schema import watchlist
from verifier.decision import FEWEST_DIGITS
from verifier.derived import Evidence
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.engine import Verifier
    from verifier.lineup import Lineup

# Any server may change the list, so every attempt reads it. As one row, that costs the same however long it is.
_LISTED = select(func.aggregate_strings(watchlist.c.call_id, "\n"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watching:
    verifier: Verifier
    listed: str
    evidence: dict[str, Evidence] = field(repr=False)  # of the entries that are active, by call id

    @cached_property
    def lineup(self) -> Lineup:
        from verifier.lineup import line_up

        return line_up(self.verifier, list(self.evidence.values()))


class WatchedVoices:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._last: Watching | None = None
        self._opening = threading.Lock()

    def current(self, verifier: Verifier) -> Watching:
        with self._database.reading() as connection:
            listed = connection.scalar(_LISTED) or ""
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
        database, own = self._database, watchlist.c.call_id == call_id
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
