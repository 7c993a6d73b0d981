import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from dopline.options import add_channel, add_config, add_json
from verifier.answer import Take
from verifier.audio import read_audio
from verifier.errors import InputError
from verifier.tables import parse_digits, read_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("account", metavar="ACCOUNT")
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="recordings, or one CSV file with the columns path and digits (and perhaps account, start and end)",
    )
    parser.add_argument(
        "-d", "--digits", action="append", default=[], help='those said, such as "0 4 7": once for each recording'
    )
    parser.add_argument("--consent", default="", metavar="TEXT", help="the wording that the speaker agreed to")
    parser.add_argument("--replace", action="store_true", help="replace the voice that the account already has")
    add_channel(parser)
    add_config(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dopline.installation import Installation

    with Installation(args.config) as installation:
        takes = list(_read_takes(args))
        installation.enrol(args.account, takes, consent=args.consent, replace=args.replace)
    words = sum(len(take.digits) for take in takes)
    summary = {"account": args.account, "words": words}
    print(json.dumps(summary) if args.json else f"Enrolled account {args.account} from {words} words.")
    return 0


def _read_takes(args: argparse.Namespace) -> Iterator[Take]:
    if len(args.files) == 1 and args.files[0].suffix.lower() == ".csv" and not args.digits:
        if args.channel is not None:
            raise InputError("with a CSV file, give each recording's channel in a column named channel")
        yield from _listed_takes(args.files[0], args.account)
        return
    if len(args.digits) != len(args.files):
        raise InputError(
            f"give --digits once for each recording, in order: {len(args.files)} times, not {len(args.digits)}"
        )
    for path, digits in zip(args.files, args.digits, strict=True):
        yield Take(read_audio(path, channel=args.channel), parse_digits(digits))


def _listed_takes(table: Path, account: str) -> Iterator[Take]:
    rows = read_table(table, ["path", "digits"])
    if owner := next((column for column in ("account", "speaker") if column in rows[0].cells), None):
        rows = [row for row in rows if row.text(owner) == account]
    rows = [row for row in rows if row.get("use").lower() != "test"]
    if not rows:
        raise InputError(f"{table}: has no rows for account {account!r}")
    return (Take(row.samples(), row.digits()) for row in rows)
