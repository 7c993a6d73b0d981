from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.options import add_channel, add_config, add_json
from dopline.reports import show
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.answer import Take
    from verifier.rows import Row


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
        "-d",
        "--digits",
        action="append",
        default=[],
        help='those said, such as "0 4 7": once for each recording; gmm and smm need none',
    )
    parser.add_argument("--consent", default="", metavar="TEXT", help="the wording that the speaker agreed to")
    parser.add_argument("--replace", action="store_true", help="replace the voice that the account already has")
    add_channel(parser)
    add_config(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dopline.installation import Installation
    from verifier.audio import SAMPLE_RATE

    with Installation(args.config) as installation:
        takes = list(_read_takes(args, installation.verifier.takes_free_speech))
        installation.enrol(args.account, takes, consent=args.consent, replace=args.replace)
    words, seconds = sum(len(take.digits) for take in takes), sum(len(take.samples) for take in takes) / SAMPLE_RATE
    summary = {"account": args.account, "words": words, "seconds": round(seconds, 1)}
    amount = f"{words} words" if all(take.digits for take in takes) else f"{seconds:.0f} s of audio"
    return show((summary, f"Enrolled account {args.account} from {amount}."), args)


def _read_takes(args: argparse.Namespace, may_be_free: bool) -> Iterator[Take]:
    from verifier.answer import Take, parse_digits
    from verifier.audio_files import read_audio
    from verifier.free_speech import FreeSpeech

    if len(args.files) == 1 and args.files[0].suffix.lower() == ".csv" and not args.digits:
        if args.channel is not None:
            raise InputError("with a CSV file, give each recording's channel in a column named channel")
        for row in _listed_rows(args.files[0], args.account, ["path"] if may_be_free else ["path", "digits"]):
            is_free = may_be_free and not row.get("digits")
            yield FreeSpeech(row.samples()) if is_free else Take(row.samples(), row.digits())
        return
    if may_be_free and not args.digits:
        yield from (FreeSpeech(read_audio(path, channel=args.channel)) for path in args.files)
        return
    if len(args.digits) != len(args.files):
        raise InputError(
            f"give --digits once for each recording, in order: {len(args.files)} times, not {len(args.digits)}"
        )
    for path, digits in zip(args.files, args.digits, strict=True):
        yield Take(read_audio(path, channel=args.channel), parse_digits(digits))


def _listed_rows(table: Path, account: str, columns: list[str]) -> list[Row]:
    from verifier.tables import read_table

    rows = read_table(table, columns)
    if owner := next((column for column in ("account", "speaker") if column in rows[0].cells), None):
        rows = [row for row in rows if row.text(owner) == account]
    rows = [row for row in rows if row.get("use").lower() != "test"]
    if not rows:
        raise InputError(f"{table}: has no rows for account {account!r}")
    return rows
