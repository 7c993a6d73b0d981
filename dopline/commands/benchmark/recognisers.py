import argparse
from pathlib import Path

from dopline.options import add_json, add_model, add_vosk, between, chosen_verifier
from dopline.reports import show, table

PEERS = ("pocketsphinx", "whisper")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trials", type=Path, metavar="TRIALS.csv", help="columns: path, digits; perhaps label and condition")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="English recognisers to compare (default: both)")
    add("--attempts", type=between(1, 10_000_000), metavar="N", help="a random sample (default: all)")
    add("--seed", type=between(0, 1 << 64), default=0, metavar="N")
    for add_option in (add_model, add_vosk, add_json):
        add_option(parser)


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from sim.benchmarks import recognisers

    model = chosen_verifier(args).model
    chosen = {"built-in": recognisers.built_in(model.recogniser)}
    if args.vosk:
        chosen["vosk"] = recognisers.unprompted(model.front_end)
    chosen |= {name: getattr(recognisers, name)() for name in args.peers}
    with threadpool_limits(1):
        figures = recognisers.compare(args.trials, chosen, args.attempts, args.seed)
    columns = ("recogniser", "condition", "attempts", "digit errors", "wrong strings", "cpu ms")
    cells = [
        (name, condition, of["attempts"], f"{of['digit_errors']:.1%}", f"{of['wrong_strings']:.1%}", of["cpu_ms"])
        for name, conditions in figures.items()
        for condition, of in conditions.items()
    ]
    return show((figures, table([dict(zip(columns, row, strict=True)) for row in cells], columns)), args)
