"""CPU, time and memory of scoring, beside a peer in the same run."""

import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from sim.benchmarks.peer import ScoringCommand
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.formats.tables import Row, read_table, write_table
from verifier.model import SHIPPED_MODEL, model_files
from verifier.types import Take

_ENROLMENT_WORDS = 50
_COLUMNS = ("account", "path", "digits")


def measure_speed(
    enrol: Path, trials: Path, model: Path | None, system: str, peer: ScoringCommand | None
) -> dict[str, Any]:
    verifier = Verifier.load(model, system)
    enrolments = defaultdict(list)
    for row in read_table(enrol, _COLUMNS):
        enrolments[row.text("account")].append(row)
    rows = read_table(trials, _COLUMNS)
    attempts = list({row.recording(): row for row in rows if row.get("label") != "wrong-digits"}.values())
    options = shlex.join(["--system", system, *(["--model", str(model)] if model else [])])
    ours = ScoringCommand(
        f"{shlex.quote(sys.executable)} -m dopline score {{enrol}} {{trials}} -o {{scores}} {options}"
    )
    figures: dict[str, Any] = {
        "attempts": len(attempts),
        "model_mb": sum(path.stat().st_size for path in model_files(model or SHIPPED_MODEL, system)) / 1e6,
        **_in_process(verifier, enrolments, attempts),
    }
    with TemporaryDirectory(prefix="dopline-") as scratch:
        folder = Path(scratch)
        first = attempts[0]
        small = _copy(folder / "enrol.csv", enrolments[first.text("account")]), _copy(folder / "one.csv", [first])
        one_trial = small[1]
        scores = folder / "scores.csv"
        ours.run(*small, scores)
        figures["start_s"] = median(ours.run(*small, scores).wall for _ in range(3))
        figures["score"] = vars(ours.run(enrol, trials, scores))
        if peer:
            # What the peer spends on its attempts is all that it spends, less its start and its enrolments.
            whole, overhead = peer.run(enrol, trials, scores), peer.run(enrol, one_trial, scores)
            figures["peer_score"] = vars(whole)
            figures["peer_attempt_ms"] = 1000 * (whole.cpu - overhead.cpu) / max(1, len(attempts) - 1)
    return figures


def _in_process(verifier: Verifier, enrolments: dict[str, list[Row]], attempts: Sequence[Row]) -> dict[str, float]:
    voiceprints, enrolling = {}, []
    for account, rows in enrolments.items():
        takes = [Take(row.samples(), row.digits()) for row in rows]
        began = time.process_time()
        voiceprints[account] = verifier.enrol(takes)
        enrolling.append((time.process_time() - began) * _ENROLMENT_WORDS / sum(len(take.digits) for take in takes))
    point = OperatingPoint()
    spent = 0.0
    for row in attempts:
        samples = row.samples()
        digits = row.digits()
        voiceprint = voiceprints[row.text("account")]
        began = time.process_time()
        evidence = verifier.measure([verifier.hear(samples, digits)])
        verifier.decide(verifier.score(voiceprint, evidence), len(digits), point)
        spent += time.process_time() - began
    return {
        "attempt_ms": 1000 * spent / len(attempts),
        "enrol_s": median(enrolling),
        "voiceprint_kb": max(len(voiceprint.to_bytes()) for voiceprint in voiceprints.values()) / 1000,
    }


def _copy(path: Path, rows: Sequence[Row]) -> Path:
    cells = (row.cells | {"path": str(row.recording().path.resolve())} for row in rows)
    write_table(path, list(rows[0].cells), (each.values() for each in cells))
    return path
