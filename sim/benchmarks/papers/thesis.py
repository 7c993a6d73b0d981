"""Forsyth's experiments, on calls of 12 digits."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sim.benchmarks.accuracy import LINES
from sim.benchmarks.papers.claims import Contest, contest, eer_contest, rate_with_own_thresholds, trials_of
from sim.benchmarks.papers.variants import BY_DIGITS, CLAIMS, DOP, VARIANTS
from verifier.audio import Samples
from verifier.derived import Arrays
from verifier.hasas.streams import word_features
from verifier.hasas.system import Hasas
from verifier.hasas.training import Trainer
from verifier.measures import speaker_specific_eer
from verifier.metrics import ScoreSet
from verifier.training.corpus import Utterance
from verifier.training.progress import progress
from verifier.training.rehearsal import Caller

DIGITS_IN_A_CALL = len(BY_DIGITS)
ByLine = dict[str, ScoreSet]


def measure(known: Sequence[Utterance], callers: Mapping[str, Caller], noises: Sequence[Samples], seed: int) -> Any:
    trained = {choice: Trainer(known, noises, seed, choice).fit(frozenset()).arrays for choice in (True, False)}
    calls = [
        (name, call.other_line, [word_features(*call.speech.word_take(i)) for i in range(DIGITS_IN_A_CALL)])
        for name, caller in callers.items()
        for call in caller.calls
    ]

    def scores(name: str, lengths: Sequence[int]) -> list[ByLine]:
        system = Hasas(trained[VARIANTS[name].compensated], VARIANTS[name].settings)
        voices = {account: system.enrol([caller.enrolment.take]) for account, caller in callers.items()}
        return [{line: _trials(system, voices, calls, LINES[line], digits) for line in LINES} for digits in lengths]

    by_digits = scores(DOP, range(1, DIGITS_IN_A_CALL + 1))
    by_variant = {name: scores(name, [DIGITS_IN_A_CALL])[0] for name in progress(VARIANTS, "variants")}
    return {
        "trials": {line: [int(own.genuine.sum()), int((~own.genuine).sum())] for line, own in by_variant[DOP].items()},
        "variants": {
            name: {line: [own.equal_error_rate(), speaker_specific_eer(own)] for line, own in by_line.items()}
            for name, by_line in by_variant.items()
        },
        "by_digits": {line: [each[line].equal_error_rate() for each in by_digits] for line in LINES},
        "claims": _claims(by_variant, by_digits),
    }


def _trials(
    system: Hasas,
    voices: Mapping[str, Arrays],
    calls: Sequence[tuple[str, bool, list[Arrays]]],
    other_line: bool,
    digits: int,
) -> ScoreSet:
    attempts = ((name, system.measure(words[:digits])) for name, line, words in calls if line == other_line)
    return trials_of(voices, attempts, system.score)


def _claims(by_variant: Mapping[str, ByLine], by_digits: Sequence[ByLine]) -> list[dict[str, Any]]:
    def entry(claim: str, published: Sequence[float | None], contests: Sequence[Contest]) -> dict[str, Any]:
        return {"claim": claim, "published": list(published), "ours": [asdict(each) for each in contests]}

    def between(first: ByLine, second: ByLine) -> list[Contest]:
        return [eer_contest(first[line], second[line]) for line in LINES]

    claims = [
        entry(claim, [VARIANTS[name].one_threshold for name in names], between(*(by_variant[name] for name in names)))
        for claim, *names in CLAIMS
    ]
    lengths = entry("Twelve digits beat one", [BY_DIGITS[-1], BY_DIGITS[0]], between(by_digits[-1], by_digits[0]))
    thresholds = entry(
        "Each speaker's own threshold, chosen afterwards, beats one",
        [VARIANTS[DOP].own_thresholds, VARIANTS[DOP].one_threshold],
        [contest(own, rate_with_own_thresholds(own), own.equal_error_rate) for own in by_variant[DOP].values()],
    )
    return [*claims[:-1], lengths, thresholds, claims[-1]]
