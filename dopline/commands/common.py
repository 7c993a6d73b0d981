"""What commands share: their options, their actions on a store, and what they print."""

import argparse
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store
    from verifier.decision import OperatingPoint
    from verifier.engine import Verifier

Report = tuple[Any, str]  # for --json, and for people
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # which a terminal would obey


def show(report: Report, args: argparse.Namespace) -> int:
    print(json.dumps(report[0], default=cell) if args.json else report[1])
    return 0


def cell(value: object) -> str:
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


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel", type=int, metavar="N", help="the caller's side of a stereo recording; 1 is the left"
    )


def add_ignore_column(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-column",
        action="append",
        default=[],
        metavar="NAME",
        help="a column of the table that does not matter; any other that is not known is refused",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="DIR", help="a model from `dopline train` (default: the shipped one)"
    )


def add_system(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", default="dop", metavar="NAME", help="the scoring system (default: dop)")


def add_vosk(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vosk", type=Path, metavar="DIR", help="a Vosk model, to use as the ASR front end")
    parser.add_argument(
        "--vosk-words",
        type=lambda text: tuple(text.replace(",", " ").split()),
        metavar="WORDS",
        help="its ten words for 0 to 9 (default: 'zero/oh one two ...')",
    )


def chosen_verifier(args: argparse.Namespace) -> "Verifier":
    """From whichever options the command has of add_system, add_model and add_vosk."""
    from verifier.settings import VerifierSettings

    given = {each.name: getattr(args, each.name, None) for each in fields(VerifierSettings)}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return VerifierSettings(**settings).load()


def add_noise(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--noise", type=Path, metavar="DIR", help="recordings to use instead of synthetic noise")


def add_alias(parser: argparse.ArgumentParser) -> None:
    def alias(text: str) -> tuple[str, list[str]]:
        if not re.fullmatch(r"[0-9]=[^\s,]+(,[^\s,]+)*", text):
            raise argparse.ArgumentTypeError(f"must be like 0=oh or 0=oh,o, not {text!r}")
        return text[0], text[2:].lower().split(",")

    parser.add_argument(
        "--alias",
        type=alias,
        action="append",
        default=[],
        metavar="DIGIT=WORD",
        help="another word for a digit, with each way that the text column spells it, such as 0=oh,o",
    )


def add_peer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peer",
        metavar="COMMAND",
        help="another verifier's command, with {enrol}, {trials} and {scores} for its files",
    )


def add_operating_point(parser: argparse.ArgumentParser) -> None:
    def rate(text: str) -> float:
        return float(f"{text[:-1]}e-2" if text.endswith("%") else text)

    parser.add_argument("--false-accept-rate", type=rate, metavar="RATE", help="for each call, as 0.001 or 0.1%%")
    parser.add_argument("--min-digits", type=int, metavar="N", help="digits before the first verdict")
    parser.add_argument("--max-digits", type=int, metavar="N", help="the most that a doubtful caller is asked for")


def changed_point(point: "OperatingPoint", args: argparse.Namespace) -> "OperatingPoint":
    given = {each.name: getattr(args, each.name) for each in fields(point)}
    return replace(point, **{name: value for name, value in given.items() if value is not None})


def between(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"must be a whole number from {low} to {high}, not {text!r}")
        return int(text)

    return whole_number


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


class Actions:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    def add(self, name: str, action: Callable[..., Report], summary: str, *operands: str) -> argparse.ArgumentParser:
        parser = self._subparsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(action=action)
        for operand in operands:
            parser.add_argument(operand, metavar=operand.upper(), type=Path if operand == "file" else str)
        add_config(parser)
        add_json(parser)
        return parser


def run_on_store(args: argparse.Namespace) -> int:
    """The action finds the configuration in `args.settings`."""
    from ivr.admin.setup import open_store
    from ivr.config import read_config

    args.settings = read_config(args.config)
    with open_store(args.settings) as store:
        return show(args.action(store, args), args)


def save_privately(path: Path, data: bytes) -> Report:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{path}: exists already; name a new file") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
    return {"file": path}, f"Wrote {path}. It is not encrypted."


def scoring_verifier(store: "Store", args: argparse.Namespace) -> "Verifier":
    """The one that the server scores with: the configured model, as `dopline adapt` left it."""
    return store.local_model.apply(args.settings.verifier.load())
