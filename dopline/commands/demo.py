import argparse
from pathlib import Path

from sim.names import LINE_NAMES

_SPEED = 100
_TITLES = {
    "enrolment": "{} enrols, on a landline",
    "genuine": "{} rings again, on another line ({})",
    "impostor": "{} claims the same account ({})",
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


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from ivr.results import Result
    from sim.cast import Cast
    from sim.demo import demo_calls
    from sim.lines import LINES
    from sim.speakers import SYNTHETIC_WORDS, read_speakers
    from sim.transcript import describe_call
    from verifier.audio import from_pcm, write_audio
    from verifier.engine import Verifier

    cast = Cast(read_speakers(args.words or SYNTHETIC_WORDS), LINES[args.line])
    args.output.mkdir(parents=True, exist_ok=True)
    callers = f"recordings from {args.words}" if args.words else "synthetic voices (text-to-speech), not people"
    pace = "in real time" if args.real_time else "faster than real time"
    print(f"Three calls to a real Dopline server over AudioSocket, {pace}.\nThe callers are {callers}.")
    print("Scores above zero favour the account's holder, and those below favour an impostor.", flush=True)
    failed = False
    with threadpool_limits(1):
        calls = demo_calls(cast, Verifier.load(), 1 if args.real_time else _SPEED)
        for number, (name, speaker, caller) in enumerate(calls, 1):
            path = args.output / f"{number}-{name}.wav"
            write_audio(path, from_pcm(b"".join(caller.recording or [])))
            print(f"\n{number}. {_TITLES[name].format(speaker.name, args.line)}")
            print(*describe_call(caller), f"  Saved as {path}", sep="\n", flush=True)
            failed |= caller.outcome is None or caller.outcome.result is Result.ERROR
    return int(failed)
