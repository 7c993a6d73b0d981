import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dopline.commands.common import add_json
from verifier.errors import InputError

_WORST = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", type=Path, metavar="SCORES.csv", help="columns: score, label, condition, account")
    parser.add_argument(
        "--against", type=Path, metavar="OTHER.csv", help="another system's scores for the same trials: McNemar's test"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one self-contained page, with plots")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from verifier.evaluation.report import read_conditions, summarise_conditions

    if args.html and args.html.resolve() in (path.resolve() for path in (args.scores, args.against) if path):
        raise InputError(f"{args.html}: is one of the inputs; write the page to another file")
    conditions = read_conditions(args.scores, args.against)
    summary = summarise_conditions(conditions)
    if args.html:
        from verifier.evaluation.page import report_page

        page = report_page(conditions, summary, args.scores.name, args.against.name if args.against else "")
        args.html.write_text(page, "utf-8")
    if args.json:
        print(json.dumps(summary))
        return 0
    for condition, figures in summary.items():
        print(f"{condition}: {figures['targets']} target and {figures['impostors']} impostor trials")
        for title, text in _describe(figures):
            print(f"  {title:<36}{text}")
    return 0


def _describe(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from verifier.evaluation.report import MEASURES

    for key, (title, form, _) in MEASURES.items():
        if figures[key] is not None:
            interval = f" (95% interval by speaker: {_between(*figures['eer_interval'])})" if key == "eer" else ""
            yield title, format(figures[key], form) + interval
    for kind in ("account", "impostor", "digit"):
        errors = {name: own["false_rejects"] + own["false_accepts"] for name, own in figures[f"by_{kind}"].items()}
        if worst := sorted(filter(errors.get, errors), key=errors.__getitem__, reverse=True)[:_WORST]:
            yield f"most errors by {kind}", ", ".join(f"{name} ({errors[name]})" for name in worst)
    for kind, counts in figures["decisions"].items():
        yield f"decisions on {kind} trials", ", ".join(f"{decision} {count}" for decision, count in counts.items())
    if other := figures["against"]:
        change = _between(*other["eer_change_interval"])
        yield "the other file's equal error rate", f"{other['eer']:.2%} (95% interval of the change: {change})"
        for title, test in (("one threshold", other["mcnemar"]), ("own thresholds", other["mcnemar_per_speaker"])):
            counts = f"{test['only_first']} false accepts only here, {test['only_second']} only there"
            yield f"McNemar, {title}", f"{counts}, p = {test['p']:.2g}"


def _between(low: float, high: float) -> str:
    return f"{low:.2%} to {high:.2%}"
