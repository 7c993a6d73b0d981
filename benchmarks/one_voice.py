"""How often the check that an enrolment is one voice holds back one speaker, and how often it catches two.

The limit is the score that one in 200 enrolments by one speaker falls below. It is not fitted on CORPUS/train,
whose callers the model has heard. Each speaker's enrolments are counted against a limit fitted without them.
"""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dopline.commands.common import add_system, between
from sim.callers.lines import LINES
from verifier.asr.free_speech import FreeSpeech
from verifier.audio import Samples
from verifier.audio.files import read_noises
from verifier.decision import Decision, OperatingPoint
from verifier.engine import Verifier
from verifier.errors import UnusableTake
from verifier.formats.tables import read_table
from verifier.fraud.one_voice import likeness
from verifier.model import SHIPPED_MODEL, read_thresholds, write_thresholds
from verifier.types import DIGITS, Take

_HELD_WRONGLY = 0.005
_GROUP = 5  # digits in a take, as on a call
_PAUSE = 800  # samples
_HELD_SAMPLED = 20  # of the mixtures that are held, this many are enrolled all the same, to show the harm


@dataclass(frozen=True)
class Enrolment:
    case: str
    speaker: str
    takes: Sequence[Take]
    second: Take | None = None  # if there is a second speaker: other words of theirs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS", help="holds dev/words.csv, readers/sentences.csv and noise/")
    add_system(parser)
    add("--repeats", type=between(1, 100), default=1, metavar="N", help="of each case by each caller (default: 1)")
    add("--free-speech", action="store_true", help="enrol the readers, with gmm or smm, and not the callers")
    add("--write", action="store_true", help="put the fitted limit into the shipped model")


def run(args: argparse.Namespace) -> int:
    verifier = Verifier.load(system=args.system)
    rng = np.random.default_rng(0)
    enrolments = list(
        _of_readers(args.corpus, rng) if args.free_speech else _of_callers(args.corpus, args.repeats, rng)
    )
    scores, seconds = np.array([_rate(verifier, each) for each in enrolments]).T
    cases, speakers = np.array([(each.case, each.speaker) for each in enrolments]).T
    is_one = np.array([each.second is None for each in enrolments])
    is_held = scores < [_limit(scores[is_one & (speakers != name)]) for name in speakers]
    limit = _limit(scores[is_one])
    print(f"Limit {limit}; the model has {verifier.model.least_likeness}.")
    print("Held, of all; of those with 40 digits or more; and the mean CPU time:")
    is_long = np.array([sum(len(take.digits) for take in each.takes) >= 40 for each in enrolments])
    for case in dict.fromkeys(cases):
        counts = (f"{is_held[some].sum():3} of {some.sum():3}" for some in (cases == case, is_long & (cases == case)))
        print(f"  {case:32}", *counts, f"{1000 * seconds[cases == case].mean():.0f} ms", sep="   ", flush=True)
    if args.write:
        thresholds = read_thresholds(SHIPPED_MODEL, args.system)
        limits = replace(thresholds.least_likeness, **{"free_speech" if args.free_speech else "digits": limit})
        write_thresholds(SHIPPED_MODEL, args.system, replace(thresholds, least_likeness=limits))
    caught, missed = (rng.permutation(np.flatnonzero(~is_one & side)) for side in (is_held, ~is_held))
    for name, some in (("held, had they been enrolled", caught[:_HELD_SAMPLED]), ("not held", missed)):
        accepted = sum(_accepts_second(verifier, enrolments[index]) for index in some)
        print(f"Mixtures {name}: the second speaker is accepted in {accepted} of {len(some)}", flush=True)
    return 0


def _rate(verifier: Verifier, enrolment: Enrolment) -> tuple[float, float]:
    """Its likeness, and the CPU time that this takes."""
    answers = [verifier.hear(take.samples, take.digits) for take in enrolment.takes]
    started = time.process_time()
    return likeness(verifier, answers), time.process_time() - started


def _limit(genuine: np.ndarray) -> float:
    return math.floor(10 * float(np.quantile(genuine, _HELD_WRONGLY, method="lower"))) / 10


def _accepts_second(verifier: Verifier, enrolment: Enrolment) -> bool:
    assert enrolment.second
    answer = verifier.hear(enrolment.second.samples, enrolment.second.digits)
    try:
        score = verifier.score(verifier.enrol(enrolment.takes), verifier.measure([answer]))
    except UnusableTake:  # a line has garbled it, so nobody is enrolled
        return False
    return verifier.decide(score, answer.worth, OperatingPoint()) is Decision.ACCEPT


def _of_callers(corpus: Path, repeats: int, rng: np.random.Generator) -> Iterator[Enrolment]:
    words: dict[str, dict[str, list[Samples]]] = defaultdict(lambda: defaultdict(list))
    for row in read_table(corpus / "dev" / "words.csv", ["speaker", "path", "digits"]):
        words[row.text("speaker")][row.digits()].append(np.pad(row.samples(), _PAUSE))
    noises = read_noises(corpus / "noise")
    for name in [*words] * repeats:
        yield from _cases(name, words[name], words[_lookalike(name, words, rng)], noises, rng)


def _cases(
    name: str,
    own: Mapping[str, Sequence[Samples]],
    other: Mapping[str, Sequence[Samples]],
    noises: Sequence[Samples],
    rng: np.random.Generator,
) -> Iterator[Enrolment]:
    """Of 20 to 50 digits. Each speaker's last take of each digit is kept back, for an attempt."""
    spare = min(map(len, (*own.values(), *other.values()))) - 1
    rounds = rng.permutation(spare)[: rng.integers(2, 6)]
    said = [(str(digit), take) for take in rounds for digit in rng.permutation(list(DIGITS))]
    places = np.arange(len(said))
    second = Take(np.concatenate([other[digit][-1] for digit in DIGITS]), DIGITS)

    def takes(is_other: Iterable[bool], size: int = _GROUP) -> list[Take]:
        words = [(other if chosen else own)[digit][take] for chosen, (digit, take) in zip(is_other, said, strict=True)]
        digits = "".join(digit for digit, _ in said)
        return [Take(np.concatenate(words[at : at + size]), digits[at : at + size]) for at in places[::size]]

    def carried(some: Sequence[Take], kind: str) -> list[Take]:
        line = LINES[kind].draw(rng, noises)
        return [Take(line.carry(take.samples, rng), take.digits) for take in some]

    alone, half = takes(places < 0), len(rounds)
    yield Enrolment("one", name, alone)
    yield Enrolment("one, single words", name, takes(places < 0, 1))
    yield Enrolment("one, noisy line", name, carried(alone, "noisy"))
    yield Enrolment("one, two lines", name, alone[:half] + carried(alone[half:], "mobile"))
    yield Enrolment("one, a line a take", name, [carried([take], str(rng.choice(list(LINES))))[0] for take in alone])
    blocks = takes(places >= len(said) / 2)
    yield Enrolment("two, 50/50, blocks", name, blocks, second)
    yield Enrolment("two, 50/50, two lines", name, carried(blocks[:half], "mobile") + blocks[half:], second)
    yield Enrolment("two, 50/50, one mobile line", name, carried(blocks, "mobile"), second)
    yield Enrolment("two, 50/50, single words mixed", name, takes(rng.permutation(places) % 2 == 0, 1), second)
    for ratio, share in (("50/50", 0.5), ("80/20", 0.2)):
        chosen = rng.permutation(len(alone)) < round(share * len(alone))
        yield Enrolment(f"two, {ratio}, takes mixed", name, takes(chosen.repeat(_GROUP)), second)


def _of_readers(corpus: Path, rng: np.random.Generator) -> Iterator[Enrolment]:
    """Free speech: audiobook readers, in one recording session or two."""
    sessions: dict[str, dict[str, list[Take]]] = defaultdict(lambda: defaultdict(list))
    for row in read_table(corpus / "readers" / "sentences.csv", ["speaker", "path", "session"]):
        sessions[row.text("speaker").removeprefix("libri-")][row.text("session")].append(FreeSpeech(row.samples()))
    for name, own in sessions.items():
        first, *later = own.values()
        yield Enrolment("one reader", name, first)
        if later:
            yield Enrolment("one reader, two days", name, first + later[0])
        second, *others = next(iter(sessions[_lookalike(name, sessions, rng)].values()))
        yield Enrolment("two readers", name, first + others, second)


def _lookalike(name: str, names: Iterable[str], rng: np.random.Generator) -> str:
    """Another speaker of the same sex, which is a name's first letter."""
    return str(rng.choice([other for other in names if other != name and other[0] == name[0]]))
