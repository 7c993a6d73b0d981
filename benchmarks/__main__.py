import argparse
from collections.abc import Sequence

import benchmarks
from dopline.cli import run_command

COMMANDS = {
    "papers": "test the claims of the two papers on a corpus",
    "recognisers": "count the digit errors and CPU time of ASR front ends",
    "store": "time the console's queries on a store with many calls",
    "commands": "time the operator's commands and the HTTP API on a store of any size",
    "synthetic-voices": "make the bundled callers in sim/voices",
    "echo": "count the echoes that pass for a caller, and the callers who pass for an echo",
    "one-voice": "count the enrolments of one speaker, and of two, that are held as mixed voices",
    "fit-thresholds": "fit the numbers in the shipped model.json",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    return run_command(parser, COMMANDS, "benchmarks", argv)


if __name__ == "__main__":
    raise SystemExit(main())
