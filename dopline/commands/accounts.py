"""`accounts` and `held`: accounts, and the enrolments that wait for an operator."""

from __future__ import annotations

import argparse
import math
from datetime import timedelta
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Output, cell, facts, save_privately, scoring_verifier, table
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store

_HOUR = timedelta(hours=1)


def declare_accounts(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("code", _code, "issue a one-time enrolment code, creating the account if it is new", "account").add_argument(
        "--hours", type=float, help="how long it lasts (default: 24)"
    )
    add("list", _list, "list every account").add_argument(
        "--standing", choices=("open", "locked", "not-enrolled"), help="only these"
    )
    add("concerns", _concerns, "list the accounts that are often rejected or easily imitated")
    add("show", _show, "show an account, its consent, its recent calls and its audit trail", "account")
    add("unlock", _unlock, "lift an account's lock and clear its failures", "account")
    add("keep", _keep, "cancel an account's expiry, and start its unused_days afresh", "account")
    add("policy", _policy, "give an account a policy of its own; `default` takes it away", "account", "name")
    add("revert", _revert, "drop what adaptation has learnt, and go back to the enrolment", "account")
    add("export", _export, "write all that is kept about an account to a ZIP file", "account", "file")
    add("erase", _erase, "destroy an account, its voice and its calls, for good", "account").add_argument(
        "--yes", action="store_true", help="confirm that this cannot be undone"
    )


def _code(store: Store, args: argparse.Namespace) -> Output:
    from ivr.store.codes import DEFAULT_LIFETIME, LONGEST_LIFETIME

    if args.hours is not None and not (math.isfinite(args.hours) and 0 < args.hours <= LONGEST_LIFETIME / _HOUR):
        raise InputError(f"--hours must be above 0 and at most {LONGEST_LIFETIME / _HOUR:g}")
    code = store.codes.issue(args.account, args.hours * _HOUR if args.hours else DEFAULT_LIFETIME)
    return (
        {"account": args.account, "code": code.digits, "expires_at": code.expires_at},
        f"{code.digits}  enrols account {args.account} once, until {cell(code.expires_at)}",
    )


def _list(store: Store, args: argparse.Namespace) -> Output:
    accounts = [vars(account) for account in store.accounts.all() if args.standing in (None, account.standing)]
    columns = ("name", "standing", "failures", "enrolled_at", "verified_at", "code_expires_at", "policy", "expires_at")
    none = (
        f"No account is {args.standing}."
        if args.standing
        else "No accounts yet. `dopline accounts code ACCOUNT` makes one."
    )
    return accounts, table(accounts, columns) or none


def _concerns(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.tuning.tuner import Tuner

    tuner = Tuner(store, lambda: scoring_verifier(store, args))
    tuner.refresh()
    concerns = [vars(concern) for concern in tuner.known_concerns()]
    return concerns, table(concerns, ("account", "kind", "text")) or "No account stands out."


def _policy(store: Store, args: argparse.Namespace) -> Output:
    store.policies.assign(args.account, args.name)
    return {"account": args.account, "policy": args.name}, f"Account {args.account} follows policy {args.name}."


def _show(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import describe_account

    account = describe_account(store, args.account)
    consent, held = account["consent"], account["held_enrolment"]
    sections = [
        facts({name: value for name, value in account.items() if name not in ("consent", "held_enrolment")}),
        account["expires_at"] and "It is due to be erased. A verified call or `dopline accounts keep` keeps it.",
        consent and f"Consent ({consent['method']}, {cell(consent['given_at'])}): {cell(consent['wording'])}",
        held and f"Enrolment {held['id']} waits for approval ({held['cause']}).",
        table(account["calls"], ("ended_at", "call_id", "purpose", "result", "reason", "score", "flag")),
        table(account["audit"], ("at", "actor", "action", "detail")),
    ]
    return account, "\n\n".join(filter(None, sections))


def _unlock(store: Store, args: argparse.Namespace) -> Output:
    store.attempts.unlock(args.account)
    return {"account": args.account, "unlocked": True}, f"Unlocked account {args.account}."


def _keep(store: Store, args: argparse.Namespace) -> Output:
    store.expiry.keep(args.account)
    return {"account": args.account, "kept": True}, f"Account {args.account} is kept, as if it had been used now."


def _revert(store: Store, args: argparse.Namespace) -> Output:
    store.voices.revert(args.account)
    return {"account": args.account, "reverted": True}, f"Account {args.account} is back to its enrolment."


def _export(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import export_account

    return save_privately(args.file, export_account(store, args.account))


def _erase(store: Store, args: argparse.Namespace) -> Output:
    if not args.yes:
        raise InputError(f"erasing account {store.accounts.get(args.account).name} cannot be undone; add --yes")
    store.accounts.erase(args.account)
    return {"account": args.account, "erased": True}, f"Erased account {args.account}."


def declare_held(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list_held, "list the enrolments that wait for approval")
    add("audio", _audio_held, "write one's speech to a WAV file", "account", "file")
    add("approve", _approve_held, "make it the account's voice", "account", "id")
    add("discard", _discard_held, "delete it, and keep any earlier voice", "account", "id")


def _list_held(store: Store, args: argparse.Namespace) -> Output:
    columns = ("held_at", "account", "id", "cause")
    waiting = [{name: getattr(held, name) for name in columns} for held in store.held.all()]
    return waiting, table(waiting, columns) or "No enrolment is waiting."


def _audio_held(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import held_audio

    return save_privately(args.file, held_audio(store, args.account))


def _approve_held(store: Store, args: argparse.Namespace) -> Output:
    from ivr.jobs.enrolment import approve_enrolment

    approve_enrolment(scoring_verifier(store, args), store, args.account, args.id)
    return {"account": args.account, "enrolled": True}, f"Enrolled account {args.account}."


def _discard_held(store: Store, args: argparse.Namespace) -> Output:
    store.held.discard(args.account, args.id)
    return {"account": args.account, "discarded": True}, f"Discarded enrolment {args.id}."
