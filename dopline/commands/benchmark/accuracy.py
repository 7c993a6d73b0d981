import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dopline.commands.common import add_alias, add_json, add_model, add_noise, add_peer, add_system, between

if TYPE_CHECKING:
    from sim.benchmarks.accuracy import Measured


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", type=Path, nargs="+", metavar="DIGITS.csv", help="the tables that the model was trained from")
    add("--new", type=Path, metavar="WORDS.csv", help="further speakers, whom no model is trained on")
    add("--calls", type=between(4, 1000), default=24, metavar="N", help="by each speaker (default: 24)")
    add("--plots", type=Path, metavar="DIR", help="write det.svg and digits.svg there")
    add("--seed", type=between(0, 1 << 32), default=1, metavar="N")
    for add_option in (add_peer, add_noise, add_alias, add_model, add_system, add_json):
        add_option(parser)


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from sim.benchmarks import accuracy
    from sim.benchmarks.peer import ScoringCommand
    from verifier.audio.files import read_noises
    from verifier.engine import Verifier
    from verifier.training.corpus import read_corpus
    from verifier.training.pipeline import TRAINERS
    from verifier.training.recogniser import realign

    peer = ScoringCommand(args.peer) if args.peer else None
    verifier = Verifier.load(args.model, args.system)
    noises = read_noises(args.noise) if args.noise else ()
    recogniser = verifier.model.recogniser
    with threadpool_limits(1):
        known, new = (
            realign(read_corpus(tables, recogniser.vocabulary, args.alias), recogniser)
            for tables in (args.tables, [args.new] if args.new else [])
        )
        trainer = TRAINERS[args.system](known, noises, args.seed)
        measured = accuracy.measure(verifier, trainer, known, new, noises, args.calls, args.seed, peer)
        summary = {
            "voices": accuracy.summarise(measured, verifier),
            "words": accuracy.check_digits(verifier, known, new),
        }
    print(json.dumps(summary) if args.json else "\n".join(_describe(summary)))
    if args.plots:
        _plot(args.plots, measured, summary["voices"])
    return 0


def _rate(figure: Sequence[float] | None) -> str:
    return "{:.2%} ({:.2%} to {:.2%})".format(*figure) if figure else ""


def _describe(summary: dict[str, Any]) -> Iterator[str]:
    for group, figures in summary["voices"].items():
        yield f"{group}: {figures['speakers']} speakers"
        if "eer" not in figures:
            continue
        for line, eer in figures["eer"].items():
            peer = f"; peer {_rate(figures['peer_eer'][line])}" if figures["peer_eer"] else ""
            yield f"  equal error rate, {line:<11}{_rate(eer)}{peer}"
        yield f"  Cllr {figures['cllr']:.3f}; impostors' mean score {figures['impostor_mean']:.1f}"
        for rate, calls in figures["calls"].items():
            shares = ", ".join(f"{side} {_rate(share)}" for side, share in calls.items())
            yield f"  calls accepted at {rate:.1%}: {shares}"
    for group, kinds in summary["words"].items():
        rates = (f"{kind} {passed / tries:.1%} of {tries}" for kind, (passed, tries) in kinds.items())
        yield f"words that pass, {group}: {', '.join(rates)}"


def _plot(folder: Path, measured: "Measured", voices: dict[str, Any]) -> None:
    from sim.benchmarks.accuracy import ATTEMPT, LOOKS
    from verifier.evaluation.page import det_plot, line_plot
    from verifier.training.rehearsal import look_at

    largest = sorted(measured.ours, key=lambda group: -voices[group]["speakers"])[:2]
    curves = {
        f"Dopline, {group}": look_at(measured.ours[group], LOOKS.index(ATTEMPT), True).errors() for group in largest
    }
    curves |= {
        f"peer, {group}": look_at(measured.peers[group], 0, True).errors() for group in largest if measured.peers
    }
    by_digits = {group: [100 * eer for eer in voices[group]["eer_by_digits"].values()] for group in largest}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "det.svg").write_text(det_plot(curves, "Six digits on another line"), "utf-8")
    plot = line_plot(by_digits, LOOKS, "digits", "equal error rate, %", "On another line")
    (folder / "digits.svg").write_text(plot, "utf-8")
