"""`store`: backups, the key, expiry and the audit trail."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dopline.commands.common import Actions, Output, between, cell, run_on_store, show, table

if TYPE_CHECKING:
    from ivr.config import Config
    from ivr.store import Store
    from ivr.store.maintenance.backups import Restored
    from ivr.store.maintenance.damage import Damage

DAMAGED = 1
_MOST_LISTED = 50
_NONE_LATER = "Nothing later is listed: if the list is an old copy, what was taken away later is back."
_MAY_BE_BACK = (
    "WARNING: there is no whole list of this store's revocations here. Any account that was erased since the backup, "
    "any revoked token, removed user, old password and old role may be back: take them away again. If the old "
    "database can still be read, move the restored one away and restore again with --old-database."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("backup", _backup, "copy the store, still encrypted, to a new file; servers may be running", "file")
    restore = add("restore", _restore, "fill a missing or empty database from a backup", "file")
    restore.add_argument("--old-key", type=Path, metavar="FILE", help="the backup's key, if it has been rotated since")
    restore.add_argument(
        "--old-database", type=Path, metavar="FILE", help="the SQLite store that this replaces; what it erased stays so"
    )
    restore.add_argument("--salvage", action="store_true", help="restore what is sound in a damaged backup")
    add("rotate-key", _rotate_key, "replace the installation's key; stop the servers first")
    add("check", _check, "open all that is encrypted, and exit 1 if any is damaged; servers may be running")
    add("purge", _purge, "delete what is past its time, as a server does; with no server, run it every day")
    add("expiry", _expiry, "show the unused accounts that are to be erased, and whether that waits for you")
    confirm = add("confirm-expiry", _confirm_expiry, "vouch for the clock, unused_days and the announced accounts")
    confirm.add_argument("count", type=between(0, 1_000_000_000), metavar="COUNT", help="how many are announced")
    confirm.add_argument("--now", action="store_true", help="erase those past their date now, with no time to undo it")
    add("cancel-expiry", _cancel_expiry, "keep every announced account, as if it had been used now")
    add("audit", _audit, "show the audit trail").add_argument(
        "--limit", type=between(1, 10_000_000), default=100, metavar="N", help="the newest N entries (default: 100)"
    )


def run(args: argparse.Namespace) -> int:
    from ivr.config import read_config

    if args.action in (_backup, _restore, _rotate_key):  # these open the store in their own ways
        return show(args.action(read_config(args.config), args), args)
    return run_on_store(args) or getattr(args, "exit_status", 0)


def _backup(config: Config, args: argparse.Namespace) -> Output:
    from ivr.admin.setup import open_store_to_back_up
    from ivr.store.maintenance.backups import back_up

    with open_store_to_back_up(config) as store:
        back_up(store, args.file)
    return {"file": args.file}, f"Wrote {args.file}. It opens only with {config.store.key_file}: keep the two apart."


def _restore(config: Config, args: argparse.Namespace) -> Output:
    from ivr.admin.setup import operator_name
    from ivr.store.keys import Key
    from ivr.store.maintenance.backups import restore

    settings = config.store
    restored = restore(
        args.file,
        settings.address,
        Key.read(settings.key_file),
        operator_name(),
        settings.revocations_folders,
        old_key=args.old_key and Key.read(args.old_key),
        old_database=args.old_database,
        salvage=args.salvage,
    )
    report = vars(restored) | {"repeated": list(map(vars, restored.repeated)), "left_out": _listed(restored.left_out)}
    return {"restored": True, **report}, "\n".join(filter(None, _about_restore(args.file, restored)))


def _about_restore(backup: Path, restored: Restored) -> list[str]:
    counts = Counter(entry.action for entry in restored.repeated)
    repeated = ", ".join(f"{count} {action}" for action, count in counts.items())
    without_password = sorted({entry.detail for entry in restored.repeated if entry.action == "password-changed"})
    until = restored.listed_until
    return [
        f"Restored {backup}, with {restored.accounts} accounts.",
        f"What was erased or revoked up to {cell(until)} stays so. {_NONE_LATER}" if until else _MAY_BE_BACK,
        repeated and f"Done again: {repeated}.",
        *(f"The old password of {cell(name)} is void; `dopline users password` sets one." for name in without_password),
        "All else is as it was at the backup, even a voice that was replaced or reverted since, and a spent code.",
        restored.fault and f"WARNING: the file is damaged ({restored.fault}). Rows may be missing or altered.",
        "WARNING: these were damaged, and are left out:" if restored.left_out else "",
        _damage_table(restored.left_out),
    ]


def _rotate_key(config: Config, args: argparse.Namespace) -> Output:
    from ivr.admin.setup import operator_name
    from ivr.store.maintenance.rotation import rotate_key

    key_file = config.store.key_file
    old = rotate_key(config.store.address, key_file, operator_name())
    text = f"{key_file} is the new key: back it up, and give it to every server.\nEarlier backups need --old-key {old}"
    return {"key_file": key_file, "old_key_file": old}, text


def _check(store: Store, args: argparse.Namespace) -> Output:
    from ivr.store.maintenance.damage import find_damage

    damage = find_damage(store.database)
    args.exit_status = DAMAGED if damage else 0
    return _listed(damage), _damage_table(damage) or "All that is encrypted opens."


def _listed(damage: Sequence[Damage]) -> list[dict[str, Any]]:
    return [{"account": each.account, "account_id": each.account_id, "damaged": each.what} for each in damage]


def _damage_table(damage: Sequence[Damage]) -> str:
    return table(_listed(damage), ("account", "account_id", "damaged"))


def _purge(store: Store, args: argparse.Namespace) -> Output:
    purged = store.expiry.purge()
    outlook = store.expiry.outlook()
    return {"purged": vars(purged), **vars(outlook)}, f"{_sentence(purged)}\n{_sentence(outlook)}"


def _expiry(store: Store, args: argparse.Namespace) -> Output:
    outlook = store.expiry.outlook()
    expiring = [vars(account) for account in store.accounts.expiring()]
    advice = (
        f"If the clock and unused_days are right, run `dopline store confirm-expiry {outlook.announced}`. If not, "
        "correct them, and the notices are withdrawn. `dopline store cancel-expiry` keeps these accounts regardless."
    )
    sections = [
        _sentence(outlook),
        table(expiring[:_MOST_LISTED], ("name", "enrolled_at", "verified_at", "expires_at")),
        len(expiring) > _MOST_LISTED and f"These are the first {_MOST_LISTED}; --json lists all.",
        outlook.doubts and advice,
    ]
    return {**vars(outlook), "accounts": expiring}, "\n\n".join(str(section) for section in sections if section)


def _confirm_expiry(store: Store, args: argparse.Namespace) -> Output:
    store.expiry.confirm(args.count, args.now)
    return _purge(store, args)


def _cancel_expiry(store: Store, args: argparse.Namespace) -> Output:
    kept = store.expiry.cancel()
    return {"kept": kept}, f"Kept {kept} accounts, as if they had been used now."


def _sentence(subject: object) -> str:
    text = str(subject)
    return f"{text[0].upper()}{text[1:]}."


def _audit(store: Store, args: argparse.Namespace) -> Output:
    entries = [vars(entry) for entry in store.audit.entries(limit=args.limit)]
    return entries, table(entries, ("at", "actor", "action", "account_id", "call_id", "detail")) or "No entries."
