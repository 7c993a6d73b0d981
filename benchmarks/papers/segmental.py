"""The experiments of Mason and others: model size and segment length against enrolment speech, tested on one digit."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from benchmarks.papers.claims import eer_contest, trials_of
from verifier.audio import FRAME_STEP, Samples
from verifier.metrics import ScoreSet
from verifier.progress import progress
from verifier.systems.mixtures.system import size_for
from verifier.training.corpus import Utterance, join, single_words
from verifier.training.mixtures import GaussianTrainer, SegmentalTrainer

SECONDS, SIZES, LENGTHS = (3, 10, 30), (16, 32, 64, 128, 256, 512), (1, 3, 5)
_TEST_WORDS = 20


def measure(
    known: Sequence[Utterance], speech: Mapping[str, Sequence[Utterance]], noises: Sequence[Samples], seed: int
) -> Any:
    trainer = GaussianTrainer(known, noises, seed)
    words = {name: single_words(own) for name, own in speech.items()}
    trials: dict[tuple[int, int, int], ScoreSet] = {}
    for length in progress(LENGTHS, "segments"):
        system = trainer.fit_shape(frozenset(), length, SIZES)
        enrolments = {name: system.enrolment_frames([join(own[:-_TEST_WORDS]).take]) for name, own in words.items()}
        attempts = [
            (name, system.measure([system.observe(*word.take)]))
            for name, own in words.items()
            for word in own[-_TEST_WORDS:]
        ]
        for seconds in SECONDS:
            heard = {name: [copy[: _frames(seconds)] for copy in copies] for name, copies in enrolments.items()}
            for size in SIZES:
                voices = {name: system.means(system.voiceprint(copies, size)) for name, copies in heard.items()}
                trials[seconds, length, size] = trials_of(voices, attempts, system.ratio)
    available = [len(copies[0]) * FRAME_STEP for copies in enrolments.values()]
    rates = [[[trials[t, s, size].equal_error_rate() for size in SIZES] for s in LENGTHS] for t in SECONDS]
    best = [min((rate, size) for row in rows for rate, size in zip(row, SIZES, strict=True))[1] for rows in rates]
    gmm, smm = (
        [trials[seconds, kind.length, size_for(_frames(seconds))] for seconds in SECONDS]
        for kind in (GaussianTrainer, SegmentalTrainer)
    )
    return {
        "trials": [int(gmm[0].genuine.sum()), int((~gmm[0].genuine).sum())],
        "available": [min(available), median(available)],
        "rates": rates,
        "best_sizes": best,
        "size_grows": best == sorted(best) and best[0] < best[-1],
        "contests": [asdict(eer_contest(*pair)) for pair in [(gmm[0], smm[0]), *zip(smm[1:], gmm[1:], strict=True)]],
    }


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_STEP)
