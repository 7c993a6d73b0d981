import argparse
import sys
from pathlib import Path

from dopline.commands.common import add_config, add_ignore_column, add_json, show
from verifier.errors import InputError

SOME_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table",
        type=Path,
        metavar="ENROL.csv",
        help="columns: account, path, digits; perhaps start, end, channel, consent, consent_given, _date, _method",
    )
    parser.add_argument("--consent", default="", metavar="TEXT", help="the wording that every speaker agreed to")
    parser.add_argument("--replace", action="store_true", help="replace voices; otherwise such accounts are skipped")
    add_ignore_column(parser)
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if any row or account could not be used."


def run(args: argparse.Namespace) -> int:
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
