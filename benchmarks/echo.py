"""How often an echo of the prompt is taken for the caller, and a caller for an echo."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dopline.commands.common import between
from ivr.audio.echo import remove_echo
from ivr.audio.endpointing import MARGIN
from ivr.results import Result
from ivr.session.actions import Heard
from ivr.settings import CallSettings
from sim.backend import Backend, scratch_backend
from sim.callers.caller import Caller
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, read_speakers, silence
from sim.transports.memory import run_calls
from verifier.audio import Seconds, excerpt
from verifier.engine import Verifier
from verifier.formats.tables import read_table
from verifier.types import Take

_PROMPT_STARTS: tuple[Seconds, Seconds] = (-1.3, 0)  # from the start of the caller's turn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="the callers, as for `dopline sim`")
    add("--more", type=Path, metavar="DIGITS.csv", help="a training table, whose words are also tried without echo")
    add("--line", choices=LINES, default="mobile", help="the callers' kind of line (default: mobile)")
    add("--calls", type=between(1, 100_000), default=100, metavar="N", help="of each kind (default: 100)")
    add("--seed", type=between(0, 1 << 32), default=0, metavar="N")


def run(args: argparse.Namespace) -> int:
    verifier = Verifier.load()
    population = Population(read_speakers(args.words), LINES[args.line], echo=True)
    rng = np.random.default_rng(args.seed)
    with scratch_backend(verifier, CallSettings(adapt=False, refuse_replays=False), lockouts=False) as backend:
        population.enrol(backend)
        silent = [replace(caller, say=lambda _: silence(0.1)) for caller in _callers(population, args.calls, rng)]
        turns = _ring(backend, silent)
        _report("silent callers: turns in which a digit was heard", [bool(turn.heard) for turn in turns])
        holders = list(_callers(population, args.calls, rng))
        turns = _ring(backend, holders)
        _report("holders: turns that were not heard as prompted", [turn.heard != turn.prompt for turn in turns])
        _report("holders: verified", [bool(c.outcome and c.outcome.result is Result.VERIFIED) for c in holders])
        tables = {args.words: [word for speaker in population.speakers for word in speaker.enrol + speaker.test]}
        if args.more:
            tables[args.more] = list(_words_in(args.more, verifier))
        for table, words in tables.items():
            _report(
                f"no echo: words of {table.name} taken for one", [_is_changed(word, backend, rng) for word in words]
            )
    return 0


def _callers(population: Population, count: int, rng: np.random.Generator) -> Iterator[Caller]:
    """Holders in turn. Each has its own generator, so that one call's course does not change the next one's line."""
    for number, own in enumerate(rng.spawn(count)):
        speaker = population.speakers[number % len(population.speakers)]
        yield population.caller(speaker, speaker, Repertoire(speaker.test, own), own)


def _ring(backend: Backend, callers: Sequence[Caller]) -> list[Heard]:
    run_calls(backend, callers)
    return [action for caller in callers for _, action in caller.transcript if isinstance(action, Heard)]


def _words_in(table: Path, verifier: Verifier) -> Iterator[Take]:
    for row in read_table(table, ["path", "digits"]):
        answer = verifier.hear(row.samples(), row.digits())
        yield from (Take(excerpt(answer.samples, word.start, word.end), word.digit) for word in answer.words)


def _is_changed(word: Take, backend: Backend, rng: np.random.Generator) -> bool:
    """Whether echo removal touches a word that answers the prompt for the same digit."""
    heard = np.pad(word.samples, len(silence(MARGIN)))
    return remove_echo(heard, [(rng.uniform(*_PROMPT_STARTS), backend.prompts.pcm(word.digits))]) is not heard


def _report(finding: str, cases: Sequence[bool]) -> None:
    print(f"{finding}: {sum(cases)} of {len(cases)}", flush=True)
