from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sim.names import LINE_NAMES

if TYPE_CHECKING:
    from sim.scenarios.demo import Demo

_SPEED = math.inf  # both ends are in this process, so no idle moment need be waited out
_CALLS = {  # each one's title, and the result that it should have
    "enrolment": ("{} enrols, on a landline", "enrolled"),
    "genuine": ("{} rings again, on another line ({})", "verified"),
    "impostor": ("{} claims the same account ({})", "rejected"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, nargs="?", metavar="WORDS.csv", help="real callers, as for `dopline sim`")
    add("-o", "--output", type=Path, default=Path("dopline-demo"), metavar="DIR", help="(default: dopline-demo)")
    add(
        "--line",
        choices=LINE_NAMES,
        default="landline",
        help="for the calls after the enrolment (default: landline)",
    )
    add("--real-time", action="store_true", help="do not speed the clock up")
    add("--console", action="store_true", help="then leave the console open on these calls, until Ctrl-C")


def run(args: argparse.Namespace) -> int:
    import asyncio

    from threadpoolctl import threadpool_limits

    from ivr.admin.setup import open_store
    from ivr.config import read_config
    from sim.callers.lines import LINES
    from sim.callers.population import Population
    from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
    from sim.rig.served import scratch_installation
    from sim.scenarios.demo import Demo
    from verifier.engine import Verifier

    population = Population(read_speakers(args.words or SYNTHETIC_WORDS), LINES[args.line])
    args.output.mkdir(parents=True, exist_ok=True)
    with scratch_installation() as config:
        with threadpool_limits(1), open_store(read_config(config), actor="demo") as store:
            demo = Demo(population, Verifier.load(), store)
            failed = _show_calls(demo, args)
            if not args.console:
                print("\nAdd --console to see these calls in the operator's console.")
                return int(failed)
            demo.add_the_others()
        asyncio.run(_keep_console_open(config))
    return 1  # the server ended by itself


def _show_calls(demo: Demo, args: argparse.Namespace) -> bool:
    """True if one did not end as it should."""
    from sim.scenarios.demo import describe_call
    from verifier.audio import from_pcm
    from verifier.audio.files import write_audio

    callers = f"recordings from {args.words}" if args.words else "synthetic voices (text-to-speech), not people"
    pace = "in real time" if args.real_time else "faster than real time"
    print(f"Three calls to a real Dopline server over AudioSocket, {pace}.\nThe callers are {callers}.")
    print("Scores above zero favour the account's holder, and those below favour an impostor.", flush=True)
    failed = False
    for number, (name, speaker, caller) in enumerate(demo.calls(1 if args.real_time else _SPEED), 1):
        path = args.output / f"{number}-{name}.wav"
        write_audio(path, from_pcm(b"".join(caller.recording or [])))
        title, expected = _CALLS[name]
        print(f"\n{number}. {title.format(speaker.name, args.line)}")
        print(*describe_call(caller), f"  Saved as {path}", sep="\n", flush=True)
        if (result := caller.outcome.result if caller.outcome else "with no result") != expected:
            print(f"dopline: call {number} should have ended {expected}, but ended {result}", file=sys.stderr)
            failed = True
    return failed


async def _keep_console_open(config: Path) -> None:
    from sim.rig.served import scratch_server

    async with scratch_server(config) as (server, invitation):
        print(f"\n{invitation}\nThe other speakers have an account and a call there too.")
        print("Ctrl-C closes it, and deletes its store.", flush=True)
        await server.process.wait()
