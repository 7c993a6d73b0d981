from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Report, add_operating_point, between, changed_point, run_on_store, table
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import PolicyChange, Store

run = run_on_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list, "list the policies")
    setting = add("set", _set, "apply a policy on every server at once; a new one starts from the default", "name")
    add_operating_point(setting)
    setting.add_argument("--shadow", action=argparse.BooleanOptionalAction, help="score calls, and verify nobody")
    add("remove", _remove, "remove a policy; for the default, go back to the configuration's", "name")
    add("history", _history, "list the newest changes").add_argument(
        "--limit", type=between(1, 10_000), default=50, metavar="N", help="(default: 50)"
    )
    add("undo", _undo, "undo a change").add_argument(
        "change", nargs="?", type=int, metavar="ID", help="a policy's newest, from `history` (default: the last of all)"
    )


def _list(store: Store, args: argparse.Namespace) -> Report:
    policies = store.policies.all(args.settings.call.operating_point)
    rows = [{"name": policy.name, "terms": policy} for policy in policies]
    return [policy.describe() for policy in policies], table(rows, ("name", "terms"))


def _set(store: Store, args: argparse.Namespace) -> Report:
    policies = store.policies.all(args.settings.call.operating_point)
    new = replace(policies[0], name=args.name, shadow=False)
    policy = next((each for each in policies if each.name == args.name), new)
    shadow = policy.shadow if args.shadow is None else args.shadow
    return _changed(store.policies.apply(replace(policy, point=changed_point(policy.point, args), shadow=shadow)))


def _remove(store: Store, args: argparse.Namespace) -> Report:
    return _changed(store.policies.remove(args.name))


def _history(store: Store, args: argparse.Namespace) -> Report:
    changes = store.policies.history(args.limit)
    text = table([vars(change) for change in changes], ("id", "at", "actor", "name", "before", "after"))
    return [change.describe() for change in changes], text or "No policy has been changed."


def _undo(store: Store, args: argparse.Namespace) -> Report:
    if not (last := store.policies.history(1)):
        raise InputError("no policy has been changed")
    return _changed(store.policies.undo(last[0].id if args.change is None else args.change))


def _changed(change: PolicyChange) -> Report:
    from ivr.store import DEFAULT_POLICY

    now = change.after or ("the configuration's" if change.name == DEFAULT_POLICY else "removed")
    return change.describe(), f"Policy {change.name} is now {now}. `dopline policies undo {change.id}` takes that back."
