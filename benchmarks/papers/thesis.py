"""Forsyth's experiments on calls of 12 digits, with the equal error rates in % that the thesis gives."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from benchmarks.papers.claims import Contest, contest, eer_contest, rate_with_own_thresholds, trials_of
from sim.benchmarks.accuracy import LINES
from verifier.audio import Samples
from verifier.metrics import ScoreSet, speaker_specific_eer
from verifier.progress import progress
from verifier.systems.hasas.settings import SHIPPED, STREAMS, HasasSettings
from verifier.systems.hasas.streams import word_features
from verifier.systems.hasas.system import Hasas
from verifier.training.corpus import Utterance
from verifier.training.hasas import HasasTrainer
from verifier.training.rehearsal import RehearsedCaller
from verifier.types import Arrays


@dataclass(frozen=True)
class Variant:
    settings: HasasSettings
    one_threshold: float | None = None
    own_thresholds: float | None = None
    table: str = ""
    compensated: bool = True


def _pair(first: str, second: str, share: float) -> Mapping[str, float]:
    return {first: share, second: 1 - share}


DOP, CLIENT, CIM = "DOP cepstra + Δcepstra", "client alone, cepstra + Δcepstra", "CIM cepstra + Δcepstra"
IMPOSTOR_PATH, THIRD_PATH = "DOP, impostor model's segmentation", "DOP, independent segmentation"
JACKKNIFE = "DOP, jack-knifed thresholds"
_CEPSTRA = {"cepstra": 1.0}
VARIANTS = {
    "client alone, cepstra": Variant(HasasSettings(_CEPSTRA, "client"), 3.69, 1.93, "4.4"),
    "client alone, Δcepstra": Variant(HasasSettings({"Δcepstra": 1}, "client"), 9.75, 4.40, "4.4"),
    CLIENT: Variant(HasasSettings(_pair("cepstra", "Δcepstra", 0.7), "client"), 3.08, 1.36, "4.5"),
    "durations alone": Variant(HasasSettings(_CEPSTRA, "client", duration_weight=1), 14.57, 8.44, "4.6"),
    "client alone, cepstra + durations": Variant(
        HasasSettings(_CEPSTRA, "client", duration_weight=0.1), 3.57, 1.95, "4.7"
    ),
    CIM: Variant(HasasSettings(score="cim"), 1.19, 0.34, "5.12"),
    "DOP cepstra": Variant(HasasSettings(_CEPSTRA), 2.12, 0.79, "5.1"),
    "DOP Δcepstra": Variant(HasasSettings({"Δcepstra": 1}), 1.88, 0.50, "5.1"),
    "DOP MFCC": Variant(HasasSettings({"mfcc": 1}), 2.81, 1.22, "5.1"),
    "DOP ΔMFCC": Variant(HasasSettings({"Δmfcc": 1}), 4.57, 0.98, "5.1"),
    DOP: Variant(HasasSettings(), 1.10, 0.21, "5.4"),
    "DOP cepstra + MFCC": Variant(HasasSettings(_pair("cepstra", "mfcc", 0.7)), 1.48, 0.49, "5.4"),
    "DOP cepstra + ΔMFCC": Variant(HasasSettings(_pair("cepstra", "Δmfcc", 0.2)), 1.23, 0.17, "5.4"),
    "DOP Δcepstra + MFCC": Variant(HasasSettings(_pair("Δcepstra", "mfcc", 0.8)), 1.12, 0.25, "5.4"),
    "DOP Δcepstra + ΔMFCC": Variant(HasasSettings(_pair("Δcepstra", "Δmfcc", 0.8)), 1.64, 0.26, "5.4"),
    "DOP MFCC + ΔMFCC": Variant(HasasSettings(_pair("mfcc", "Δmfcc", 0.2)), 1.60, 0.38, "5.4"),
    "DOP, all four streams": Variant(HasasSettings(dict.fromkeys(STREAMS, 0.25)), 0.96, 0.26, "5.5"),
    IMPOSTOR_PATH: Variant(HasasSettings(segmentation="impostor"), 1.55, 0.52, "5.8"),
    THIRD_PATH: Variant(HasasSettings(segmentation="independent")),
    "DOP, frames weighted by their fit": Variant(HasasSettings(frames="weighted")),
    "DOP, robust function of 5.9": Variant(HasasSettings(frames="robust")),
    "DOP, common digit weights": Variant(HasasSettings(digit_weights="common")),
    "DOP, jack-knifed digit weights": Variant(HasasSettings(digit_weights="speaker")),
    "DOP, cohort reference": Variant(HasasSettings(reference="cohort")),
    "DOP, random reference": Variant(HasasSettings(reference="random")),
    JACKKNIFE: Variant(HasasSettings(own_threshold=1)),
    "DOP, nothing done about the line": Variant(HasasSettings(), compensated=False),
    "as shipped": Variant(SHIPPED),
}
# Each claim, the variant that should win, and the one that it should beat.
CLAIMS = [
    ("DOP beats the caller's model alone", DOP, CLIENT),
    ("DOP cepstra + Δcepstra beats DOP cepstra", DOP, "DOP cepstra"),
    ("DOP cepstra + Δcepstra beats DOP Δcepstra", DOP, "DOP Δcepstra"),
    ("DOP beats normalisation with separate segmentations", DOP, CIM),
    ("The caller's segmentation beats the impostor model's", DOP, IMPOSTOR_PATH),
    ("The caller's segmentation beats an independent one", DOP, THIRD_PATH),
    ("Thresholds jack-knifed from the enrolment beat one (left open)", JACKKNIFE, DOP),
]
BY_DIGITS = (11.33, 6.06, 2.78, 2.66, 2.16, 1.64, 1.57, 1.51, 1.41, 1.02, 1.14, 1.11)  # table C.14, one threshold


DIGITS_IN_A_CALL = len(BY_DIGITS)
ByLine = dict[str, ScoreSet]


def measure(
    known: Sequence[Utterance], callers: Mapping[str, RehearsedCaller], noises: Sequence[Samples], seed: int
) -> Any:
    trained = {choice: HasasTrainer(known, noises, seed, choice).fit(frozenset()).arrays for choice in (True, False)}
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
