"""How long the console's pages and the API's lists take on a store with many calls, and what that does to live ones."""

import asyncio
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import numpy as np

from ivr.config import read_config
from ivr.setup import open_store
from ivr.store import Role, Store
from ivr.store.users import new_password
from prompts.catalogue import PromptSet
from sim.audiosocket import StandInPbx
from sim.benchmarks.browser import EXPORTS, VIEW, Browser
from sim.benchmarks.many_calls import install_with_many_calls
from sim.caller import Caller
from sim.cast import Cast
from sim.ear import Ear
from sim.served import Served, served
from sim.speakers import Repertoire
from verifier.audio import Seconds

_USER, _READERS = "benchmark", 3
_RAMP: Seconds = 8


def measure(cast: Cast, calls: int, accounts: int, concurrent: int) -> dict[str, Any]:
    with TemporaryDirectory(prefix="dopline-") as folder:
        return asyncio.run(_measure(Path(folder, "dopline.toml"), cast, calls, accounts, concurrent))


async def _measure(path: Path, cast: Cast, calls: int, accounts: int, concurrent: int) -> dict[str, Any]:
    async with StandInPbx(Ear(PromptSet.load())) as pbx:
        install_with_many_calls(path, pbx.ami.settings, cast, calls, accounts)
        config, password = read_config(path), new_password()
        with open_store(config) as store:
            store.users.add(_USER, Role.ADMINISTRATOR, password)
            paths = _paths(store, cast.account(cast.speakers[0]))
        async with served(path) as server:
            await server.started()
            pbx.port = server.port
            browser = await asyncio.to_thread(Browser, server.url, server.token, _USER, password)
            figures = await asyncio.to_thread(browser.time_pages, paths)
            uses: dict[str, list[Sequence[str]]] = {"idle": [], "busy": [EXPORTS, *[[*paths.values()]] * _READERS]}
            figures["live_calls"] = [
                {"console": name, **await _ring(pbx, server, _callers(cast, concurrent), browser, errands)}
                for name, errands in uses.items()
            ]
        return {"calls": calls, "accounts": accounts, "store_mb": config.store.database.stat().st_size >> 20, **figures}


def _callers(cast: Cast, count: int) -> list[Caller]:
    rng = np.random.default_rng(0)
    speakers = [cast.speakers[number % len(cast.speakers)] for number in range(count)]
    return [cast.caller(speaker, speaker, Repertoire(speaker.test, rng), rng) for speaker in speakers]


async def _ring(
    pbx: StandInPbx, server: Served, callers: Sequence[Caller], browser: Browser, errands: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """Meanwhile a thread asks for each list of paths in `errands`, over and over."""

    async def call(number: int) -> str:
        await asyncio.sleep(number * _RAMP / len(callers))
        return (await pbx.call(callers[number])).result

    pbx.frames = pbx.late_frames = 0
    stop, logged, before = threading.Event(), len(server.log), await server.metrics()
    asking = [asyncio.create_task(asyncio.to_thread(browser.keep_asking, paths, stop)) for paths in errands]
    try:
        results = await asyncio.gather(*map(call, range(len(callers))))
    finally:
        stop.set()
    verdicts = [entry["verdict_ms"] for entry in server.log[logged:] if "verdict_ms" in entry]
    return {
        "requests": sum(await asyncio.gather(*asking)),
        "calls": len(results),
        "dropped": results.count("error"),
        "frames": pbx.frames,
        "sent_late": round((await server.metrics())["late_frames_total"] - before["late_frames_total"]),
        "arrived_late": pbx.late_frames,  # which also counts any stall of this process
        "worst_verdict_ms": max(verdicts, default=None),
    }


def _paths(store: Store, account: str) -> dict[str, str]:
    newest, long_ago = store.browse.calls(limit=1).items[0].call_id, f"{time.time() - 25 * 86400}_0"
    return {
        "tuning": "/tuning",
        "tuning, one drag": VIEW,
        "policies": "/policies",
        "calls": "/calls",
        "calls, 25 days back": f"/calls?after={long_ago}",
        "calls, rejected": "/calls?result=rejected",
        "calls, flagged": "/calls?flagged=true",
        "calls, of an account": f"/calls?account={quote(account)}&result=verified",
        "a call": f"/call?id={newest}",
        "accounts": "/accounts",
        "accounts, locked": "/accounts?standing=locked",
        "an account": f"/account?name={quote(account)}",
        "review": "/review",
        "audit": "/audit",
        "access": "/access",
        "API: calls, none matching": "/api/v1/calls?result=locked&reason=voice-matched",
        "API: calls, by reason": "/api/v1/calls?reason=voice-matched",
        "API: calls, marked": "/api/v1/calls?label=fraud",
        "API: accounts": "/api/v1/accounts",
    }
