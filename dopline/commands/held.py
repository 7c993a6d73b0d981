from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from dopline.commands.common import Actions, Report, run_on_store, save_privately, scoring_verifier, table

if TYPE_CHECKING:
    from ivr.store import Store

run = run_on_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list, "list the enrolments that wait for approval")
    add("audio", _audio, "write one's speech to a WAV file", "account", "file")
    add("approve", _approve, "make it the account's voice", "account", "id")
    add("discard", _discard, "delete it, and keep any earlier voice", "account", "id")


def _list(store: Store, args: argparse.Namespace) -> Report:
    columns = ("held_at", "account", "id", "cause")
    waiting = [{name: getattr(held, name) for name in columns} for held in store.held.all()]
    return waiting, table(waiting, columns) or "No enrolment is waiting."


def _audio(store: Store, args: argparse.Namespace) -> Report:
    from ivr.admin.export import held_audio

    return save_privately(args.file, held_audio(store, args.account))


def _approve(store: Store, args: argparse.Namespace) -> Report:
    from ivr.jobs.enrolment import approve_enrolment

    approve_enrolment(scoring_verifier(store, args), store, args.account, args.id)
    return {"account": args.account, "enrolled": True}, f"Enrolled account {args.account}."


def _discard(store: Store, args: argparse.Namespace) -> Report:
    store.held.discard(args.account, args.id)
    return {"account": args.account, "discarded": True}, f"Discarded enrolment {args.id}."
