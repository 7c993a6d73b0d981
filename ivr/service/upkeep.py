"""What a server does for its store in the background: watching that it can be used, and purging it."""

import asyncio
import logging
import shutil

from ivr.settings import StoreSettings
from ivr.store import Store, StoreError
from ivr.store.maintenance.expiry import Outlook
from verifier.audio import Seconds

_PROBE_INTERVAL: Seconds = 1
PATIENCE: Seconds = 3
_LEAST_FREE_BYTES = 4 << 20  # for an enrolment and its journal
TICK: Seconds = 60
TICKS_BETWEEN_PURGES = 60

log = logging.getLogger(__name__)


class StoreWatch:
    """Whether the store can be used, so that a health check never waits for it."""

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
            await asyncio.sleep(_PROBE_INTERVAL)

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


class Upkeep:
    """Each minute it counts running time, copies out revocations and ends stale attempts. Each hour it purges."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ticks_until_purge = 0
        self.outlook = Outlook(0, 0, [], 0, 0)

    async def run(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self.tick)
            except StoreError as error:
                log.error("could not purge what is past its time: %s", error)
            await asyncio.sleep(TICK)

    def tick(self) -> None:
        expiry = self._store.expiry
        reading = expiry.clock.tick()
        self._store.revocations.record()  # other servers' too
        self._store.challenges.expire()
        self._store.attempts.recover()
        if is_time := self._ticks_until_purge == 0:
            purged = expiry.purge(reading)
            self._ticks_until_purge = TICKS_BETWEEN_PURGES
            if any(vars(purged).values()):
                log.log(logging.WARNING if purged.announced or purged.erased else logging.INFO, "%s", purged)
        self._ticks_until_purge -= 1
        self.outlook = expiry.outlook()
        if is_time and self.outlook.doubts:
            log.warning("%s; see `dopline store expiry`", self.outlook)
