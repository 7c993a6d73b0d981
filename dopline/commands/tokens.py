from __future__ import annotations

import argparse
from datetime import timedelta
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Report, between, run_on_store, table

if TYPE_CHECKING:
    from ivr.store import Store

run = run_on_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    issuing = add("issue", _issue, "print a new token, which cannot be shown again", "name")
    issuing.add_argument(
        "--role",
        choices=("viewer", "application", "administrator"),
        default="viewer",
        help="a viewer reads, an application verifies and enrols, an administrator does everything (default: viewer)",
    )
    issuing.add_argument("--days", type=between(1, 36_500), metavar="N", help="how long it lasts (default: for ever)")
    add("list", _list, "list the tokens")
    add("revoke", _revoke, "end a token at once, on every server", "name")


def _issue(store: Store, args: argparse.Namespace) -> Report:
    token = store.tokens.issue(args.name, args.role, args.days and timedelta(days=args.days))
    return {"name": args.name, "role": args.role, "token": token}, token


def _list(store: Store, args: argparse.Namespace) -> Report:
    tokens = [vars(token) for token in store.tokens.all()]
    return tokens, table(tokens, ("name", "role", "created_at", "expires_at", "used_at")) or "No tokens."


def _revoke(store: Store, args: argparse.Namespace) -> Report:
    store.tokens.revoke(args.name)
    return {"name": args.name, "revoked": True}, f"Revoked token {args.name}."
