"""The thesis's variants, with the equal error rates in % that it gives for 12 digits."""

from collections.abc import Mapping
from dataclasses import dataclass

from verifier.hasas.settings import SHIPPED, STREAMS, Settings


@dataclass(frozen=True)
class Variant:
    settings: Settings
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
    "client alone, cepstra": Variant(Settings(_CEPSTRA, "client"), 3.69, 1.93, "4.4"),
    "client alone, Δcepstra": Variant(Settings({"Δcepstra": 1}, "client"), 9.75, 4.40, "4.4"),
    CLIENT: Variant(Settings(_pair("cepstra", "Δcepstra", 0.7), "client"), 3.08, 1.36, "4.5"),
    "durations alone": Variant(Settings(_CEPSTRA, "client", duration_weight=1), 14.57, 8.44, "4.6"),
    "client alone, cepstra + durations": Variant(Settings(_CEPSTRA, "client", duration_weight=0.1), 3.57, 1.95, "4.7"),
    CIM: Variant(Settings(score="cim"), 1.19, 0.34, "5.12"),
    "DOP cepstra": Variant(Settings(_CEPSTRA), 2.12, 0.79, "5.1"),
    "DOP Δcepstra": Variant(Settings({"Δcepstra": 1}), 1.88, 0.50, "5.1"),
    "DOP MFCC": Variant(Settings({"mfcc": 1}), 2.81, 1.22, "5.1"),
    "DOP ΔMFCC": Variant(Settings({"Δmfcc": 1}), 4.57, 0.98, "5.1"),
    DOP: Variant(Settings(), 1.10, 0.21, "5.4"),
    "DOP cepstra + MFCC": Variant(Settings(_pair("cepstra", "mfcc", 0.7)), 1.48, 0.49, "5.4"),
    "DOP cepstra + ΔMFCC": Variant(Settings(_pair("cepstra", "Δmfcc", 0.2)), 1.23, 0.17, "5.4"),
    "DOP Δcepstra + MFCC": Variant(Settings(_pair("Δcepstra", "mfcc", 0.8)), 1.12, 0.25, "5.4"),
    "DOP Δcepstra + ΔMFCC": Variant(Settings(_pair("Δcepstra", "Δmfcc", 0.8)), 1.64, 0.26, "5.4"),
    "DOP MFCC + ΔMFCC": Variant(Settings(_pair("mfcc", "Δmfcc", 0.2)), 1.60, 0.38, "5.4"),
    "DOP, all four streams": Variant(Settings(dict.fromkeys(STREAMS, 0.25)), 0.96, 0.26, "5.5"),
    IMPOSTOR_PATH: Variant(Settings(segmentation="impostor"), 1.55, 0.52, "5.8"),
    THIRD_PATH: Variant(Settings(segmentation="independent")),
    "DOP, frames weighted by their fit": Variant(Settings(frames="weighted")),
    "DOP, robust function of 5.9": Variant(Settings(frames="robust")),
    "DOP, common digit weights": Variant(Settings(digit_weights="common")),
    "DOP, jack-knifed digit weights": Variant(Settings(digit_weights="speaker")),
    "DOP, cohort reference": Variant(Settings(reference="cohort")),
    "DOP, random reference": Variant(Settings(reference="random")),
    JACKKNIFE: Variant(Settings(own_threshold=1)),
    "DOP, nothing done about the line": Variant(Settings(), compensated=False),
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
