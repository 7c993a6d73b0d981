"""Whether the store can be used, found out in the background so that a health check never waits for it."""

import asyncio
import logging
import shutil

from ivr.store import Store, StoreError
from ivr.store.settings import StoreSettings
from verifier.audio import Seconds

INTERVAL: Seconds = 1
PATIENCE: Seconds = 3
_LEAST_FREE_BYTES = 4 << 20  # for an enrolment and its journal

log = logging.getLogger(__name__)


class StoreWatch:
    def __init__(self, store: Store, settings: StoreSettings) -> None:
        self.problem = ""
        self._store = store
        self._settings = settings

    async def run(self) -> None:
        while True:
            probe = asyncio.ensure_future(asyncio.to_thread(self._probe))
            if not (await asyncio.wait([probe], timeout=PATIENCE))[0]:
                self._note("the database does not answer", f"not within {PATIENCE:g} s")
            self._note(*await probe)
            await asyncio.sleep(INTERVAL)

    def _probe(self) -> tuple[str, str]:
        """The problem in words fit for anyone, and its detail for the log."""
        try:
            self._store.ping()
            folder = self._settings.database.parent
            if not self._settings.url and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
                return "the disk is full", str(folder)
        except (StoreError, OSError) as error:
            return "the database does not answer", str(error)
        return "", ""

    def _note(self, problem: str, detail: str) -> None:
        if problem and problem != self.problem:
            log.error("%s: %s", problem, detail)
        elif self.problem and not problem:
            log.info("the database can be used again")
        self.problem = problem
