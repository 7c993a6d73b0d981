"""`tune`, `policies` and `adapt`: choosing an operating point, and fitting the model to an installation's callers."""

from __future__ import annotations

import argparse
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import (
    Actions,
    Output,
    add_config,
    add_json,
    between,
    run_on_store,
    scoring_verifier,
    table,
)
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.admin.tuning.study import Estimate, Figure, Study
    from ivr.store import PolicyChange, Store
    from verifier.decision import OperatingPoint

_RATES = (0.01, 0.003, 0.001, 0.0003, 0.0001)
_FIGURES = ("false_accepts", "false_rejects", "turned_away", "frauds_accepted", "digits")


def declare_tune(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", default="default", metavar="NAME", help="the policy to start from (default: default)")
    _add_operating_point(parser)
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
    parser.set_defaults(run=run_on_store, action=_tune)


def _tune(store: Store, args: argparse.Namespace) -> Output:
    policy = store.policies.get(args.policy, args.settings.call.operating_point)
    policy = replace(policy, point=_changed_point(policy.point, args))
    point = policy.point
    study = _study(store, args)
    estimate = study.estimate(point)
    changes = study.changes(point, args.changes)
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
    if args.load or args.loaded:
        return study_file(store, verifier.model.calibration)
    return study_own_calls(store, verifier)


def _row(estimate: Estimate, is_chosen: bool) -> dict[str, object]:
    def written(name: str, figure: Figure | None) -> str:
        form = "{:.1f} ({:.1f}-{:.1f})" if name == "digits" else "{:.2%} ({:.2%}-{:.2%})"
        return form.format(figure.value, figure.low, figure.high) if figure else ""

    setting = f"{100 * estimate.point.false_accept_rate:.3g}%{' *' if is_chosen else ''}"
    return {**vars(estimate), "setting": setting, **{name: written(name, getattr(estimate, name)) for name in _FIGURES}}


def declare_policies(parser: argparse.ArgumentParser) -> None:
    add = Actions(parser).add
    add("list", _list_policies, "list the policies")
    setting = add(
        "set", _set_policy, "apply a policy on every server at once; a new one starts from the default", "name"
    )
    _add_operating_point(setting)
    setting.add_argument("--shadow", action=argparse.BooleanOptionalAction, help="score calls, and verify nobody")
    add("remove", _remove_policy, "remove a policy; for the default, go back to the configuration's", "name")
    add("history", _history, "list the newest changes").add_argument(
        "--limit", type=between(1, 10_000), default=50, metavar="N", help="(default: 50)"
    )
    add("undo", _undo, "undo a change").add_argument(
        "change", nargs="?", type=int, metavar="ID", help="a policy's newest, from `history` (default: the last of all)"
    )


def _list_policies(store: Store, args: argparse.Namespace) -> Output:
    policies = store.policies.all(args.settings.call.operating_point)
    rows = [{"name": policy.name, "terms": policy} for policy in policies]
    return [policy.describe() for policy in policies], table(rows, ("name", "terms"))


def _set_policy(store: Store, args: argparse.Namespace) -> Output:
    policies = store.policies.all(args.settings.call.operating_point)
    new = replace(policies[0], name=args.name, shadow=False)
    policy = next((each for each in policies if each.name == args.name), new)
    shadow = policy.shadow if args.shadow is None else args.shadow
    return _changed(store.policies.apply(replace(policy, point=_changed_point(policy.point, args), shadow=shadow)))


def _remove_policy(store: Store, args: argparse.Namespace) -> Output:
    return _changed(store.policies.remove(args.name))


def _history(store: Store, args: argparse.Namespace) -> Output:
    changes = store.policies.history(args.limit)
    text = table([vars(change) for change in changes], ("id", "at", "actor", "name", "before", "after"))
    return [change.describe() for change in changes], text or "No policy has been changed."


def _undo(store: Store, args: argparse.Namespace) -> Output:
    if not (last := store.policies.history(1)):
        raise InputError("no policy has been changed")
    return _changed(store.policies.undo(last[0].id if args.change is None else args.change))


def _changed(change: PolicyChange) -> Output:
    from ivr.store import DEFAULT_POLICY

    now = change.after or ("the configuration's" if change.name == DEFAULT_POLICY else "removed")
    return change.describe(), f"Policy {change.name} is now {now}. `dopline policies undo {change.id}` takes that back."


def _add_operating_point(parser: argparse.ArgumentParser) -> None:
    def rate(text: str) -> float:
        return float(f"{text[:-1]}e-2" if text.endswith("%") else text)

    parser.add_argument("--false-accept-rate", type=rate, metavar="RATE", help="for each call, as 0.001 or 0.1%%")
    parser.add_argument("--min-digits", type=int, metavar="N", help="digits before the first verdict")
    parser.add_argument("--max-digits", type=int, metavar="N", help="the most that a doubtful caller is asked for")


def _changed_point(point: OperatingPoint, args: argparse.Namespace) -> OperatingPoint:
    given = {each.name: getattr(args, each.name) for each in fields(point)}
    return replace(point, **{name: value for name, value in given.items() if value is not None})


def declare_adapt(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--dry-run", action="store_true", help="show before and after, and change nothing")
    choice.add_argument("--undo", action="store_true", help="go back to the model as it was trained")
    add_config(parser)
    add_json(parser)
    parser.epilog = "It switches only if the new model is better. Running servers follow, and nobody enrols again."
    parser.set_defaults(run=run_on_store, action=_adapt)


def _adapt(store: Store, args: argparse.Namespace) -> Output:
    from threadpoolctl import threadpool_limits

    from ivr.jobs.local_model import adapt_model
    from ivr.policy import DEFAULT_POLICY
    from ivr.store.local_model import REFRESH_INTERVAL

    following = f"Every server follows within {REFRESH_INTERVAL:g} s."
    verifier = args.settings.verifier.load()
    if args.undo:
        store.local_model.save(verifier.model_id, None)
        return {"switched": True}, f"The model is as it was trained. {following}"
    point = store.policies.get(DEFAULT_POLICY, args.settings.call.operating_point).point
    with threadpool_limits(1):
        found = adapt_model(verifier, store, point.false_accept_rate, switch=not args.dry_run)
    rows = [
        {"": side, **{name.replace("_", " "): f"{rate:.2%}" for name, rate in asdict(rates).items()}}
        for side, rates in (("before", found.before), ("after", found.after))
    ]
    switched = found.is_better and not args.dry_run
    verdict = "The adapted model is better. To switch, leave out --dry-run."
    if switched or not found.is_better:
        verdict = f"Switched. {following}" if switched else "The adapted model is no better, so nothing was changed."
    title = f"Calls made from {found.callers} enrolments, at a false-accept setting of {point.false_accept_rate:.3%}:"
    summary = {**asdict(found), "better": found.is_better, "switched": switched}
    return summary, "\n".join([title, table(rows, list(rows[0])), verdict])
