"""How long the console's pages and the API's lists take, from a real `dopline serve` on a store with many calls."""

import asyncio
import statistics
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import replace
from http.cookiejar import CookieJar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from ivr.config import read_config
from ivr.setup import open_store, set_up
from ivr.store import Role, Store
from ivr.store.users import new_password
from prompts.catalogue import PromptSet
from sim.audiosocket import StandInPbx
from sim.benchmarks.many_calls import fill
from sim.cast import Cast
from sim.memory import run_calls
from sim.served import served, write_config
from sim.speakers import Repertoire, lookalikes
from sim.transport import Stage
from verifier.errors import InputError

_USER, _REPEATS, _LONGEST_STUDY = "benchmark", 10, 300
_VIEW = "/tuning/view?source=calls&percent=0.3&min_digits=6&max_digits=12"


def measure(cast: Cast, calls: int, accounts: int) -> dict[str, Any]:
    with TemporaryDirectory(prefix="dopline-") as folder:
        return asyncio.run(_measure(Path(folder, "dopline.toml"), cast, calls, accounts))


async def _measure(path: Path, cast: Cast, calls: int, accounts: int) -> dict[str, Any]:
    async with StandInPbx() as pbx:
        set_up(write_config(path, [pbx.ami.settings]))
        config, password = read_config(path), new_password()
        with open_store(config) as store:
            stage = Stage(config.verifier.load(), store, replace(config.call, refuse_replays=False), PromptSet.load())
            _place_calls(stage, cast)
            fill(store, calls, accounts)
            store.users.add(_USER, Role.ADMINISTRATOR, password)
            paths = _paths(store, cast.account(cast.speakers[0]))
        async with served(path) as server:
            await server.started()
            figures = await asyncio.to_thread(_Browser(server.url, server.token).visit_all, password, paths)
        return {"calls": calls, "accounts": accounts, "store_mb": config.store.database.stat().st_size >> 20, **figures}


def _place_calls(stage: Stage, cast: Cast) -> None:
    cast.enrol(stage)
    rng = np.random.default_rng(0)
    for holder in cast.speakers:
        for speaker in (lookalikes(holder, cast.speakers)[0], holder, holder):
            run_calls(stage, [cast.caller(speaker, holder, Repertoire(speaker.test, rng), rng)])


def _paths(store: Store, account: str) -> dict[str, str]:
    newest, long_ago = store.browse.calls(limit=1).items[0].call_id, f"{time.time() - 25 * 86400}_0"
    return {
        "tuning": "/tuning",
        "tuning, one drag": _VIEW,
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


class _Browser:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
        self._opener = urllib.request.build_opener(*handlers)
        self._opener.addheaders = [("Authorization", f"Bearer {token}")]

    def visit_all(self, password: str, paths: Mapping[str, str]) -> dict[str, Any]:
        """The first visits are made while the server studies its calls, which is when it is slowest."""
        started = time.perf_counter()
        self._get("/login", urlencode({"name": _USER, "password": password}).encode())
        times: dict[str, list[float]] = {name: [] for name in paths}
        while not self._is_studied():
            if time.perf_counter() > started + _LONGEST_STUDY:
                raise InputError(f"the server had not studied its calls after {_LONGEST_STUDY} s")
            for name in (name for name in paths if paths[name] != _VIEW):
                times[name].append(self._time(paths[name]))
                time.sleep(0.1)
        studied = time.perf_counter() - started
        for name in [*paths] * _REPEATS:
            times[name].append(self._time(paths[name]))
        pages = {name: {"median_ms": statistics.median(each), "worst_ms": max(each)} for name, each in times.items()}
        return {"first_study_s": round(studied, 1), "pages": pages}

    def _is_studied(self) -> bool:
        try:
            return bool(self._get(_VIEW))
        except urllib.error.HTTPError as error:
            if error.code != 503:
                raise
            return False

    def _time(self, path: str) -> float:
        started = time.perf_counter()
        self._get(path)
        return round(1000 * (time.perf_counter() - started), 1)

    def _get(self, path: str, form: bytes | None = None) -> str:
        with self._opener.open(self._url + path, form, timeout=60) as response:
            return str(response.read().decode())
