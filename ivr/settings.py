"""How calls are conducted."""

from dataclasses import dataclass, field

from verifier.audio import Seconds
from verifier.decision import OperatingPoint
from verifier.errors import InputError

_RANGES = {
    "group_size": (1, 6),
    "retries": (0, 5),
    "enrol_takes": (2, 10),
    "enrol_group_size": (1, 6),
    "enrol_retakes": (0, 30),
    "answer_timeout": (1.0, 15.0),
    "key_timeout": (1.0, 30.0),
}


@dataclass(frozen=True)
class CallSettings:
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)
    group_size: int = 1  # digits in each prompt of a verification
    retries: int = 4  # silent or wrong turns that one verification may have
    enrol_takes: int = 5  # of each digit
    enrol_group_size: int = 5
    enrol_retakes: int = 12  # imperfect turns that one enrolment may have
    answer_timeout: Seconds = 4.0  # from the end of a prompt to the start of speech
    key_timeout: Seconds = 6.0  # from the end of a prompt, or a key, to the next key
    adapt: bool = True  # learn from confident accepts
    refuse_replays: bool = True  # otherwise audio that has been heard before is only flagged

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if type(value) not in (int, type(low)) or not low <= value <= high:
                kind = "a whole number" if isinstance(low, int) else "a number of seconds"
                raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}")
        for name in ("adapt", "refuse_replays"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {value!r}")
