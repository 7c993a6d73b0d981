import argparse
import json
import shlex
from pathlib import Path

from dopline.options import add_json, between
from verifier.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", type=Path, metavar="DIR", help="holds train/digits.csv, dev/{words,enrol,trials}.csv and noise/")
    add("-o", "--output", type=Path, metavar="PAGE.md", help="write the page there, rather than print it")
    add("--calls", type=between(4, 1000), default=32, metavar="N", help="by each speaker (default: 32)")
    add("--seed", type=between(0, 1 << 32), default=0, metavar="N")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from sim.benchmarks.papers.page import page
    from sim.benchmarks.papers.run import measure

    if args.output and (not args.output.parent.is_dir() or args.output.is_dir()):
        raise InputError(f"{args.output}: must be a file in a folder that exists")
    with threadpool_limits(1):
        measured = measure(args.corpus, args.calls, args.seed)
    if args.json:
        print(json.dumps(measured), flush=True)
    options = ["--calls", args.calls, "--seed", args.seed, *(["-o", args.output] if args.output else [])]
    text = page(measured, shlex.join(map(str, ["dopline", "benchmark", "papers", args.corpus, *options])))
    if args.output:
        args.output.write_text(text, "utf-8")
    elif not args.json:
        print(text, end="")
    return 0
