from __future__ import annotations

import argparse
import getpass
import sys
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Report, run_on_store, table
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store

run = run_on_store
_ROLES = ("viewer", "administrator")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    adding = add("add", _add, "add a user of the console, and print their password", "name")
    adding.add_argument("--role", choices=_ROLES, help="(default: administrator for the first user, and then viewer)")
    for action in (adding, add("password", _password, "give a user a new password, and log them out", "name")):
        action.add_argument("--ask", action="store_true", help="read the password from the terminal or standard input")
    add("list", _list, "list the users")
    add("role", _role, "change a user's role", "name").add_argument("role", choices=_ROLES)
    add("remove", _remove, "remove a user, and log them out", "name")


def _add(store: Store, args: argparse.Namespace) -> Report:
    from ivr.store import Role

    role = Role(args.role or (Role.VIEWER if store.users.exist() else Role.ADMINISTRATOR))
    store.users.add(args.name, role, password := _new_password(args))
    return _with_password({"name": args.name, "role": role}, f"Added {role} {args.name}.", password, args)


def _password(store: Store, args: argparse.Namespace) -> Report:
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


def _with_password(report: dict[str, str], text: str, password: str, args: argparse.Namespace) -> Report:
    if args.ask:
        return report, text
    return {**report, "password": password}, f"{text} The password, which is shown only now:\n{password}"


def _list(store: Store, args: argparse.Namespace) -> Report:
    users = [vars(user) for user in store.users.all()]
    text = table(users, ("name", "role", "created_at", "logged_in_at"))
    return users, text or "No users yet. `dopline users add NAME` adds the first."


def _role(store: Store, args: argparse.Namespace) -> Report:
    store.users.set_role(args.name, args.role)
    return {"name": args.name, "role": args.role}, f"The role of {args.name} is now {args.role}."


def _remove(store: Store, args: argparse.Namespace) -> Report:
    store.users.remove(args.name)
    return {"name": args.name, "removed": True}, f"Removed {args.name}."
