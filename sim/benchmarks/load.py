"""Many calls at once, in real time over AudioSocket, to `dopline serve` pinned to one core."""

import asyncio
import gc
import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sqlalchemy import URL, insert, inspect, select

from ivr.admin.setup import open_store, set_up
from ivr.audio.prompts import PromptSet
from ivr.config import CONFIG_NAME, read_config
from ivr.store.connection import Transactions
from ivr.store.schema import accounts, voice_parts
from sim.backend import NO_LOCKS, Backend
from sim.callers.caller import Caller
from sim.callers.population import Population
from sim.callers.speakers import Repertoire
from sim.rig.served import Served, Table, served, write_config
from sim.transports.audiosocket import PromptDetector, StandInPbx
from verifier.audio import Seconds
from verifier.engine import Verifier
from verifier.errors import InputError

_BATCH = 5000
_BLOB_BYTES = 256  # real speech would take 0.4 MB an account

_RAMP: Seconds = 20  # about a call's length, so that the lines stay out of step
_IMPOSTOR_EVERY = 10
_MEGABYTE = 1e6
_Ending = tuple[str, Seconds]  # a call's result and its length


def add_idle_accounts(url: URL, count: int) -> None:
    """Copies of an enrolled account's rows, under random ids and names, and with its voice cut short."""
    with closing(Transactions(url)) as database, database.writing() as connection:
        account = connection.execute(select(accounts)).mappings().all()[0]
        parts = connection.execute(select(voice_parts).where(voice_parts.c.account_id == account["id"])).mappings()
        short_parts = [{**part, "sealed": part["sealed"][:_BLOB_BYTES]} for part in parts]
        for done in range(0, count, _BATCH):
            ids = [secrets.token_hex(16) for _ in range(min(_BATCH, count - done))]
            copies = [{**account, "id": each, "name_digest": secrets.token_hex(32)} for each in ids]
            connection.execute(insert(accounts), copies)
            connection.execute(
                insert(voice_parts), [{**part, "account_id": each} for each in ids for part in short_parts]
            )


@dataclass(frozen=True)
class Load:
    population: Population
    concurrent: int
    calls: int
    idle_accounts: int = 0
    abandoned: float = 0  # the share of callers who hang up at their first digit
    database: str = ""  # the URL of an empty PostgreSQL database, in place of SQLite
    seed: int = 0

    def measure(self) -> dict[str, Any]:
        if not shutil.which("taskset") or len(cores := sorted(os.sched_getaffinity(0))) < 2:
            raise InputError("the load benchmark needs Linux's taskset and two cores: the server's and the callers'")
        with TemporaryDirectory(prefix="dopline-") as folder:
            os.sched_setaffinity(0, cores[:-1])
            try:
                return asyncio.run(self._measure(Path(folder) / CONFIG_NAME, cores[-1]))
            finally:
                os.sched_setaffinity(0, cores)

    async def _measure(self, config: Path, core: int) -> dict[str, Any]:
        async with StandInPbx(PromptDetector(PromptSet.load())) as pbx:
            # The callers share a few accounts and reuse their words. Each check still runs, but must let them by.
            lenient: dict[str, Table] = {"store": {**NO_LOCKS, "url": self.database}, "call": {"refuse_replays": False}}
            # A line's next call can arrive before the server has seen its last one go.
            write_config(config, [pbx.ami.settings], server={"max_calls": 2 * self.concurrent}, **lenient)
            self._install(config)
            gc.freeze()
            launched = time.monotonic()
            async with served(config, prefix=["taskset", "--cpu-list", str(core)]) as server:
                await server.started()
                start_up = time.monotonic() - launched
                pbx.port = server.port
                samples = [await _sample(server)]
                placing = asyncio.create_task(self._place_calls(pbx))
                while not (await asyncio.wait([placing], timeout=1))[0]:
                    samples.append(await _sample(server))
                samples.append(await _sample(server))
        return {"start_up_s": round(start_up, 1), **_summary(placing.result(), pbx, server, samples)}

    def _install(self, path: Path) -> None:
        config = read_config(path)
        if self.database:
            with closing(Transactions(config.store.address)) as database, database.reading() as connection:
                if inspect(connection).get_table_names():
                    raise InputError(f"{database.location}: is in use; the benchmark needs an empty database")
        set_up(path)
        with open_store(config) as store:
            self.population.enrol(Backend(Verifier.load(), store, config.call, PromptSet.load()))
        add_idle_accounts(config.store.address, self.idle_accounts)

    def _callers(self) -> Iterator[Caller]:
        rng, speakers = np.random.default_rng(self.seed), self.population.speakers
        for number in range(1, self.calls + 1):
            speaker = speakers[number % len(speakers)]
            holder = speaker if number % _IMPOSTOR_EVERY else speakers[number % len(speakers) - 1]
            caller = self.population.caller(speaker, holder, Repertoire(speaker.test, rng), rng)
            if rng.random() < self.abandoned:
                caller.say = lambda digits: None
            yield caller

    async def _place_calls(self, pbx: StandInPbx) -> list[_Ending]:
        endings: list[_Ending] = []
        waiting = self._callers()

        async def keep_one_line_busy(delay: Seconds) -> None:
            await asyncio.sleep(delay)
            for caller in waiting:
                got = await pbx.call(caller)
                endings.append(("abandoned" if caller.hung_up else got.result, caller.elapsed))

        await asyncio.gather(
            *(keep_one_line_busy(n * min(0.1, _RAMP / self.concurrent)) for n in range(self.concurrent))
        )
        return endings


async def _sample(server: Served) -> dict[str, float]:
    metrics = await server.metrics()
    ended = sum(value for name, value in metrics.items() if name.startswith("calls_total"))
    return {**metrics, "ended": ended, "time": time.monotonic()}


def _summary(
    endings: list[_Ending], pbx: StandInPbx, server: Served, samples: list[dict[str, float]]
) -> dict[str, Any]:
    live, ended, memory, cpu, times = (
        np.array([sample[name] for sample in samples])
        for name in ("calls_in_progress", "ended", "workers_memory_bytes", "workers_cpu_seconds_total", "time")
    )
    results = Counter(result for result, _ in endings)
    verdicts = [entry["verdict_ms"] for entry in server.log if "verdict_ms" in entry]
    first, last = np.flatnonzero(live >= 0.95 * live.max())[[0, -1]]
    return {
        "calls": results.total(),
        "results": dict(results.most_common()),
        "dropped": results["error"],
        "first_error": next((entry for entry in server.log if entry.get("level", "error") == "error"), None),
        "peak_concurrent": int(live.max()),
        "seconds_at_peak": round(times[last] - times[first]),
        "core_used_at_peak_pct": round(100 * (cpu[last] - cpu[first]) / max(1, times[last] - times[first])),
        "cpu_ms_per_call": round(1000 * (cpu[-1] - cpu[0]) / results.total(), 1),
        "seconds_per_call": round(float(np.mean([length for _, length in endings])), 1),
        "verdict_ms_median": round(float(np.median(verdicts)), 1) if verdicts else None,
        "verdict_ms_p99": round(float(np.percentile(verdicts, 99)), 1) if verdicts else None,
        "late_frames_pct": round(100 * pbx.late_frames / max(1, pbx.frames), 3),
        "idle_mb": round(memory[0] / _MEGABYTE),
        "mb_per_call": round((memory.max() - memory[0]) / max(1, live.max()) / _MEGABYTE, 2),
        "mb_after_each_fifth": [
            round(each / _MEGABYTE) for each in np.interp(np.arange(1, 6) / 5 * ended[-1], ended, memory)
        ],
    }
