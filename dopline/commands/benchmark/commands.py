import argparse
from pathlib import Path

from dopline.options import add_json, between
from dopline.reports import facts, show, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers' words, as for `dopline sim`")
    add("--calls", type=between(1, 100_000_000), default=100, metavar="N", help="(default: 100)")
    add("--accounts", type=between(1, 10_000_000), default=10, metavar="N", help="(default: 10)")
    add_json(parser)
    parser.epilog = "The scratch store and its copies are made in $TMPDIR, at about 2 GB each for a million calls."


def run(args: argparse.Namespace) -> int:
    from sim.benchmarks.commands import measure
    from sim.cast import Cast
    from sim.lines import LINES
    from sim.speakers import read_speakers

    figures = measure(Cast(read_speakers(args.words)[:3], LINES["clean"]), args.calls, args.accounts)
    commands = [
        {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in timing.items()}
        for timing in figures["commands"]
    ]
    operations = [{"operation": name, "ms": ms} for name, ms in figures["api_ms"].items()]
    sections = facts(figures), table(commands, [*commands[0]]), table(operations, [*operations[0]])
    return show((figures, "\n\n".join(sections)), args)
