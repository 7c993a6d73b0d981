"""The terms under which an attempt is judged."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from verifier.decision import OperatingPoint
from verifier.errors import InputError

DEFAULT_POLICY = "default"
POLICY_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")


@dataclass(frozen=True)
class Policy:
    name: str
    point: OperatingPoint
    shadow: bool = False  # calls are scored, and nobody is verified

    def __post_init__(self) -> None:
        if not POLICY_NAME.fullmatch(self.name):
            raise InputError('a policy\'s name is 1 to 32 small letters, digits, "-" and "_", such as "transfer"')

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self.point), "shadow": self.shadow}

    def __str__(self) -> str:
        point, mode = self.point, ", shadow" if self.shadow else ""
        return f"{100 * point.false_accept_rate:.3g}% false accepts, {point.min_digits}-{point.max_digits} digits{mode}"
