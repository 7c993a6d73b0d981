"""All the measurements, on a corpus laid out as docs/systems.md says."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sim.benchmarks.papers import segmental, thesis
from verifier.answer import Take
from verifier.audio import SAMPLE_RATE
from verifier.audio_files import read_noises
from verifier.decision import MOST_DIGITS
from verifier.engine import FEWEST_ENROLMENT_DIGITS, Verifier
from verifier.errors import InputError
from verifier.model import SHIPPED_MODEL, read_recogniser
from verifier.report import ALL, summarise
from verifier.system import SYSTEMS
from verifier.tables import read_table
from verifier.training.corpus import read_corpus
from verifier.training.recogniser import realign
from verifier.training.rehearsal import rehearse
from verifier.training.speakers import digit_speech, word_count
from verifier.trials import score_trials, write_scores

_PARTS = ("train/digits.csv", "dev/words.csv", "dev/enrol.csv", "dev/trials.csv", "noise")


def measure(corpus: Path, calls: int, seed: int) -> dict[str, Any]:
    if missing := [part for part in _PARTS if not (corpus / part).exists()]:
        raise InputError(f"{corpus}: has no {', '.join(missing)}")
    digits, words, enrol, trials, noise = (corpus / part for part in _PARTS)
    recogniser, noises = read_recogniser(SHIPPED_MODEL), read_noises(noise)
    known, new = (realign(read_corpus([table], recogniser.vocabulary, ()), recogniser) for table in (digits, words))
    fewest = FEWEST_ENROLMENT_DIGITS + MOST_DIGITS
    speech = {name: own for name, own in digit_speech(new).items() if word_count(own) >= fewest}
    speech = {name: own for name, own in speech.items() if sum(other[0] == name[0] for other in speech) > 1}
    if not speech:
        raise InputError(f"{words}: needs two speakers with the same first letter who each say {fewest} digits")
    callers = rehearse(speech, recogniser, noises, np.random.default_rng(seed), calls, thesis.DIGITS_IN_A_CALL)
    return {
        "speakers": len(speech),
        "thesis": thesis.measure(known, callers, noises, seed),
        "segmental": segmental.measure(known, speech, noises, seed),
        "shipped": {system: shipped(system, enrol, trials) for system in SYSTEMS},
    }


def shipped(system: str, enrol: Path, trials: Path) -> dict[str, Any]:
    """As `dopline score` and `dopline report` would find."""
    verifier, enrolments = Verifier.load(system=system), read_table(enrol, ["account"])
    started = time.process_time()
    scored = score_trials(enrol, trials, verifier)
    spent = time.process_time() - started
    recordings = {row.recording() for row in (*enrolments, *(each.trial for each in scored))}
    first = [
        Take(row.samples(), row.digits()) for row in enrolments if row.get("account") == enrolments[0].get("account")
    ]
    with TemporaryDirectory() as folder:
        write_scores(Path(folder, "scores.csv"), scored)
        summary = summarise(Path(folder, "scores.csv"))
    return {
        "eer": {name: [own["eer"], *own["eer_interval"]] for name, own in summary.items() if own["eer"] is not None},
        "cllr": summary[ALL]["cllr"],
        "accepted": {
            kind: [counts.get("accept", 0), sum(counts.values())] for kind, counts in summary[ALL]["decisions"].items()
        },
        "times_real_time": sum(len(each.read()) for each in recordings) / SAMPLE_RATE / spent,
        "voiceprint_bytes": len(verifier.enrol(first).to_bytes()),
    }
