from __future__ import annotations

import argparse
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import add_channel, add_config, add_ignore_column, add_json, show
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.formats.tables import Row
    from verifier.types import Take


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
    add_ignore_column(parser)
    add_config(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dopline.bulk import stated_consent
    from dopline.installation import Installation
    from ivr.recordings.direct import within_limit
    from verifier.audio import SAMPLE_RATE

    with Installation(args.config) as installation:
        may_be_free = installation.verifier.takes_free_speech
        if len(args.files) == 1 and args.files[0].suffix.lower() == ".csv" and not args.digits:
            rows = _listed_rows(args, may_be_free)
            consent = stated_consent(rows, args.consent)
            takes = within_limit(_listed_takes(rows, may_be_free))
        else:
            consent = args.consent
            takes = within_limit(_named_takes(args, may_be_free))
        installation.enrol(args.account, takes, consent=consent, replace=args.replace)
    words, seconds = sum(len(take.digits) for take in takes), sum(len(take.samples) for take in takes) / SAMPLE_RATE
    summary = {"account": args.account, "words": words, "seconds": round(seconds, 1)}
    amount = f"{words} words" if all(take.digits for take in takes) else f"{seconds:.0f} s of audio"
    return show((summary, f"Enrolled account {args.account} from {amount}."), args)


def _named_takes(args: argparse.Namespace, may_be_free: bool) -> Iterator[Take]:
    from verifier.asr.free_speech import FreeSpeech
    from verifier.audio.files import read_audio
    from verifier.types import Take, parse_digits

    if may_be_free and not args.digits:
        yield from (FreeSpeech(read_audio(path, channel=args.channel)) for path in args.files)
        return
    if len(args.digits) != len(args.files):
        raise InputError(
            f"give --digits once for each recording, in order: {len(args.files)} times, not {len(args.digits)}"
        )
    for path, digits in zip(args.files, args.digits, strict=True):
        yield Take(read_audio(path, channel=args.channel), parse_digits(digits))


def _listed_rows(args: argparse.Namespace, may_be_free: bool) -> list[Row]:
    from dopline.bulk import read_enrolment_table

    if args.channel is not None:
        raise InputError("with a CSV file, give each recording's channel in a column named channel")
    rows = read_enrolment_table(args.files[0], ["path"] if may_be_free else ["path", "digits"], args.ignore_column)
    account = unicodedata.normalize("NFC", args.account)
    if rows[0].has("account") and not (rows := [row for row in rows if row.account() == account]):
        raise InputError(f"{args.files[0]}: has no rows for account {account!r}")
    return rows


def _listed_takes(rows: Sequence[Row], may_be_free: bool) -> Iterator[Take]:
    from verifier.asr.free_speech import FreeSpeech
    from verifier.types import Take

    for row in rows:
        yield FreeSpeech(row.samples()) if may_be_free and not row.get("digits") else Take(row.samples(), row.digits())
