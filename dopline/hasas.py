"""The HASAS system and its settings, for raw scores under settings that the commands do not use."""

from verifier.systems.hasas.settings import HasasSettings as Settings
from verifier.systems.hasas.system import Hasas

__all__ = ["Hasas", "Settings"]
