"""How long the console's pages and the API's lists take on a store with many calls, and what that does to live ones."""

import argparse
import asyncio
import re
import statistics
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from http.cookiejar import CookieJar
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from benchmarks.many_calls import install_with_many_calls
from dopline.commands.common import add_json, between, facts, show, table
from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.store import Role, Store
from ivr.store.access import new_password
from sim.callers.caller import Caller
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, read_speakers
from sim.rig.served import Served, served
from sim.transports.audiosocket import PromptDetector, StandInPbx
from verifier.audio import Seconds
from verifier.errors import InputError

VIEW = "/tuning/view?source=calls&percent=0.3&min_digits=6&max_digits=12"
EXPORTS = ("/calls/export", "/accounts/export")
_REPEATS = 10
_LONGEST_STUDY = 300

_USER = "benchmark"
_READERS = 3
_RAMP: Seconds = 8


class Browser:
    def __init__(self, url: str, token: str, user: str, password: str) -> None:
        self._url = url
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
        self._opener = urllib.request.build_opener(*handlers)
        self._opener.addheaders = [("Authorization", f"Bearer {token}")]
        page = self._get("/login", {"name": user, "password": password, "next": "/password"})
        self._form = {"csrf_token": re.findall(r'name="csrf_token" value="(\w+)"', page)[0]}

    def time_pages(self, paths: Mapping[str, str]) -> dict[str, Any]:
        """The first visits are made while the server studies its calls, which is when it is slowest."""
        started = time.perf_counter()
        times: dict[str, list[float]] = {name: [] for name in paths}
        while not self._is_studied():
            if time.perf_counter() > started + _LONGEST_STUDY:
                raise InputError(f"the server had not studied its calls after {_LONGEST_STUDY} s")
            for name in (name for name in paths if paths[name] != VIEW):
                times[name].append(self._time(paths[name]))
                time.sleep(0.1)
        studied = time.perf_counter() - started
        for name in [*paths] * _REPEATS:
            times[name].append(self._time(paths[name]))
        times |= {f"CSV, {path.split('/')[1]}": [self._time(path)] for path in EXPORTS}
        pages = {name: {"median_ms": statistics.median(each), "worst_ms": max(each)} for name, each in times.items()}
        return {"first_study_s": round(studied, 1), "pages": pages}

    def keep_asking(self, paths: Sequence[str], stop: threading.Event) -> int:
        """With no pause. Returns how many requests it made."""
        asked = 0
        turns = cycle(paths)
        while not stop.is_set():
            self._time(next(turns))
            asked += 1
        return asked

    def _is_studied(self) -> bool:
        try:
            return bool(self._get(VIEW))
        except urllib.error.HTTPError as error:
            if error.code != 503:
                raise
            return False

    def _time(self, path: str) -> float:
        started = time.perf_counter()
        self._get(path, self._form if path in EXPORTS else None)
        return round(1000 * (time.perf_counter() - started), 1)

    def _get(self, path: str, form: Mapping[str, str] | None = None) -> str:
        with self._opener.open(self._url + path, urlencode(form).encode() if form else None, timeout=300) as response:
            return str(response.read().decode())


def measure(population: Population, calls: int, accounts: int, concurrent: int) -> dict[str, Any]:
    with TemporaryDirectory(prefix="dopline-") as folder:
        return asyncio.run(_measure(Path(folder, "dopline.toml"), population, calls, accounts, concurrent))


async def _measure(path: Path, population: Population, calls: int, accounts: int, concurrent: int) -> dict[str, Any]:
    async with StandInPbx(PromptDetector(PromptSet.load())) as pbx:
        install_with_many_calls(path, pbx.ami.settings, population, calls, accounts)
        config = read_config(path)
        password = new_password()
        with open_store(config) as store:
            store.users.add(_USER, Role.ADMINISTRATOR, password)
            paths = _paths(store, population.account(population.speakers[0]))
        async with served(path) as server:
            await server.started()
            pbx.port = server.port
            browser = await asyncio.to_thread(Browser, server.url, server.token, _USER, password)
            figures = await asyncio.to_thread(browser.time_pages, paths)
            uses: dict[str, list[Sequence[str]]] = {"idle": [], "busy": [EXPORTS, *[[*paths.values()]] * _READERS]}
            figures["live_calls"] = [
                {"console": name, **await _ring(pbx, server, _callers(population, concurrent), browser, errands)}
                for name, errands in uses.items()
            ]
        return {"calls": calls, "accounts": accounts, "store_mb": config.store.database.stat().st_size >> 20, **figures}


def _callers(population: Population, count: int) -> list[Caller]:
    rng = np.random.default_rng(0)
    speakers = [population.speakers[number % len(population.speakers)] for number in range(count)]
    return [population.caller(speaker, speaker, Repertoire(speaker.test, rng), rng) for speaker in speakers]


async def _ring(
    pbx: StandInPbx, server: Served, callers: Sequence[Caller], browser: Browser, errands: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """Meanwhile a thread asks for each list of paths in `errands`, over and over."""

    async def call(number: int) -> str:
        await asyncio.sleep(number * _RAMP / len(callers))
        return (await pbx.call(callers[number])).result

    pbx.frames = pbx.late_frames = 0
    stop = threading.Event()
    logged = len(server.log)
    before = await server.metrics()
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
    newest = store.browse.calls(limit=1).items[0].call_id
    long_ago = f"{time.time() - 25 * 86400}_0"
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers' words, as for `dopline sim`")
    add("--calls", type=between(1, 100_000_000), default=1_000_000, metavar="N", help="(default: 1000000)")
    add("--accounts", type=between(1, 10_000_000), default=100_000, metavar="N", help="(default: 100000)")
    add("--concurrent", type=between(1, 300), default=50, metavar="N", help="live calls at once (default: 50)")
    add_json(parser)
    parser.epilog = "The scratch store is made in $TMPDIR, and takes about 2 GB for a million calls."


def run(args: argparse.Namespace) -> int:
    figures = measure(
        Population(read_speakers(args.words)[:10], LINES["clean"]), args.calls, args.accounts, args.concurrent
    )
    pages = table(
        [{"page": name, **times} for name, times in figures["pages"].items()], ("page", "median_ms", "worst_ms")
    )
    live = table(figures["live_calls"], list(figures["live_calls"][0]))
    return show((figures, f"{facts(figures)}\n\n{pages}\n\n{live}"), args)
