"""The `dopline` command. Only the chosen subcommand's module is imported, so that `--help` is quick."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Mapping, Sequence

from dopline.packages import require_own
from verifier.errors import DoplineError

COMMANDS = {
    "demo": "enrol a caller, then put a genuine and an impostor call through the real server",
    "init": "write a configuration, fresh secrets and the files for Asterisk",
    "doctor": "check the installation, and say how to fix what is wrong",
    "serve": "answer calls, and serve the console and the HTTP API",
    "phone": "make calls with this computer's microphone and speakers",
    "accounts": "issue enrolment codes, and list, unlock, export or erase accounts",
    "calls": "list and show past calls, and mark them as genuine or fraud",
    "tune": "estimate error rates from this installation's calls, at any operating point",
    "policies": "list, apply and undo policies",
    "watchlist": "list the voices of fraudulent calls, or stop watching for one",
    "held": "approve or discard the enrolments that wait for an operator",
    "users": "add and remove the console's users",
    "tokens": "issue and revoke tokens for the HTTP API",
    "store": "back up or restore the store, rotate its key, or read its audit trail",
    "enrol": "enrol an account from recordings",
    "enrol-all": "enrol many accounts from a table of recordings",
    "verify": "check a recording against an account",
    "index": "write the tables for a folder of spoken digits",
    "score": "score recorded trials",
    "report": "error rates and plots from a scores file",
    "train": "train a model",
    "adapt": "fit the impostor model and the calibration to this installation's callers",
    "sim": "run simulated calls on a scratch store",
    "benchmark": "measure accuracy, speed or load",
}
SUBCOMMANDS = {
    "benchmark": {
        "accuracy": "cross-validate by speaker, beside a peer",
        "speed": "time the verifier beside a peer",
        "load": "carry many calls at once in real time",
    },
}
# The modules that hold several commands. Each has a function `declare_NAME`, which adds its arguments and sets `run`.
_GROUPS = {
    "server": ("init", "doctor", "serve"),
    "accounts": ("accounts", "held"),
    "calls": ("calls", "watchlist"),
    "access": ("users", "tokens"),
    "tuning": ("tune", "policies", "adapt"),
    "recordings": ("enrol", "enrol-all", "verify"),
    "simulation": ("demo", "sim"),
}
_SIMULATING = ("demo", "phone", "sim", "benchmark")
BAD_INPUT = 2
INTERRUPTED = 130
OUTPUT_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dopline", description="Check who is calling by their voice.")
    return run_command(parser, COMMANDS, "dopline.commands", argv)


def run_command(
    parser: argparse.ArgumentParser, commands: Mapping[str, str], package: str, argv: Sequence[str] | None
) -> int:
    """Each command is a module of `package`, with `add_arguments` and `run`, unless it is in one of `_GROUPS`."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser.add_argument("--version", action="version", version=_version() if "--version" in arguments else "")
    _add_commands(parser, commands, package, arguments)
    if not arguments:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    args = parser.parse_args(arguments)
    atexit.register(gc.freeze)  # or Python spends a fifth of a second taking the libraries apart
    try:
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OUTPUT_CLOSED
    except (DoplineError, OSError) as error:
        print(f"dopline: {error}", file=sys.stderr)
        return BAD_INPUT
    except RuntimeError as error:
        if not str(error).startswith("cannot cache function"):  # Numba has no class for it
            raise
        print("dopline: Numba cannot keep its compiled code; set NUMBA_CACHE_DIR to a writable folder", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _version() -> str:
    from importlib.metadata import version

    return f"dopline {version('dopline')}"


def _add_commands(
    parser: argparse.ArgumentParser, commands: Mapping[str, str], package: str, arguments: Sequence[str]
) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in commands.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name not in arguments[:1]:
            continue
        require_own("ivr")
        if name in _SIMULATING:
            require_own("sim")
        function = name.replace("-", "_")
        if name in SUBCOMMANDS:
            _add_commands(subparser, SUBCOMMANDS[name], f"{package}.{name}", arguments[1:])
        elif group := next((each for each in _GROUPS if name in _GROUPS[each] and commands is COMMANDS), None):
            getattr(importlib.import_module(f"{package}.{group}"), f"declare_{function}")(subparser)
        else:
            command = importlib.import_module(f"{package}.{function}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
