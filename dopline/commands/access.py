"""`users` and `tokens`: who may use the console and the API."""

from __future__ import annotations

import argparse
import getpass
import sys
from datetime import timedelta
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Output, between, table
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store

_USER_ROLES = ("viewer", "administrator")


def declare_users(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    adding = add("add", _add_user, "add a user of the console, and print their password", "name")
    adding.add_argument(
        "--role", choices=_USER_ROLES, help="(default: administrator for the first user, and then viewer)"
    )
    for action in (adding, add("password", _password, "give a user a new password, and log them out", "name")):
        action.add_argument("--ask", action="store_true", help="read the password from the terminal or standard input")
    add("list", _list_users, "list the users")
    add("role", _role, "change a user's role", "name").add_argument("role", choices=_USER_ROLES)
    add("remove", _remove_user, "remove a user, and log them out", "name")


def _add_user(store: Store, args: argparse.Namespace) -> Output:
    from ivr.store import Role

    role = Role(args.role or (Role.VIEWER if store.users.exist() else Role.ADMINISTRATOR))
    store.users.add(args.name, role, password := _new_password(args))
    return _with_password({"name": args.name, "role": role}, f"Added {role} {args.name}.", password, args)


def _password(store: Store, args: argparse.Namespace) -> Output:
    store.users.set_password(args.name, password := _new_password(args))
    return _with_password({"name": args.name}, f"Changed the password of {args.name}.", password, args)


def _new_password(args: argparse.Namespace) -> str:
    from ivr.store.access import new_password

    if not args.ask:
        return new_password()
    if not sys.stdin.isatty():
        return str(sys.stdin.readline().rstrip("\r\n"))
    if (password := getpass.getpass()) != getpass.getpass("Again: "):
        raise InputError("the two passwords differ")
    return password


def _with_password(fields: dict[str, str], text: str, password: str, args: argparse.Namespace) -> Output:
    if args.ask:
        return fields, text
    return {**fields, "password": password}, f"{text} The password, which is shown only now:\n{password}"


def _list_users(store: Store, args: argparse.Namespace) -> Output:
    users = [vars(user) for user in store.users.all()]
    text = table(users, ("name", "role", "created_at", "logged_in_at"))
    return users, text or "No users yet. `dopline users add NAME` adds the first."


def _role(store: Store, args: argparse.Namespace) -> Output:
    store.users.set_role(args.name, args.role)
    return {"name": args.name, "role": args.role}, f"The role of {args.name} is now {args.role}."


def _remove_user(store: Store, args: argparse.Namespace) -> Output:
    store.users.remove(args.name)
    return {"name": args.name, "removed": True}, f"Removed {args.name}."


def declare_tokens(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    issuing = add("issue", _issue_token, "print a new token, which cannot be shown again", "name")
    issuing.add_argument(
        "--role",
        choices=("viewer", "application", "administrator"),
        default="viewer",
        help="a viewer reads, an application verifies and enrols, an administrator does everything (default: viewer)",
    )
    issuing.add_argument("--days", type=between(1, 36_500), metavar="N", help="how long it lasts (default: for ever)")
    add("list", _list_tokens, "list the tokens")
    add("revoke", _revoke_token, "end a token at once, on every server", "name")


def _issue_token(store: Store, args: argparse.Namespace) -> Output:
    token = store.tokens.issue(args.name, args.role, args.days and timedelta(days=args.days))
    return {"name": args.name, "role": args.role, "token": token}, token


def _list_tokens(store: Store, args: argparse.Namespace) -> Output:
    tokens = [vars(token) for token in store.tokens.all()]
    return tokens, table(tokens, ("name", "role", "created_at", "expires_at", "used_at")) or "No tokens."


def _revoke_token(store: Store, args: argparse.Namespace) -> Output:
    store.tokens.revoke(args.name)
    return {"name": args.name, "revoked": True}, f"Revoked token {args.name}."
