import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dopline.options import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", type=Path, metavar="SCORES.csv", help="columns: score, label, condition, account")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from verifier.report import summarise

    summary = summarise(args.scores)
    print(json.dumps(summary) if args.json else "\n".join(_describe(summary)))
    return 0


def _describe(summary: dict[str, dict[str, Any]]) -> Iterator[str]:
    for condition, figures in summary.items():
        yield f"{condition}: {figures['targets']} target and {figures['impostors']} impostor trials"
        if figures["eer"] is not None:
            low, high = figures["eer_interval"]
            yield f"  equal error rate  {figures['eer']:.2%} (95% interval by speaker: {low:.2%} to {high:.2%})"
            yield f"  Cllr              {figures['cllr']:.3f}"
        for kind, counts in figures["decisions"].items():
            yield f"  {kind:<18}" + ", ".join(f"{decision} {count}" for decision, count in counts.items())
