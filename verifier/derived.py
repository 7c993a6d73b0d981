"""What a model derives from speech, in a form that can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from verifier.errors import InputError

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class _Derived:
    model_id: str
    arrays: Arrays = field(repr=False)

    def __post_init__(self) -> None:
        if not all(np.isfinite(array).all() for array in self.arrays.values()):
            raise InputError(f"the {type(self).__name__.lower()} holds values that are not finite")

    def to_bytes(self) -> bytes:
        named = {"model_id": np.frombuffer(self.model_id.encode(), np.uint8), **self.arrays}
        return safetensors.numpy.save({name: np.array(array, order="C") for name, array in named.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        return cls(arrays.pop("model_id").tobytes().decode(), arrays)


class Voiceprint(_Derived):
    """A caller's model. Only the model named by `model_id` can use it."""


class Evidence(_Derived):
    """An attempt's statistics: enough to score it against any voiceprint, with no audio."""
