import argparse
import json
from pathlib import Path

from dopline.commands.common import add_json, between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers' words, as for `dopline sim`")
    add("--concurrent", type=between(1, 5000), default=300, metavar="N", help="calls at once (default: 300)")
    add("--calls", type=between(1, 10_000_000), metavar="N", help="calls in all (default: four for each line)")
    add("--speakers", type=between(2, 10_000), default=10, metavar="N", help="speakers who call (default: 10)")
    add("--accounts", type=between(0, 10_000_000), default=0, metavar="N", help="more accounts, which never call")
    add("--abandon", type=between(0, 100), default=0, metavar="PERCENT", help="callers who hang up at the first digit")
    add(
        "--database",
        default="",
        metavar="URL",
        help="an empty PostgreSQL database, which is left full (default: SQLite)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from sim.benchmarks.load import Load
    from sim.callers.lines import LINES
    from sim.callers.population import Population
    from sim.callers.speakers import read_speakers

    population = Population(read_speakers(args.words)[: args.speakers], LINES["clean"])
    figures = Load(
        population, args.concurrent, args.calls or 4 * args.concurrent, args.accounts, args.abandon / 100, args.database
    ).measure()
    print(json.dumps(figures) if args.json else "\n".join(f"{name:<24}{value}" for name, value in figures.items()))
    return 0
