"""What commands share: their options, their actions on a store, and what they print."""

import argparse
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store
    from verifier.engine import Verifier

Output = tuple[Any, str]  # what a command prints: for --json, and for people
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # which a terminal would obey


def show(output: Output, args: argparse.Namespace) -> int:
    print(json.dumps(output[0], default=cell) if args.json else output[1])
    return 0


def cell(value: object) -> str:
    """A value as text that is safe to print."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, float):
        return f"{value:.1f}"
    return "-" if value in (None, "") else _CONTROLS.sub(lambda control: repr(control[0])[1:-1], str(value))


def facts(values: Mapping[str, Any]) -> str:
    """The plain values, one a line."""
    return "\n".join(f"{name:18}{cell(value)}" for name, value in values.items() if not isinstance(value, list | dict))


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    if not rows:
        return ""
    lines = [[name.upper() for name in columns], *([cell(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        type=Path,
        default=os.environ.get("DOPLINE_CONFIG") or "dopline.toml",
        metavar="FILE",
        help="the installation's settings (default: $DOPLINE_CONFIG, or dopline.toml)",
    )


def option(*flags: str, **settings: Any) -> Callable[[argparse.ArgumentParser], object]:
    """A function that adds this option to a parser."""
    return lambda parser: parser.add_argument(*flags, **settings)


def _alias(text: str) -> tuple[str, list[str]]:
    if not re.fullmatch(r"[0-9]=[^\s,]+(,[^\s,]+)*", text):
        raise argparse.ArgumentTypeError(f"must be like 0=oh or 0=oh,o, not {text!r}")
    return text[0], text[2:].lower().split(",")


add_json = option("--json", action="store_true", help="print the result as JSON")
add_model = option("--model", type=Path, metavar="DIR", help="a model from `dopline train` (default: the shipped one)")
add_system = option("--system", default="dop", metavar="NAME", help="the scoring system (default: dop)")
add_noise = option("--noise", type=Path, metavar="DIR", help="recordings to use instead of synthetic noise")
add_peer = option(
    "--peer", metavar="COMMAND", help="another verifier's command, with {enrol}, {trials} and {scores} for its files"
)
add_alias = option(
    "--alias",
    type=_alias,
    action="append",
    default=[],
    metavar="DIGIT=WORD",
    help="another word for a digit, with each way that the text column spells it, such as 0=oh,o",
)


def add_vosk(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vosk", type=Path, metavar="DIR", help="a Vosk model, to use as the ASR front end")
    parser.add_argument(
        "--vosk-words",
        type=lambda text: tuple(text.replace(",", " ").split()),
        metavar="WORDS",
        help="its ten words for 0 to 9 (default: 'zero/oh one two ...')",
    )


def chosen_verifier(args: argparse.Namespace) -> "Verifier":
    """The verifier that the options of `add_system`, `add_model` and `add_vosk` name, where the command has them."""
    from verifier.settings import VerifierSettings

    given = {each.name: getattr(args, each.name, None) for each in fields(VerifierSettings)}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return VerifierSettings(**settings).load()


def between(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"must be a whole number from {low} to {high}, not {text!r}")
        return int(text)

    return whole_number


class Actions:
    """A command's actions, such as `accounts list`. Each is a function of the store and the arguments."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._subparsers = parser.add_subparsers(required=True, metavar="ACTION")
        parser.set_defaults(run=run_on_store)

    def add(self, name: str, action: Callable[..., Output], summary: str, *operands: str) -> argparse.ArgumentParser:
        parser = self._subparsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(action=action)
        for operand in operands:
            parser.add_argument(operand, metavar=operand.upper(), type=Path if operand == "file" else str)
        add_config(parser)
        add_json(parser)
        return parser


def run_on_store(args: argparse.Namespace) -> int:
    """Runs `args.action`, which finds the configuration in `args.settings`."""
    from ivr.admin.setup import open_store
    from ivr.config import read_config

    args.settings = read_config(args.config)
    with open_store(args.settings) as store:
        return show(args.action(store, args), args)


def save_privately(path: Path, data: bytes) -> Output:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{path}: exists already; name a new file") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
    return {"file": path}, f"Wrote {path}. It is not encrypted."


def scoring_verifier(store: "Store", args: argparse.Namespace) -> "Verifier":
    """The verifier that the server scores with: the configured model, as `dopline adapt` left it."""
    return store.local_model.apply(args.settings.verifier.load())
