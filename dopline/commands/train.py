import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import add_alias, add_noise, add_system, between

if TYPE_CHECKING:
    from verifier.training.pipeline import Trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", type=Path, nargs="+", metavar="DIGITS.csv", help="columns: speaker, path, digits or text, start, end")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add_system(parser)
    add_noise(parser)
    add_alias(parser)
    add(
        "--recogniser",
        metavar="DIR",
        help="reuse this model's recogniser, or the `shipped` one, and train only the scoring system",
    )
    add("--embedding", metavar="NAME", help="fuse a speaker-embedding network: an ONNX file, its folder or hub id")
    add("--steps", type=between(100, 10**6), metavar="N", help="of the recogniser's training (default: by the speech)")
    add("--seed", type=between(0, 1 << 32), default=0, metavar="N")


def run(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from verifier.audio.files import read_noises
    from verifier.model import SHIPPED_MODEL
    from verifier.training.pipeline import Recipe, train

    noises = read_noises(args.noise) if args.noise else ()
    reused = args.recogniser and (SHIPPED_MODEL if args.recogniser == "shipped" else Path(args.recogniser))
    recipe = Recipe(args.tables, args.system, noises, args.alias, reused, args.steps, args.seed, args.embedding)
    with threadpool_limits(1, "blas"):
        trained = train(recipe, args.output)
        print(f"Wrote {args.output}. Use it with --model {args.output}", *_describe(trained, not reused), sep="\n")
    return 0


def _describe(trained: "Trained", new_recogniser: bool) -> Iterator[str]:
    from verifier.calibration import LOOKS
    from verifier.training.calibrate import closer_impostors, same_voices
    from verifier.training.corpus import held_out
    from verifier.training.recogniser import check_words
    from verifier.training.rehearsal import look_at

    trials = [each for each in trained.trials if each.account == each.speaker] + closer_impostors(trained.trials)
    yield "Equal error rate for 6 digits, on speakers left out in turn, against the closer half of the impostors:"
    for name, other_line in (("same line", False), ("other line", True)):
        scores = look_at(trials, LOOKS.index(6), other_line)
        low, high = scores.interval(scores.equal_error_rate)
        yield f"  {name:<12}{scores.equal_error_rate():.2%} ({low:.2%} to {high:.2%})"
    for names in same_voices(trained.trials):
        yield f"Taken for one person, and not set against each other in calibration: {', '.join(sorted(names))}"
    yield "The threshold's floor, and the limit for an enrolment's being one voice, are the shipped model's."
    yield f"The watchlist's calibration is {'fitted to these callers' if trained.watchlist else 'the shipped one'}."
    tested = held_out(trained.utterances)
    whose = "the tenth of the speakers whom it never heard" if new_recogniser and tested else "these tables"
    yield f"Single words that the recogniser passes, from {whose}:"
    words = check_words(trained.recogniser, (u for u in trained.utterances if u.speaker in tested or not tested))
    yield from (f"  {kind:<12}{passed / tries:.1%} of {tries}" for kind, (passed, tries) in words.items())
