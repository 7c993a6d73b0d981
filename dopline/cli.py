"""The `dopline` command. Only the chosen subcommand's module is imported, so that `--help` is quick."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from verifier.errors import InputError

COMMANDS = {
    "demo": "enrol a caller, then put a genuine and an impostor call through the real server",
    "init": "write a configuration, fresh secrets and the files for Asterisk",
    "serve": "answer calls",
    "accounts": "issue enrolment codes, and list or unlock accounts",
    "enrol": "enrol an account from recordings",
    "verify": "check a recording against an account",
    "score": "score recorded trials",
    "report": "error rates and plots from a scores file",
    "train": "train a model",
    "sim": "run simulated calls on a scratch store",
    "benchmark": "cross-validate by speaker, and time the verifier beside a peer",
}
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="dopline", description="Check who is calling by their voice.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            command = importlib.import_module(f"dopline.commands.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(arguments)
    try:
        return int(command.run(args))
    except (InputError, OSError) as error:
        print(f"dopline: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
