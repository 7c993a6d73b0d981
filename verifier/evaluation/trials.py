"""Scores recorded trials, by the code that scores calls."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

from verifier.audio.files import Recording
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.errors import InputError, UnusableTake
from verifier.formats.tables import Row, read_table, write_table
from verifier.types import Answer, Check, Evidence, Take, Voiceprint

_ADDED = ("score", "heard", "decision")
_MOST_THREADS = 4
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredTrial:
    trial: Row
    score: float | None  # rates the voice, whatever was said; None without speech
    heard: str
    decision: str  # accept, unsure, reject, wrong-digits or no-speech


def score_trials(
    enrol: str | PathLike[str],
    trials: str | PathLike[str],
    verifier: Verifier | None = None,
    point: OperatingPoint | None = None,
) -> list[ScoredTrial]:
    """In the order of the table. Each recording is read and measured once, however many trials use it."""
    verifier = verifier or Verifier.load()
    point = point or OperatingPoint()
    columns = ("account", "path") if verifier.takes_free_speech else ("account", "path", "digits")
    enrolments: dict[str, list[Row]] = defaultdict(list)
    for row in read_table(Path(enrol), columns):
        enrolments[row.account()].append(row)
    rows = read_table(Path(trials), columns)
    by_recording: dict[Recording, list[Row]] = defaultdict(list)
    for row in rows:
        if row.account() not in enrolments:
            raise row.error(f"account {row.account()!r} is not in {enrol}")
        _prompt(verifier, row)
        by_recording[row.recording()].append(row)
    # Most of the work is codecs, transforms and the network, which run outside the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        voiceprints = dict(zip(enrolments, pool.map(partial(_enrol, verifier), enrolments.values()), strict=True))
        each_recording = pool.map(partial(_score_recording, verifier, voiceprints, point), by_recording.values())
        scored = {result.trial.line: result for results in each_recording for result in results}
    return [scored[row.line] for row in rows]


def write_scores(path: str | PathLike[str], results: Sequence[ScoredTrial]) -> None:
    """Each trial's own columns, then score, heard and decision."""
    first = results[0].trial
    kept = {name: heading for name, heading in zip(first.cells, first.headings, strict=True) if name not in _ADDED}
    rows = (
        [
            *(cell for name, cell in each.trial.cells.items() if name in kept),
            "" if each.score is None else round(each.score, 4),
            " ".join(each.heard),
            each.decision,
        ]
        for each in results
    )
    write_table(Path(path), [*kept.values(), *_ADDED], rows)


def refusal(answer: Answer, free_speech: bool = False) -> str | None:
    """The decision on an answer that fails the digit check. Free speech need only be speech."""
    if answer.check is Check.NO_SPEECH:
        return "no-speech"
    return None if answer.check is Check.MATCH or free_speech else "wrong-digits"


def _prompt(verifier: Verifier, row: Row) -> str:
    return "" if verifier.takes_free_speech and not row.get("digits") else row.digits()


def _enrol(verifier: Verifier, rows: Sequence[Row]) -> Voiceprint:
    takes = [Take(row.samples(), _prompt(verifier, row)) for row in rows]
    for row, take in zip(rows, takes, strict=True):
        could_have_lost_zeros = len(take.digits) > 1 and row.get("digits").isdecimal()
        if could_have_lost_zeros and (doubt := row.lost_zeros(verifier.hear(take.samples, take.digits).heard)):
            log.warning("%s", doubt)
    try:
        return verifier.enrol(takes)
    except UnusableTake as error:
        raise rows[error.number - 1].error(f"cannot enrol from this recording: {error.cause}") from error
    except InputError as error:
        raise rows[0].error(f"account {rows[0].account()!r}: {error}") from error


def _score_recording(
    verifier: Verifier, voiceprints: Mapping[str, Voiceprint], point: OperatingPoint, rows: Sequence[Row]
) -> list[ScoredTrial]:
    by_prompt: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_prompt[_prompt(verifier, row)].append(row)
    samples = rows[0].samples()
    try:
        answers = list(verifier.hear_each(samples, list(by_prompt)))
    except InputError as error:
        raise rows[0].error(str(error)) from error
    measured: dict[int, Evidence] = {}
    results = []
    for answer, (prompt, prompted) in zip(answers, by_prompt.items(), strict=True):
        if answer.check is Check.NO_SPEECH:
            results += [ScoredTrial(row, None, "", "no-speech") for row in prompted]
            continue
        if doubt := prompted[0].lost_zeros(answer.heard):
            log.warning("%s", doubt)
        if id(answer.observation) not in measured:
            measured[id(answer.observation)] = verifier.measure([answer])
        claimed = [voiceprints[row.account()] for row in prompted]
        scores = verifier.scores(claimed, [measured[id(answer.observation)]])[:, 0].tolist()
        for row, score in zip(prompted, scores, strict=True):
            decision = refusal(answer, not prompt) or verifier.decide(score, len(answer.words), point).value
            results.append(ScoredTrial(row, score, answer.heard if prompt else "", decision))
    return results
