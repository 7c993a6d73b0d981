"""An account's name, and the key under which its data is sealed."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ivr.store.keys import Key
from verifier.errors import InputError

LONGEST_NAME = 128


def check_account_name(name: str) -> str:
    """Names are compared exactly, as text: "007" is not "7"."""
    if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise InputError(f"an account's name is text of 1 to {LONGEST_NAME} printable characters, not padded by spaces")
    return name


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


@dataclass(frozen=True)
class Owner:
    """An account's row, with its key unwrapped."""

    row: Mapping[Any, Any]
    key: Key

    @property
    def id(self) -> str:
        return str(self.row["id"])

    @property
    def name(self) -> str:
        return self.open(self.row["sealed_name"], "name").decode()

    def seal(self, data: bytes, purpose: str, *context: str) -> bytes:
        return self.key.seal(data, purpose, self.id, *context)

    def open(self, sealed: bytes, purpose: str, *context: str) -> bytes:
        return self.key.open(sealed, purpose, self.id, *context)
