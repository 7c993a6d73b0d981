import argparse
import json
import math
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from dopline.options import add_config, add_json
from ivr.config import read_config
from ivr.setup import open_store
from ivr.store import Store
from ivr.store.codes import DEFAULT_LIFETIME, LONGEST_LIFETIME
from verifier.errors import InputError

Report = tuple[Any, str]  # for --json, and for people
_HOUR = timedelta(hours=1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Callable[[Store, argparse.Namespace], Report], summary: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action)
        if action is not _list:
            subparser.add_argument("account", metavar="ACCOUNT")
        add_config(subparser)
        add_json(subparser)
        return subparser

    add("code", _code, "issue a one-time enrolment code, creating the account if it is new").add_argument(
        "--hours", type=float, default=DEFAULT_LIFETIME / _HOUR, help="how long it lasts (default: %(default)g)"
    )
    add("list", _list, "list every account")
    add("show", _show, "show an account, its consent, its recent calls and its audit trail")
    add("unlock", _unlock, "clear an account's failures")
    add("revert", _revert, "drop what adaptation has learnt, and go back to the enrolment")
    add("erase", _erase, "destroy an account, its voice and its calls, for good").add_argument(
        "--yes", action="store_true", help="confirm that this cannot be undone"
    )


def run(args: argparse.Namespace) -> int:
    with open_store(read_config(args.config)) as store:
        data, text = args.action(store, args)
    print(json.dumps(data, default=_cell) if args.json else text)
    return 0


def _code(store: Store, args: argparse.Namespace) -> Report:
    if not (math.isfinite(args.hours) and 0 < args.hours <= LONGEST_LIFETIME / _HOUR):
        raise InputError(f"--hours must be above 0 and at most {LONGEST_LIFETIME / _HOUR:g}")
    code = store.codes.issue(args.account, args.hours * _HOUR)
    return (
        {"account": args.account, "code": code.digits, "expires_at": code.expires_at},
        f"{code.digits}  enrols account {args.account} once, until {_cell(code.expires_at)}",
    )


def _list(store: Store, args: argparse.Namespace) -> Report:
    accounts = [vars(account) for account in store.accounts.all()]
    columns = ("name", "standing", "failures", "enrolled_at", "verified_at", "code_expires_at")
    return accounts, _table(accounts, columns) or "No accounts yet. `dopline accounts code ACCOUNT` makes one."


def _show(store: Store, args: argparse.Namespace) -> Report:
    account = store.accounts.get(args.account)
    enrolment, adaptations = store.voices.speech(args.account)
    consent = store.voices.consent(args.account)
    facts = {
        **asdict(account),
        "enrolment_words": sum(len(take.digits) for take in enrolment),
        "adaptation_words": sum(len(take.digits) for take in adaptations),
    }
    columns = ("ended_at", "call_id", "purpose", "result", "reason")
    calls = [
        {**{name: getattr(call, name) for name in columns}, "score": call.details.get("score")}
        for call in store.calls.of(args.account)
    ]
    audit = [asdict(entry) for entry in store.accounts.audit_trail(account.id)]
    sections = [
        "\n".join(f"{name:18}{_cell(value)}" for name, value in facts.items()),
        f"Consent ({consent.method}, {_cell(consent.given_at)}): {_cell(consent.wording)}" if consent else "",
        _table(calls, (*columns, "score")),
        _table(audit[-20:], ("at", "actor", "action", "detail")),
    ]
    data = {**facts, "consent": consent and asdict(consent), "calls": calls, "audit": audit}
    return data, "\n\n".join(filter(None, sections))


def _unlock(store: Store, args: argparse.Namespace) -> Report:
    store.attempts.unlock(args.account)
    return {"account": args.account, "unlocked": True}, f"Unlocked account {args.account}."


def _revert(store: Store, args: argparse.Namespace) -> Report:
    store.voices.revert(args.account)
    return {"account": args.account, "reverted": True}, f"Account {args.account} is back to its enrolment."


def _erase(store: Store, args: argparse.Namespace) -> Report:
    if not args.yes:
        raise InputError(f"erasing account {store.accounts.get(args.account).name} cannot be undone; add --yes")
    store.accounts.erase(args.account)
    return {"account": args.account, "erased": True}, f"Erased account {args.account}."


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"{value:.1f}" if isinstance(value, float) else "-" if value in (None, "") else str(value)


def _table(rows: list[dict[str, Any]], columns: tuple[str, ...]) -> str:
    if not rows:
        return ""
    lines = [[name.upper() for name in columns], *([_cell(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
