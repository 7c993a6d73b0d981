import argparse
from pathlib import Path

from dopline.options import add_json, between
from dopline.reports import facts, show, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers' words, as for `dopline sim`")
    add("--calls", type=between(1, 100_000_000), default=1_000_000, metavar="N", help="(default: 1000000)")
    add("--accounts", type=between(1, 10_000_000), default=100_000, metavar="N", help="(default: 100000)")
    add("--concurrent", type=between(1, 300), default=50, metavar="N", help="live calls at once (default: 50)")
    add_json(parser)
    parser.epilog = "The scratch store is made in $TMPDIR, and takes about 2 GB for a million calls."


def run(args: argparse.Namespace) -> int:
    from sim.benchmarks.big_store import measure
    from sim.cast import Cast
    from sim.lines import LINES
    from sim.speakers import read_speakers

    figures = measure(Cast(read_speakers(args.words)[:10], LINES["clean"]), args.calls, args.accounts, args.concurrent)
    pages = table(
        [{"page": name, **times} for name, times in figures["pages"].items()], ("page", "median_ms", "worst_ms")
    )
    live = table(figures["live_calls"], list(figures["live_calls"][0]))
    return show((figures, f"{facts(figures)}\n\n{pages}\n\n{live}"), args)
