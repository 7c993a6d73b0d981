"""How long each operation of the HTTP API takes, with the smallest and the largest uploads."""

import base64
import io
import json
import statistics
import time
import urllib.request
from collections import defaultdict
from typing import Any

import numpy as np
import soundfile
import soxr

from ivr.recordings import LONGEST_ATTEMPT
from sim.speakers import Repertoire, Speaker
from verifier.audio import SAMPLE_RATE, Samples
from verifier.errors import InputError

_REPEATS = 3
_TERMS = {"false_accept_rate": 0.0001, "min_digits": 8, "max_digits": 16, "shadow": False}
_FAINT_NOISE = 3e-4


class ApiClient:
    def __init__(self, url: str, token: str, speaker: Speaker) -> None:
        self._url = f"{url}/api/v1"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._speaker = speaker
        self._rng = np.random.default_rng(0)
        self._times: dict[str, list[float]] = defaultdict(list)

    def time_operations(self) -> dict[str, float]:
        """Median milliseconds."""
        for is_long in (False, True) * _REPEATS:
            self._manage(self._enrol_and_verify("api", is_long))
        return {name: round(1000 * statistics.median(times), 1) for name, times in self._times.items()}

    def _enrol_and_verify(self, account: str, is_long: bool) -> str:
        """Gives the verification's call."""
        words, size = Repertoire(self._speaker.enrol, self._rng), " (largest)" if is_long else ""
        code = self._ask("POST /codes", body={"account": account})["code"]
        challenge = self._ask("POST /enrolments", body={"account": account, "code": code})
        # Ten of the longest fit in one request only at this rate and width.
        files = [self._record(words.say(prompt), is_long, 16_000, "ULAW") for prompt in challenge["prompts"]]
        upload = {"consent": True, "recordings": [base64.b64encode(file).decode() for file in files]}
        if (call := self._ask("PUT /enrolments/{}", challenge["id"], upload, size))["result"] != "enrolled":
            raise InputError(f"speaker {self._speaker.name!r} could not be enrolled: {call['reason']}")
        challenge = self._ask("POST /verifications", body={"account": account})
        answer = Repertoire(self._speaker.test, self._rng).say(challenge["digits"])
        self._ask("PUT /verifications/{}", challenge["id"], self._record(answer, is_long, 48_000, "FLOAT"), size)
        return str(challenge["call_id"])

    def _manage(self, call_id: str) -> None:
        ask, account = self._ask, self._ask("GET /calls/{}", call_id)["account"]
        ask("PUT /calls/{}/label", call_id, {"label": "genuine"})
        ask("POST /policy-changes/{}/undo", ask("PUT /policies/{}", "api", _TERMS)["id"])
        ask("PUT /policies/{}", "api", _TERMS)
        ask("GET /policies/{}", "api")
        ask("PATCH /accounts/{}", account, {"policy": "api", "locked": False})
        for operation in ("GET /accounts/{}", "GET /exports/{}", "DELETE /accounts/{}"):
            ask(operation, account)
        ask("DELETE /policies/{}", "api")
        for path in ("calls", "accounts", "policy-changes"):
            ask(f"GET /{path}")
            ask(f"GET /{path}?limit=1000")
        for path in ("live-calls", "policies"):
            ask(f"GET /{path}")

    def _record(self, speech: Samples | None, is_long: bool, rate: int, subtype: str) -> bytes:
        assert speech is not None
        samples = np.pad(speech, SAMPLE_RATE // 4)
        if is_long:
            line = self._rng.normal(0, _FAINT_NOISE, round(LONGEST_ATTEMPT * SAMPLE_RATE)).astype(np.float32)
            line[: len(samples)] += samples
            samples = soxr.resample(line, SAMPLE_RATE, rate)
        else:
            rate, subtype = SAMPLE_RATE, "PCM_16"
        soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
        return file.getvalue()

    def _ask(self, operation: str, name: object = "", body: object = None, size: str = "") -> Any:
        method, path = operation.format(name).split()
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        started = time.perf_counter()
        with self._opener.open(urllib.request.Request(self._url + path, data, self._headers, method=method)) as answer:
            content = answer.read()
        self._times[operation + size].append(time.perf_counter() - started)
        return json.loads(content) if content and answer.headers.get_content_type() == "application/json" else None
