"""Makes studies, and for a server keeps them fresh in the background, so that no page waits for one."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ivr.admin.tuning import CALLS, FILE
from ivr.jobs.priority import give_way
from ivr.store import Store
from verifier.audio import Seconds
from verifier.decision import OperatingPoint
from verifier.errors import DoplineError, InputError

if TYPE_CHECKING:
    from ivr.admin.tuning.own_calls import Concern, CrossScores
    from ivr.admin.tuning.study import Study
    from verifier.engine import Verifier

_PATIENCE: Seconds = 0.1
_LIFETIME: Seconds = 600  # calls expire, and that leaves no trace in the audit trail
# However often pages are asked for, work that took a while is followed by a rest this many times as long.
_REST_AFTER_STUDY, _REST_AFTER_CROSS_SCORING = 3, 30
_QUICK: Seconds = 0.25

log = logging.getLogger(__name__)


class Tuner:
    def __init__(self, store: Store, verifier: Callable[[], Verifier]) -> None:
        self.problem = ""  # why the last study failed, if it did
        self._store = store
        self._verifier = verifier
        self._studies: dict[str, Study] = {}
        self._concerns: list[Concern] = []
        self._cross: tuple[Verifier, CrossScores] | None = None
        self._file: tuple[Verifier, object] | None = None
        self._revision = -1
        self._stale_at = self._next_study_at = self._next_cross_at = 0.0
        self._thread = threading.Thread()
        self._starting = threading.Lock()

    @property
    def updating(self) -> bool:
        return self._thread.is_alive()

    def latest(self, source: str = CALLS) -> Study | None:
        """The newest study, or None until the first is ready. It may be a little behind the store."""
        if source not in (CALLS, FILE):
            raise InputError(f"a study is of {CALLS} or of a {FILE}, not {source!r}")
        self._catch_up()
        return self._studies.get(source)

    def concerns(self) -> list[Concern]:
        """The accounts that stand out, the worst of each kind first. It waits no longer than `latest`."""
        self._catch_up()
        return self.known_concerns()

    def known_concerns(self) -> list[Concern]:
        concerns = self._concerns
        names = self._store.samples.names(concern.account for concern in concerns)
        return [replace(each, account=names[each.account]) for each in concerns if each.account in names]

    def refresh(self) -> None:
        """Does the work now, however long it takes."""
        store, verifier = self._store, self._verifier()
        from ivr.admin.tuning import own_calls, study  # only now, since a server imports SciPy with its verifier

        calibration = verifier.model.calibration
        revision = store.samples.revision()
        cpu = time.thread_time()
        if self._file != (file := (verifier, store.score_file.loaded_at())):
            self._studies[FILE] = _warmed(study.study_file(store, calibration))
            self._file = file
        calls = own_calls.sample_calls(store, verifier)
        rejected = own_calls.often_rejected(store)
        took = time.thread_time() - cpu
        is_whole = time.monotonic() >= self._next_cross_at
        if self._cross is None or self._cross[0] is not verifier or is_whole:
            self._cross = verifier, own_calls.cross_score(store, verifier, calls)
            self._next_cross_at = _after_rest(time.thread_time() - cpu - took, _REST_AFTER_CROSS_SCORING)
        self._concerns = [*rejected, *own_calls.easily_imitated(self._cross[1], calibration)]
        self._studies[CALLS] = _warmed(own_calls.study_calls(store, verifier, calls, self._cross[1].impostors))
        self._revision = revision
        self._stale_at = time.monotonic() + _LIFETIME if is_whole else self._next_cross_at
        self._next_study_at = _after_rest(took, _REST_AFTER_STUDY)

    def _catch_up(self) -> None:
        is_behind = self._revision != self._store.samples.revision() or time.monotonic() > self._stale_at
        with self._starting:
            if self.updating or not is_behind or time.monotonic() < self._next_study_at:
                return
            thread = self._thread = threading.Thread(target=self._refresh_quietly, name="tuning", daemon=True)
            thread.start()
        thread.join(_PATIENCE)

    def _refresh_quietly(self) -> None:
        give_way()
        try:
            self.refresh()
            self.problem = ""
        except Exception as error:
            self.problem = str(error) if isinstance(error, DoplineError) else "see the server's log"
            log.exception("the calls could not be studied")
            self._next_study_at = time.monotonic() + 10


def _after_rest(work: Seconds, times: float) -> float:
    return time.monotonic() + (times * work if work > _QUICK else 0)


def _warmed(study: Study) -> Study:
    """The study, with what it computes only once already done."""
    _ = study.picture
    study.estimate(OperatingPoint())
    return study
