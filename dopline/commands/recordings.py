"""`enrol`, `enrol-all` and `verify`: working from recordings."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import add_config, add_json, option, show
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.types import Take

_add_channel = option("--channel", type=int, metavar="N", help="the caller's side of a stereo recording; 1 is the left")
_add_ignore_column = option(
    "--ignore-column",
    action="append",
    default=[],
    metavar="NAME",
    help="a column of the table that does not matter; any other that is not known is refused",
)
SOME_FAILED = 1
NOT_ACCEPTED = 1


def declare_enrol(parser: argparse.ArgumentParser) -> None:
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
    _add_channel(parser)
    _add_ignore_column(parser)
    add_config(parser)
    add_json(parser)
    parser.set_defaults(run=_enrol)


def _enrol(args: argparse.Namespace) -> int:
    from dopline import bulk
    from dopline.installation import Installation
    from ivr.recordings.direct import within_limit
    from verifier.audio import SAMPLE_RATE

    with Installation(args.config) as installation:
        may_be_free = installation.verifier.takes_free_speech
        if len(args.files) == 1 and args.files[0].suffix.lower() == ".csv" and not args.digits:
            if args.channel is not None:
                raise InputError("with a CSV file, give each recording's channel in a column named channel")
            rows = bulk.rows_of_account(args.files[0], args.account, args.ignore_column, may_be_free)
            consent = bulk.stated_consent(rows, args.consent)
            takes = within_limit(bulk.take_of(row, may_be_free) for row in rows)
        else:
            consent = args.consent
            takes = within_limit(_named_takes(args, may_be_free))
        installation.enrol(args.account, takes, consent=consent, replace=args.replace)
    words = sum(len(take.digits) for take in takes)
    seconds = sum(len(take.samples) for take in takes) / SAMPLE_RATE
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


def declare_enrol_all(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table",
        type=Path,
        metavar="ENROL.csv",
        help="columns: account, path, digits; perhaps start, end, channel, consent, consent_given, _date, _method",
    )
    parser.add_argument("--consent", default="", metavar="TEXT", help="the wording that every speaker agreed to")
    parser.add_argument("--replace", action="store_true", help="replace voices; otherwise such accounts are skipped")
    _add_ignore_column(parser)
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if any row or account could not be used."
    parser.set_defaults(run=_enrol_all)


def _enrol_all(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    from dopline.bulk import BulkEnrolment
    from dopline.installation import Installation

    problems: list[str] = []

    def report(error: InputError) -> None:
        problems.append(str(error))
        tqdm.write(f"dopline: {error}", sys.stderr)

    with Installation(args.config) as installation, threadpool_limits(1):
        bulk = BulkEnrolment(installation, report, args.consent.strip(), args.replace)
        bulk.run(args.table, args.ignore_column)
    accounts = {"enrolled": bulk.enrolled, "already_enrolled": bulk.already_enrolled, "failed": bulk.failed}
    counts = ", ".join(f"{len(names)} {state.replace('_', ' ')}" for state, names in accounts.items())
    show(({**accounts, "problems": problems}, f"Accounts: {counts}. Problems: {len(problems)}."), args)
    return SOME_FAILED if problems else 0


def declare_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("account", metavar="ACCOUNT")
    parser.add_argument("recording", type=Path, metavar="FILE")
    parser.add_argument(
        "-d",
        "--digits",
        help='those that the speaker was asked for, such as "0 4 7 1 9 3"; without them, gmm and smm take any speech',
    )
    parser.add_argument("--policy", default="", metavar="NAME", help="a named policy, in place of the default")
    _add_channel(parser)
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 0 only on accept. Other decisions count towards the account's lock; a refused file does not."
    parser.set_defaults(run=_verify)


def _verify(args: argparse.Namespace) -> int:
    from dopline.installation import Installation
    from ivr.recordings.direct import LONGEST_ATTEMPT
    from verifier.asr.free_speech import FreeSpeech
    from verifier.audio.files import Recording
    from verifier.types import Take

    samples = Recording(args.recording, channel=args.channel).read(LONGEST_ATTEMPT)
    take = FreeSpeech(samples) if args.digits is None else Take(samples, args.digits)
    with Installation(args.config) as installation:
        verdict = installation.verify(args.account, take, policy=args.policy)
    score = "" if verdict.score is None else f"  score {verdict.score:.1f}"
    heard = f"  heard {' '.join(verdict.heard)}" if verdict.heard else ""
    show((asdict(verdict), f"{verdict.decision}{score}{heard}"), args)
    return 0 if verdict else NOT_ACCEPTED
