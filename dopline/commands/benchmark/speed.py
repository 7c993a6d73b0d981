import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dopline.commands.common import add_json, add_model, add_peer, add_system


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("enrol", type=Path, metavar="ENROL.csv", help="as for `dopline score`")
    parser.add_argument("trials", type=Path, metavar="TRIALS.csv")
    for add_option in (add_peer, add_model, add_system, add_json):
        add_option(parser)


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from sim.benchmarks.peer import ScoringCommand
    from sim.benchmarks.speed import measure_speed

    with threadpool_limits(1):
        figures = measure_speed(
            args.enrol, args.trials, args.model, args.system, ScoringCommand(args.peer) if args.peer else None
        )
    print(json.dumps(figures) if args.json else "\n".join(_describe(figures)))
    return 0


def _describe(figures: dict[str, Any]) -> Iterator[str]:
    peer = figures.get("peer_score", {})
    for title, ours, theirs, unit in (
        (
            f"CPU for each of {figures['attempts']} attempts",
            figures["attempt_ms"],
            figures.get("peer_attempt_ms"),
            "ms",
        ),
        ("dopline score, whole process", figures["score"]["wall"], peer.get("wall"), "s"),
        ("its peak memory", figures["score"]["megabytes"], peer.get("megabytes"), "MB"),
        ("the same for one trial", figures["start_s"], None, "s"),
        ("enrolment, scaled to 50 words", figures["enrol_s"], None, "s"),
        ("model", figures["model_mb"], None, "MB"),
        ("voiceprint", figures["voiceprint_kb"], None, "kB"),
    ):
        beside = f"   peer {theirs:.2f} {unit}, {theirs / ours:.1f} times as much" if theirs else ""
        yield f"{title:<32}{ours:8.2f} {unit:<2}{beside}"
