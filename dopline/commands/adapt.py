import argparse
from dataclasses import asdict

from dopline.commands.common import Report, add_config, add_json, show, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--dry-run", action="store_true", help="show before and after, and change nothing")
    choice.add_argument("--undo", action="store_true", help="go back to the model as it was trained")
    add_config(parser)
    add_json(parser)
    parser.epilog = "It switches only if the new model is better. Running servers follow, and nobody enrols again."


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return show(_adapt(args), args)


def _adapt(args: argparse.Namespace) -> Report:
    from ivr.admin.setup import open_store
    from ivr.config import read_config
    from ivr.jobs.local_model import adapt_model
    from ivr.policy import DEFAULT_POLICY
    from ivr.store.local_model import REFRESH_INTERVAL

    config, following = read_config(args.config), f"Every server follows within {REFRESH_INTERVAL:g} s."
    with open_store(config) as store:
        verifier = config.verifier.load()
        if args.undo:
            store.local_model.save(verifier.model_id, None)
            return {"switched": True}, f"The model is as it was trained. {following}"
        point = store.policies.get(DEFAULT_POLICY, config.call.operating_point).point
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
