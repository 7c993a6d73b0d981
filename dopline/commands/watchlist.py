from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Report, run_on_store, table

if TYPE_CHECKING:
    from ivr.store import Store

run = run_on_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list, "list the calls whose voices are watched; `dopline calls mark CALL fraud` adds one")
    add("remove", _remove, "stop watching for a call's voice", "call")


def _list(store: Store, args: argparse.Namespace) -> Report:
    from ivr.store.watchlist import TO_MEND_INACTIVE, about_inactive

    watched = store.watchlist.all()
    model_id = args.settings.verifier.load().model_id if watched else ""
    entries = [{**vars(entry), "active": entry.is_active(model_id)} for entry in watched]
    text = table(entries, ("added_at", "call_id", "account", "active")) or "The watchlist is empty."
    inactive = about_inactive(watched, model_id)
    return entries, f"{text}\n\n{inactive}: {TO_MEND_INACTIVE}." if inactive else text


def _remove(store: Store, args: argparse.Namespace) -> Report:
    store.watchlist.remove(args.call)
    return {"call_id": args.call, "watched": False}, f"The voice of call {args.call} is no longer watched."
