from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from dopline.actions import Actions
from dopline.options import between
from dopline.reports import Report, show, table

if TYPE_CHECKING:
    from ivr.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("backup", _backup, "copy the store, still encrypted, to a new file; servers may be running", "file")
    add("restore", _restore, "fill a missing or empty database from a backup", "file")
    add("rotate-key", _rotate_key, "replace the installation's key; stop the servers first")
    add("audit", _audit, "show the audit trail").add_argument(
        "--limit", type=between(1, 10_000_000), default=100, metavar="N", help="the newest N entries (default: 100)"
    )


def run(args: argparse.Namespace) -> int:
    from ivr.config import read_config

    return show(args.action(read_config(args.config), args), args)


def _backup(config: Config, args: argparse.Namespace) -> Report:
    from ivr.setup import open_store
    from ivr.store.backups import back_up

    with open_store(config) as store:
        back_up(store, args.file)
    return {"file": args.file}, f"Wrote {args.file}. It opens only with {config.store.key_file}: keep the two apart."


def _restore(config: Config, args: argparse.Namespace) -> Report:
    from ivr.setup import operator_name
    from ivr.store.backups import restore
    from ivr.store.keys import Key

    restore(args.file, config.store.address, Key.read(config.store.key_file), operator_name())
    return {"restored": True}, f"Restored {args.file}. Erase again any account that was erased since it was made."


def _rotate_key(config: Config, args: argparse.Namespace) -> Report:
    from ivr.setup import operator_name
    from ivr.store.rotation import rotate_key

    key_file = config.store.key_file
    old = rotate_key(config.store.address, key_file, operator_name())
    text = f"{key_file} is the new key: back it up, and give it to every server.\nEarlier backups need {old}."
    return {"key_file": key_file, "old_key_file": old}, text


def _audit(config: Config, args: argparse.Namespace) -> Report:
    from ivr.setup import open_store

    with open_store(config) as store:
        entries = [vars(entry) for entry in store.audit.entries(limit=args.limit)]
    return entries, table(entries, ("at", "actor", "action", "account_id", "call_id", "detail")) or "No entries."
