from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from dopline.actions import Actions, Report, cell, facts, run_on_store, save_privately, table
from dopline.options import between

if TYPE_CHECKING:
    from ivr.store import Store

run = run_on_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    listing = add("list", _list, "list the newest calls")
    listing.add_argument("--flagged", action="store_true", help="only replays, and voices on the watchlist")
    listing.add_argument("--limit", type=between(1, 10_000), default=50, metavar="N", help="(default: 50)")
    add("show", _show, "show a call, digit by digit", "call")
    add("mark", _mark, "label a call; fraud puts its voice on the watchlist", "call").add_argument(
        "label", choices=("genuine", "fraud")
    )
    add("audio", _audio, "write the caller's answers to a WAV file, if audio is kept", "call", "file")


def _list(store: Store, args: argparse.Namespace) -> Report:
    from ivr.export import describe_call
    from ivr.store import CallFilter

    calls = [
        describe_call(call) for call in store.browse.calls(CallFilter(flagged=args.flagged), limit=args.limit).items
    ]
    columns = ("ended_at", "call_id", "account", "purpose", "result", "reason", "score", "flag", "label")
    return [{name: call[name] for name in columns} for call in calls], table(calls, columns) or "No calls."


def _show(store: Store, args: argparse.Namespace) -> Report:
    from ivr.export import describe_call

    call = describe_call(store.calls.get(args.call))
    turns = [
        {"level": None, "signal_to_noise": None, **turn, **(turn["quality"] or {})}
        | {"scores": " ".join(cell(word.get("score")) for word in turn["words"])}
        for turn in call["turns"]
    ]
    columns = ("ended_at", "prompt", "heard", "check", "scores", "level", "signal_to_noise")
    return call, f"{facts(call)}\n\n{table(turns, columns)}".rstrip()


def _mark(store: Store, args: argparse.Namespace) -> Report:
    watched = store.watchlist.mark(args.call, args.label)
    note = " Its voice is on the watchlist." if watched else " Nothing is kept of its voice, so it cannot be watched."
    text = f"Marked call {args.call} as {args.label}.{note if args.label == 'fraud' else ''}"
    return {"call_id": args.call, "label": args.label, "watched": watched}, text


def _audio(store: Store, args: argparse.Namespace) -> Report:
    from ivr.export import call_audio

    return save_privately(args.file, call_audio(store, args.call))
