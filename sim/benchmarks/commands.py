"""How long an operator's commands take, each as a process of its own, and the HTTP API, on a store of any size."""

import asyncio
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ivr.config import CONFIG_NAME, read_config
from ivr.network import AmiSettings
from ivr.setup import open_store
from sim.benchmarks.api_routes import ApiClient
from sim.benchmarks.many_calls import install_with_many_calls
from sim.cast import Cast
from sim.served import served
from sim.speakers import Repertoire
from sim.stand_in_ami import StandInAmi
from verifier.audio_files import write_audio
from verifier.errors import InputError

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


@dataclass(frozen=True)
class Timing:
    command: str
    seconds: float
    cpu_seconds: float | None


def measure(cast: Cast, calls: int, accounts: int) -> dict[str, Any]:
    with TemporaryDirectory(prefix="dopline-") as folder:
        return asyncio.run(_measure(Path(folder, CONFIG_NAME), cast, calls, accounts))


async def _measure(path: Path, cast: Cast, calls: int, accounts: int) -> dict[str, Any]:
    await (pbx := StandInAmi()).start()
    try:
        lines = _prepare(path, pbx.settings, cast, calls, accounts)
        size, started = read_config(path).store.database.stat().st_size >> 20, time.perf_counter()
        async with served(path) as server:
            await server.started()
            timings = [Timing("serve, until it answers calls", time.perf_counter() - started, None)]
            api = await asyncio.to_thread(ApiClient(server.url, server.token, cast.speakers[0]).time_operations)
        timings += [await asyncio.to_thread(_time, line, path.parent) for line in lines]
    finally:
        await pbx.stop()
    return {"calls": calls, "accounts": accounts, "store_mb": size, "commands": [*map(vars, timings)], "api_ms": api}


def _prepare(path: Path, ami: AmiSettings, cast: Cast, calls: int, accounts: int) -> list[list[str]]:
    """Writes the files that the commands need, and gives the commands."""
    install_with_many_calls(path, ami, cast, calls, accounts)
    path.with_name("restored.toml").write_text('[store]\ndatabase = "restored.db"\n')
    speaker, rng = cast.speakers[0], np.random.default_rng(0)
    for name, digits in (("enrolment", _ENROLMENT), ("attempt", _ATTEMPT)):
        speech = Repertoire(speaker.enrol, rng).say(digits)  # the same words for both, so that `verify` must accept
        assert speech is not None
        write_audio(path.with_name(f"{name}.wav"), speech)
    with open_store(read_config(path)) as store:
        account = cast.account(cast.speakers[1])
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
