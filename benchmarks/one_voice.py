"""How often the check that an enrolment is one voice holds back one speaker, and how often it catches two.

python -m benchmarks one-voice CORPUS --fit    # on the training callers: chooses the limits
python -m benchmarks one-voice CORPUS          # on the dev callers, with the limits in the source
"""

import argparse
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sim.callers.lines import LINES
from verifier.asr.free_speech import FreeSpeech
from verifier.audio import Samples, excerpt
from verifier.audio.files import read_noises
from verifier.engine import Verifier
from verifier.formats.tables import read_table
from verifier.fraud.one_voice import LEAST_LIKENESS, likeness
from verifier.systems.base import SYSTEMS
from verifier.types import DIGITS, Take

Words = Mapping[str, Sequence[Samples]]  # a speaker's, by digit
_HELD_WRONGLY = 0.03  # of these enrolments of one speaker, many of which are short or over several lines
_GROUP = 5  # digits in a take, as on a call
_PAUSE = 800  # samples


def read_words(table: Path, verifier: Verifier) -> dict[str, Words]:
    """Of the telephone callers who say each digit twice or more."""
    speakers: dict[str, dict[str, list[Samples]]] = defaultdict(lambda: {digit: [] for digit in DIGITS})
    for row in read_table(table, ["speaker", "path", "digits"]):
        name, digits = row.text("speaker").removeprefix("hyke-"), row.digits()
        if "-" in name:
            continue
        samples = row.samples()
        if len(digits) == 1:
            speakers[name][digits].append(samples)
        else:
            for word in verifier.hear(samples, digits).words:
                speakers[name][word.digit].append(excerpt(samples, word.start, word.end))
    return {name: words for name, words in speakers.items() if min(map(len, words.values())) >= 2}


def enrolments(
    own: Words, other: Words, noises: Sequence[Samples], rng: np.random.Generator
) -> Iterator[tuple[str, list[Take]]]:
    """Each case's name and takes. A take is five digits, or a single word in the cases named so."""
    rounds = min(int(rng.integers(2, 6)), *map(len, own.values()), *map(len, other.values()))
    digits = "".join("".join(rng.permutation(list(DIGITS))) for _ in range(rounds))
    first = int(rng.integers(100))

    def takes(is_other: Sequence[bool], size: int = _GROUP) -> list[Take]:
        words = []
        for place, digit in enumerate(digits):
            said = (other if is_other[place] else own)[digit]
            words.append(np.pad(said[(first + place // len(DIGITS)) % len(said)], _PAUSE))
        starts = range(0, len(digits), size)
        return [Take(np.concatenate(words[at : at + size]), digits[at : at + size]) for at in starts]

    def carried(some: Sequence[Take], kind: str) -> list[Take]:
        line = LINES[kind].draw(rng, noises)
        return [Take(line.carry(take.samples, rng), take.digits) for take in some]

    places = np.arange(len(digits))
    alone = takes([False] * len(digits))
    yield "one", alone
    yield "one, single words", takes([False] * len(digits), 1)
    yield "one, noisy line", carried(alone, "noisy")
    yield "one, two lines", [*alone[:rounds], *carried(alone[rounds:], "mobile")]
    yield "one, a line a take", [carried([take], str(rng.choice(list(LINES))))[0] for take in alone]
    for name, share in (("50/50", 0.5), ("80/20", 0.2)):
        yield f"two, {name}, blocks", takes(list(places >= (1 - share) * len(digits)))
        chosen = rng.permutation(len(alone)) < round(share * len(alone))
        yield f"two, {name}, takes interleaved", takes(list(chosen.repeat(_GROUP)))
        yield f"two, {name}, words interleaved", takes(list(rng.permutation(places) < share * len(digits)), 1)


def reader_enrolments(table: Path, rng: np.random.Generator) -> Iterator[tuple[str, list[Take]]]:
    """Free speech that is not digits: audiobook readers, in one recording session or two."""
    sessions: dict[str, dict[str, list[Take]]] = defaultdict(lambda: defaultdict(list))
    for row in read_table(table, ["speaker", "path", "session"]):
        sessions[row.text("speaker").removeprefix("libri-")][row.text("session")].append(FreeSpeech(row.samples()))
    for name, own in sessions.items():
        first, *later = own.values()
        yield "one reader", first
        if later:
            yield "one reader, two days", [*first, *later[0]]
        yield "two readers, 50/50", [*first, *next(iter(sessions[lookalike(name, sessions, rng)].values()))]


def lookalike(name: str, names: Iterable[str], rng: np.random.Generator) -> str:
    """Another speaker of the same sex, which is a name's first letter."""
    return str(rng.choice([other for other in names if other != name and other[0] == name[0]]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--system", action="append", choices=SYSTEMS, help="default: all")
    parser.add_argument("--repeats", type=int, default=1, help="enrolments of each kind for each speaker")


def run(args: argparse.Namespace) -> int:
    speakers = read_words(args.corpus / ("train/digits.csv" if args.fit else "dev/words.csv"), Verifier.load())
    noises = read_noises(args.corpus / "noise")
    for (system, is_free), limit in LEAST_LIKENESS.items():
        if args.system and system not in args.system:
            continue
        verifier = Verifier.load(system=system)
        rng = np.random.default_rng(0)
        cases: Iterable[tuple[str, list[Take]]] = (
            case
            for name in [*speakers] * args.repeats
            for case in enrolments(speakers[name], speakers[lookalike(name, speakers, rng)], noises, rng)
        )
        if is_free and not args.fit:
            cases = itertools.chain(cases, reader_enrolments(args.corpus / "readers/sentences.csv", rng))
        rated = defaultdict(list)
        seconds = []
        for case, takes in cases:
            if args.fit and not case.startswith("one"):
                continue
            if is_free and len(takes[0].digits) == 1:
                takes = [FreeSpeech(np.concatenate([take.samples for take in takes]))]
            answers = [verifier.hear(take.samples, "" if is_free else take.digits) for take in takes]
            started = time.process_time()
            rated[case].append(likeness(verifier, answers))
            seconds.append(time.process_time() - started)
        if args.fit:
            genuine = np.concatenate(list(rated.values()))
            limit = math.floor(100 * np.quantile(genuine, _HELD_WRONGLY, method="lower")) / 100
        print(f"{system}{', free speech' * is_free}: limit {limit}, median {1000 * np.median(seconds):.0f} ms of CPU")
        for case, values in rated.items():
            print(f"  {case:32} held {sum(value < limit for value in values):3} of {len(values)}", flush=True)
    return 0
