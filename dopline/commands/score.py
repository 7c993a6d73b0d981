import argparse
from pathlib import Path

from dopline.commands.common import add_model, add_system, add_vosk, chosen_verifier
from verifier.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("enrol", type=Path, metavar="ENROL.csv", help="columns: account, path, digits, start, end")
    parser.add_argument("trials", type=Path, metavar="TRIALS.csv", help="the same columns; digits is the prompt")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SCORES.csv")
    add_system(parser)
    add_vosk(parser)
    add_model(parser)


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from verifier.evaluation.trials import score_trials, write_scores

    if args.output.resolve() in (args.enrol.resolve(), args.trials.resolve()):
        raise InputError(f"{args.output}: is one of the inputs; write the scores to another file")
    if not args.output.parent.is_dir() or args.output.is_dir():
        raise InputError(f"{args.output}: must be a file in a folder that exists")
    with threadpool_limits(1):
        write_scores(args.output, score_trials(args.enrol, args.trials, chosen_verifier(args)))
    return 0
