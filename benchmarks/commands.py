"""How long an operator's commands take, each as a process of its own, and the HTTP API, on a store of any size."""

import argparse
import asyncio
import base64
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
import soxr

from benchmarks.many_calls import install_with_many_calls
from dopline.commands.common import add_json, between, facts, show, table
from ivr.admin.setup import open_store
from ivr.config import CONFIG_NAME, read_config
from ivr.recordings.direct import LONGEST_ATTEMPT
from ivr.settings import AmiSettings
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, Speaker, read_speakers
from sim.rig.served import served
from sim.rig.stand_in_ami import StandInAmi
from verifier.audio import SAMPLE_RATE, Samples
from verifier.audio.files import write_audio
from verifier.errors import InputError

_REPEATS = 3
_TERMS = {"false_accept_rate": 0.0001, "min_digits": 8, "max_digits": 16, "shadow": False}
_FAINT_NOISE = 3e-4

_ATTEMPT, _ENROLMENT = "047193", "0123456789" * 5
_COMMANDS = f"""
    --help
    init
    doctor
    users add ann
    users list
    tokens issue shop
    tokens revoke shop
    accounts code new
    enrol new enrolment.wav -d {_ENROLMENT}
    verify new attempt.wav -d {_ATTEMPT}
    accounts list
    accounts show ACCOUNT
    accounts concerns
    accounts unlock ACCOUNT
    accounts export ACCOUNT export.zip
    calls list
    calls summary --hours 720
    calls show CALL
    calls mark CALL fraud
    watchlist list
    held list
    policies set transfer --min-digits 8
    policies undo
    tune
    accounts erase ACCOUNT --yes
    store audit
    store backup backup.db
    store restore backup.db --config restored.toml
    store rotate-key
"""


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
        words = Repertoire(self._speaker.enrol, self._rng)
        size = " (largest)" if is_long else ""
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
        ask = self._ask
        account = self._ask("GET /calls/{}", call_id)["account"]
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


@dataclass(frozen=True)
class Timing:
    command: str
    seconds: float
    cpu_seconds: float | None


def measure(population: Population, calls: int, accounts: int) -> dict[str, Any]:
    with TemporaryDirectory(prefix="dopline-") as folder:
        return asyncio.run(_measure(Path(folder, CONFIG_NAME), population, calls, accounts))


async def _measure(path: Path, population: Population, calls: int, accounts: int) -> dict[str, Any]:
    await (pbx := StandInAmi()).start()
    try:
        lines = _prepare(path, pbx.settings, population, calls, accounts)
        size = read_config(path).store.database.stat().st_size >> 20
        started = time.perf_counter()
        async with served(path) as server:
            await server.started()
            timings = [Timing("serve, until it answers calls", time.perf_counter() - started, None)]
            api = await asyncio.to_thread(ApiClient(server.url, server.token, population.speakers[0]).time_operations)
        timings += [await asyncio.to_thread(_time, line, path.parent) for line in lines]
    finally:
        await pbx.stop()
    return {"calls": calls, "accounts": accounts, "store_mb": size, "commands": [*map(vars, timings)], "api_ms": api}


def _prepare(path: Path, ami: AmiSettings, population: Population, calls: int, accounts: int) -> list[list[str]]:
    """Writes the files that the commands need, and gives the commands."""
    install_with_many_calls(path, ami, population, calls, accounts)
    path.with_name("restored.toml").write_text('[store]\ndatabase = "restored.db"\n')
    speaker = population.speakers[0]
    rng = np.random.default_rng(0)
    for name, digits in (("enrolment", _ENROLMENT), ("attempt", _ATTEMPT)):
        speech = Repertoire(speaker.enrol, rng).say(digits)  # the same words for both, so that `verify` must accept
        assert speech is not None
        write_audio(path.with_name(f"{name}.wav"), speech)
    with open_store(read_config(path)) as store:
        account = population.account(population.speakers[1])
        names = {"ACCOUNT": account, "CALL": store.calls.of(account, 1)[0].call_id}
    return [[names.get(word, word) for word in line.split()] for line in _COMMANDS.strip().splitlines()]


def _time(arguments: list[str], folder: Path) -> Timing:
    cpu, started = _childrens_cpu(), time.perf_counter()
    run_command(arguments, folder)
    name = arguments[: 1 if arguments[0] in ("enrol", "verify") else 2]
    return Timing(" ".join(name), time.perf_counter() - started, _childrens_cpu() - cpu)


def run_command(arguments: list[str], folder: Path) -> None:
    own = {name: value for name, value in os.environ.items() if name != "DOPLINE_CONFIG"}  # never the real store
    run = subprocess.run([sys.executable, "-m", "dopline", *arguments], cwd=folder, env=own, capture_output=True)
    if run.returncode:
        output = (run.stdout + run.stderr).decode(errors="replace")
        raise InputError(f"`dopline {' '.join(arguments)}` ended with status {run.returncode}: {output}")


def _childrens_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers' words, as for `dopline sim`")
    add("--calls", type=between(1, 100_000_000), default=100, metavar="N", help="(default: 100)")
    add("--accounts", type=between(1, 10_000_000), default=10, metavar="N", help="(default: 10)")
    add_json(parser)
    parser.epilog = "The scratch store and its copies are made in $TMPDIR, at about 2 GB each for a million calls."


def run(args: argparse.Namespace) -> int:
    figures = measure(Population(read_speakers(args.words)[:3], LINES["clean"]), args.calls, args.accounts)
    commands = [
        {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in timing.items()}
        for timing in figures["commands"]
    ]
    operations = [{"operation": name, "ms": ms} for name, ms in figures["api_ms"].items()]
    sections = facts(figures), table(commands, [*commands[0]]), table(operations, [*operations[0]])
    return show((figures, "\n\n".join(sections)), args)
