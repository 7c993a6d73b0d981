"""`calls` and `watchlist`: calls, and the voices of those that were marked as fraud."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Output, between, cell, facts, save_privately, table
from ivr.results import Reason, Result, explain
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.store import Store

_LABELS = ("genuine", "fraud")


def declare_calls(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    listing = add("list", _list, "list the newest calls")
    listing.add_argument("--account", default="")
    listing.add_argument("--result", default="", choices=[each.value for each in Result])
    listing.add_argument("--reason", default="", choices=[each.value for each in Reason], metavar="REASON")
    listing.add_argument("--label", default="", choices=_LABELS)
    listing.add_argument("--flagged", action="store_true", help="only replays, and voices on the watchlist")
    listing.add_argument("--limit", type=between(1, 10_000), default=50, metavar="N", help="(default: 50)")
    add("live", _live, "list the calls in progress on this machine's server")
    add("summary", _summary, "count recent calls by result, and the accounts").add_argument(
        "--hours", type=between(1, 720), default=24, metavar="N", help="(default: 24)"
    )
    add("show", _show, "show a call, digit by digit", "call")
    add("mark", _mark, "label a call; fraud puts its voice on the watchlist", "call").add_argument(
        "label", choices=_LABELS
    )
    add("audio", _audio, "write the caller's answers to a WAV file, if audio is kept", "call", "file")


def _list(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import describe_call
    from ivr.store import CallFilter

    wanted = CallFilter(args.account, args.result, args.reason, args.label, args.flagged)
    calls = [describe_call(call) for call in store.browse.calls(wanted, limit=args.limit).items]
    columns = ("ended_at", "call_id", "account", "purpose", "result", "reason", "score", "policy", "flag", "label")
    return [{name: call[name] for name in columns} for call in calls], table(calls, columns) or "No calls."


def _live(store: Store, args: argparse.Namespace) -> Output:
    from ivr.service.client import is_running, own_endpoint
    from ivr.store import Role

    if not is_running(args.settings):
        raise InputError("no server is running at the address in [http]")
    with own_endpoint(args.settings, store, Role.VIEWER) as server:
        status, text = server.get("/api/v1/live-calls")
    if status != 200:
        raise InputError(f"{server.url} answered with status {status}")
    calls = json.loads(text)
    return calls, table(calls, ("call_id", "purpose", "account", "policy")) or "No calls are in progress."


def _summary(store: Store, args: argparse.Namespace) -> Output:
    overview = store.browse.overview(args.hours)
    calls = {f"calls in {args.hours} h": sum(overview.results.values()), **overview.results}
    return vars(overview), f"{facts(calls)}\n\n{facts(vars(overview))}"


def _show(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import describe_call

    call = describe_call(store.calls.get(args.call))
    call["explanation"] = explain(call["reason"])
    turns = [
        {"level": None, "signal_to_noise": None, **turn, **(turn["quality"] or {})}
        | {"scores": " ".join(cell(word.get("score")) for word in turn["words"])}
        for turn in call["turns"]
    ]
    columns = ("ended_at", "prompt", "heard", "check", "scores", "level", "signal_to_noise")
    return call, f"{facts(call)}\n\n{table(turns, columns)}".rstrip()


def _mark(store: Store, args: argparse.Namespace) -> Output:
    from ivr.store.watchlist import after_marking

    watched = store.watchlist.mark(args.call, args.label)
    text = f"Marked call {args.call} as {args.label}.{after_marking(args.label, watched)}"
    return {"call_id": args.call, "label": args.label, "watched": watched}, text


def _audio(store: Store, args: argparse.Namespace) -> Output:
    from ivr.admin.export import call_audio

    return save_privately(args.file, call_audio(store, args.call))


def declare_watchlist(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list_watched, "list the calls whose voices are watched; `dopline calls mark CALL fraud` adds one")
    add("remove", _remove_watched, "stop watching for a call's voice", "call")


def _list_watched(store: Store, args: argparse.Namespace) -> Output:
    from ivr.store.watchlist import TO_MEND_INACTIVE, about_inactive

    watched = store.watchlist.all()
    model_id = args.settings.verifier.load().model_id if watched else ""
    entries = [{**vars(entry), "active": entry.is_active(model_id)} for entry in watched]
    text = table(entries, ("added_at", "call_id", "account", "active")) or "The watchlist is empty."
    inactive = about_inactive(watched, model_id)
    return entries, f"{text}\n\n{inactive}: {TO_MEND_INACTIVE}." if inactive else text


def _remove_watched(store: Store, args: argparse.Namespace) -> Output:
    store.watchlist.remove(args.call)
    return {"call_id": args.call, "watched": False}, f"The voice of call {args.call} is no longer watched."
