"""Runs another verifier, as a command that reads and writes the tables of `dopline score`."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from verifier.audio import Seconds
from verifier.audio.files import write_audio
from verifier.errors import InputError
from verifier.formats.tables import read_table, write_table
from verifier.training.corpus import Utterance, join
from verifier.training.rehearsal import RehearsedCaller, Trials

_PLACES = ("{enrol}", "{trials}", "{scores}")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    wall: Seconds
    cpu: Seconds
    megabytes: float


class ScoringCommand:
    def __init__(self, command: str) -> None:
        if missing := [place for place in _PLACES if place not in command]:
            raise InputError(f"the peer's command must name its files, but has no {', '.join(missing)}")
        self._words = shlex.split(command)

    def run(self, enrol: Path, trials: Path, scores: Path) -> Cost:
        words = self._words
        for place, path in zip(_PLACES, (enrol, trials, scores), strict=True):
            words = [word.replace(place, str(path)) for word in words]
        with TemporaryFile("w+") as output:
            began = time.perf_counter()
            process = subprocess.Popen(words, stdout=output, stderr=output, env=os.environ | _ONE_THREAD)
            # The peak in `usage` starts from this process's own size, so it is read as the child runs.
            peak = 0.0
            while not (ending := os.wait4(process.pid, os.WNOHANG))[0]:
                peak = max(peak, _peak_megabytes(process.pid))
                time.sleep(0.01)
            _, status, usage = ending
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                raise InputError(f"{shlex.join(words)} failed:\n{output.read()[-2000:]}")
        return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)

    def rescore(self, callers: Mapping[str, RehearsedCaller], trials: Sequence[Trials], digits: int) -> list[Trials]:
        """The same trials, on the first `digits` of each call, each with a single look."""
        with TemporaryDirectory(prefix="dopline-") as scratch:
            folder = Path(scratch)
            enrol, tried, scores = (folder / f"{name}.csv" for name in ("enrol", "trials", "scores"))
            enrolments, attempts = [], {}
            for number, (name, caller) in enumerate(callers.items()):
                enrolments.append([name, *_save(folder / f"{number}.wav", caller.enrolment)])
                starts = (join([call.speech.part(i, 1) for i in range(digits)]) for call in caller.calls)
                attempts[name] = [_save(folder / f"{number}-{i}.wav", start) for i, start in enumerate(starts)]
            rows = [[each.account, *attempt] for each in trials for attempt in attempts[each.speaker]]
            write_table(enrol, ["account", "path", "digits"], enrolments)
            write_table(tried, ["account", "path", "digits"], rows)
            self.run(enrol, tried, scores)
            given = {(row.get("account"), row.get("path")): row for row in read_table(scores, ["score"])}
        return [
            replace(
                each, scores=np.array([[given[each.account, a[0]].number("score")] for a in attempts[each.speaker]])
            )
            for each in trials
        ]


def _peak_megabytes(pid: int) -> float:
    """0 where there is no /proc."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def _save(path: Path, speech: Utterance) -> tuple[str, str]:
    write_audio(path, speech.samples)
    return path.name, " ".join(map(str, speech.words))
