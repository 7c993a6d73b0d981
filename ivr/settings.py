"""How calls are conducted."""

from dataclasses import dataclass, field
from typing import Annotated

from verifier.audio import Seconds
from verifier.decision import OperatingPoint
from verifier.validation import Settings, within


@dataclass(frozen=True)
class CallSettings(Settings):
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)
    group_size: Annotated[int, within(1, 6)] = 1  # digits in each prompt of a verification
    retries: Annotated[int, within(0, 5)] = 4  # silent or wrong turns that one verification may have
    enrol_takes: Annotated[int, within(2, 10)] = 5  # of each digit
    enrol_group_size: Annotated[int, within(1, 6)] = 5
    enrol_retakes: Annotated[int, within(0, 30)] = 12  # imperfect turns that one enrolment may have
    answer_timeout: Annotated[Seconds, within(1, 15)] = 4.0  # from the end of a prompt to the start of speech
    key_timeout: Annotated[Seconds, within(1, 30)] = 6.0  # from the end of a prompt, or a key, to the next key
    adapt: bool = True  # learn from confident accepts
    refuse_replays: bool = True  # otherwise audio that has been heard before is only flagged
