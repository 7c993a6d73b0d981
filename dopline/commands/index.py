import argparse
from pathlib import Path

from dopline.commands.common import add_json, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="holds files named like 7_jackson_32.wav")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add_json(parser)
    parser.epilog = "Writes words.csv for `dopline sim` and `train`, and enrol.csv and trials.csv for `dopline score`."


def run(args: argparse.Namespace) -> int:
    from verifier.evaluation.datasets import write_tables

    rows = write_tables(args.folder, args.output)
    return show((rows, "\n".join(f"{args.output / name}: {count} rows" for name, count in rows.items())), args)
