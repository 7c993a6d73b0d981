"""A server's chore: it counts its running time, copies out revocations, and purges the store every hour."""

import asyncio
import logging

from ivr.store import Store, StoreError
from ivr.store.maintenance.expiry import Outlook
from verifier.audio import Seconds

TICK: Seconds = 60
TICKS_BETWEEN_PURGES = 60

log = logging.getLogger(__name__)


class Upkeep:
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
        if is_time := self._ticks_until_purge == 0:
            purged = expiry.purge(reading)
            self._ticks_until_purge = TICKS_BETWEEN_PURGES
            if any(vars(purged).values()):
                log.log(logging.WARNING if purged.announced or purged.erased else logging.INFO, "%s", purged)
        self._ticks_until_purge -= 1
        self.outlook = expiry.outlook()
        if is_time and self.outlook.doubts:
            log.warning("%s; see `dopline store expiry`", self.outlook)
