"""The choices that the thesis compares. The defaults are the ones it recommends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args, get_origin, get_type_hints

from verifier.errors import InputError

STREAMS = ("cepstra", "Δcepstra", "mfcc", "Δmfcc")


@dataclass(frozen=True, eq=False)
class HasasSettings:
    streams: Mapping[str, float] = field(default_factory=lambda: {"cepstra": 0.3, "Δcepstra": 0.7})  # fusion weights
    score: Literal["dop", "cim", "client"] = "dop"
    segmentation: Literal["client", "impostor", "independent"] = "client"  # under "cim" each model finds its own
    reference: Literal["pooled", "cohort", "random"] = "pooled"
    frames: Literal["equal", "weighted", "robust"] = "equal"
    digit_weights: Literal["equal", "common", "speaker"] = "equal"
    duration_weight: float = 0  # the duration score's share of the whole
    own_threshold: float = 0  # how far to move from the common threshold to the caller's jack-knifed one
    nearest_weight: float = 0  # how far to move from the reference to the training voices that suit the attempt best

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(HasasSettings).items():
            if get_origin(kind) is Literal and getattr(self, name) not in get_args(kind):
                raise InputError(f"{name} must be one of {', '.join(get_args(kind))}, not {getattr(self, name)!r}")
        if not self.streams or not set(self.streams) <= set(STREAMS):
            raise InputError(f"streams must give a weight to some of {', '.join(STREAMS)}")
        if not all(0 <= share <= 1 for share in (self.duration_weight, self.own_threshold, self.nearest_weight)):
            raise InputError("duration_weight, own_threshold and nearest_weight must be from 0 to 1")
        if self.score != "dop" and self.frames != "equal":
            raise InputError("frames can be weighted only along one shared path, that is with score='dop'")

    @property
    def kept(self) -> list[int]:
        """The streams to compute. The cepstra always come first, since they segment."""
        return [index for index, name in enumerate(STREAMS) if index == 0 or name in self.streams]

    @property
    def fusion(self) -> list[float]:
        """The weight of each kept stream."""
        return [self.streams.get(STREAMS[index], 0.0) for index in self.kept]


# The thesis describes both of these (4.2, 2.4.4) but uses neither.
SHIPPED = HasasSettings(own_threshold=0.4, nearest_weight=0.6)
