"""Authenticated encryption: the installation's key and its file, and each account's own key."""

import base64
import binascii
import hmac
import secrets
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ivr.store.errors import Damaged, StoreError

KEY_BYTES = 32
_FORMAT = b"\x01"
_NONCE_BYTES = 12
_TAG_BYTES = 16


class Key:
    """`context` says whose data this is and what it is for. Data opens only in the context that sealed it."""

    def __init__(self, material: bytes | None = None) -> None:
        self._material = secrets.token_bytes(KEY_BYTES) if material is None else material
        self._cipher = AESGCM(self._material)

    @classmethod
    def read(cls, path: Path) -> "Key":
        try:
            material = base64.b64decode(path.read_text("utf-8-sig").strip(), validate=True)
        except FileNotFoundError:
            raise StoreError(f"{path}: the key is missing. Restore it: no other key opens the store") from None
        except (binascii.Error, ValueError):
            material = b""
        if len(material) != KEY_BYTES:
            raise StoreError(f"{path}: not a Dopline key, which is one line of {KEY_BYTES} bytes in base64")
        return cls(material)

    def as_text(self) -> str:
        return base64.b64encode(self._material).decode() + "\n"

    def seal(self, data: bytes, *context: str) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, data, _FORMAT + _join(context))

    def open(self, sealed: bytes, *context: str) -> bytes:
        if sealed[:1] == _FORMAT and len(sealed) > _NONCE_BYTES + _TAG_BYTES:
            nonce, body = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
            try:
                return self._cipher.decrypt(nonce, body, _FORMAT + _join(context))
            except InvalidTag:
                pass
        raise Damaged(f"a stored {context[0]} was damaged or altered, and cannot be opened")

    def wrap(self, key: "Key", *context: str) -> bytes:
        return self.seal(key._material, *context)

    def unwrap(self, wrapped: bytes, *context: str) -> "Key":
        return Key(self.open(wrapped, *context))

    def digest(self, *parts: str) -> str:
        """A keyed hash, by which a value can be found again without being stored."""
        return hmac.new(self._material, _join(parts), "sha256").hexdigest()


def _join(parts: tuple[str, ...]) -> bytes:
    joined = b""
    for part in parts:
        joined += len(encoded := part.encode()).to_bytes(4, "big") + encoded
    return joined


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
