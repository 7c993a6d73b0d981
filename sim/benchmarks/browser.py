"""Someone using the console, without a real browser."""

import re
import statistics
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from http.cookiejar import CookieJar
from itertools import cycle
from typing import Any
from urllib.parse import urlencode

from verifier.errors import InputError

VIEW = "/tuning/view?source=calls&percent=0.3&min_digits=6&max_digits=12"
EXPORTS = ("/calls/export", "/accounts/export")
_REPEATS, _LONGEST_STUDY = 10, 300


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
        asked, turns = 0, cycle(paths)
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
