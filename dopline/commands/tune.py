from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import (
    Report,
    add_config,
    add_json,
    add_operating_point,
    between,
    changed_point,
    run_on_store,
    scoring_verifier,
    table,
)
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.admin.tuning.study import Estimate, Figure, Study
    from ivr.store import Store

run = run_on_store
_RATES = (0.01, 0.003, 0.001, 0.0003, 0.0001)
_FIGURES = ("false_accepts", "false_rejects", "turned_away", "frauds_accepted", "digits")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", default="default", metavar="NAME", help="the policy to start from (default: default)")
    add_operating_point(parser)
    source = parser.add_mutually_exclusive_group().add_argument
    source("--load", type=Path, metavar="SCORES.csv", help="load a scores file, for the console too, and study it")
    source("--loaded", action="store_true", help="study the scores file that was loaded, and not the calls")
    source("--unload", action="store_true", help="delete the loaded scores")
    add(
        "--changes",
        type=between(0, 2000),
        default=10,
        metavar="N",
        help="calls to list that would change (default: 10)",
    )
    add("--apply", action="store_true", help="make this operating point the policy's")
    add_config(parser)
    add_json(parser)
    parser.set_defaults(action=_tune)


def _tune(store: Store, args: argparse.Namespace) -> Report:
    policy = store.policies.get(args.policy, args.settings.call.operating_point)
    policy = replace(policy, point=changed_point(policy.point, args))
    study, point = _study(store, args), policy.point
    estimate, changes = study.estimate(point), study.changes(point, args.changes)
    rates = sorted({*_RATES, point.false_accept_rate}, reverse=True)
    others = [study.estimate(replace(point, false_accept_rate=rate)) for rate in rates]
    applied = store.policies.apply(policy) if args.apply else None
    counts = {"genuine": study.genuine_count, "impostor": study.impostor_count, "accounts": study.account_count}
    report = {
        "source": study.source,
        "policy": policy.name,
        "trials": counts,
        **asdict(estimate),
        "changes": [vars(change) for change in changes],
        "other_rates": [{**asdict(each), "notes": []} for each in others],
        "picture": asdict(study.picture),
        "applied": applied and applied.describe(),
    }
    columns = ("setting", "threshold", *(name for name in _FIGURES if getattr(estimate, name)), "changed")
    sections = [
        "{genuine:,} genuine attempts on {accounts:,} accounts, and {impostor:,} impostor trials.".format(**counts),
        table([_row(each, each.point == point) for each in others], columns),
        f"* is {policy}. Intervals are 95%.",
        "\n".join(f"- {note}" for note in estimate.notes),
        table(report["changes"], ("ended_at", "call_id", "account", "score", "label", "was", "would_be")),
        applied and f"Applied to policy {policy.name}. `dopline policies undo {applied.id}` takes that back.",
    ]
    return report, "\n\n".join(section for section in sections if section)


def _study(store: Store, args: argparse.Namespace) -> Study:
    from ivr.admin.tuning.own_calls import study_own_calls
    from ivr.admin.tuning.study import load_scores, study_file

    if args.unload:
        store.score_file.clear()
    elif args.load:
        load_scores(store, args.load)
    elif args.loaded and not store.score_file.loaded_at():
        raise InputError("no scores file is loaded; load one with --load")
    verifier = scoring_verifier(store, args)
    return (
        study_file(store, verifier.model.calibration) if args.load or args.loaded else study_own_calls(store, verifier)
    )


def _row(estimate: Estimate, is_chosen: bool) -> dict[str, object]:
    def written(name: str, figure: Figure | None) -> str:
        form = "{:.1f} ({:.1f}-{:.1f})" if name == "digits" else "{:.2%} ({:.2%}-{:.2%})"
        return form.format(figure.value, figure.low, figure.high) if figure else ""

    setting = f"{100 * estimate.point.false_accept_rate:.3g}%{' *' if is_chosen else ''}"
    return {**vars(estimate), "setting": setting, **{name: written(name, getattr(estimate, name)) for name in _FIGURES}}
