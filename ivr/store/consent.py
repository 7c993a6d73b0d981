import json
from dataclasses import dataclass
from datetime import datetime
from typing import Self


@dataclass(frozen=True)
class Consent:
    wording: str
    method: str  # how it was given, such as "keypad"
    given_at: datetime

    def to_bytes(self) -> bytes:
        return json.dumps({**vars(self), "given_at": self.given_at.isoformat()}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        agreed = json.loads(data)
        return cls(agreed["wording"], agreed["method"], datetime.fromisoformat(agreed["given_at"]))
