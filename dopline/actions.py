"""What the commands that act on a store share: each has actions, and each action has a report."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.options import add_config, add_json
from dopline.reports import Report, show
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store
    from verifier.engine import Verifier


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
    from ivr.config import read_config
    from ivr.setup import open_store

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
