"""The server as a long-running process: what it loads, its housekeeping, and how it stops."""

import asyncio
import gc
import logging
import signal
import sys

from ivr.config import Config
from ivr.jobs import JobRunner
from ivr.setup import open_store
from ivr.store import Store, StoreError
from ivr.telephony.server import Server
from prompts.catalogue import PromptSet
from verifier.audio import Seconds
from verifier.engine import Verifier

PURGE_INTERVAL: Seconds = 3600
# After each socket call the loop waits this long for a busy job to give up the interpreter. Python's default is 5 ms.
_SWITCH_INTERVAL: Seconds = 0.0002

log = logging.getLogger(__name__)


def serve(config: Config) -> None:
    """Until SIGTERM or SIGINT, after which calls may finish. A second signal hands them back unverified."""
    with open_store(config, actor="server") as store:
        prompts = PromptSet.load(config.prompts.folder)
        verifier = Verifier.load(config.verifier.model, config.verifier.system)
        sys.setswitchinterval(_SWITCH_INTERVAL)
        gc.freeze()  # a full collection of the libraries' objects would take longer than a frame
        asyncio.run(_serve(config, JobRunner(verifier, store), prompts))


async def _serve(config: Config, runner: JobRunner, prompts: PromptSet) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    async with Server(config.server, config.ami[0], runner, config.call, prompts) as server:
        log.info("answering calls on %s:%d", config.server.host, server.port)
        purging = asyncio.create_task(_keep_purging(runner.store))
        await signals.get()
        log.info("stopping after the %d calls in progress; signal again to stop now", server.call_count)
        endings = [asyncio.create_task(server.drain()), asyncio.create_task(signals.get())]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        purging.cancel()


async def _keep_purging(store: Store) -> None:
    while True:
        await asyncio.sleep(PURGE_INTERVAL)
        try:
            if purged := await asyncio.to_thread(store.calls.purge):
                log.info("purged %d calls that were past their time", purged)
        except StoreError as error:
            log.error("could not purge old calls: %s", error)
