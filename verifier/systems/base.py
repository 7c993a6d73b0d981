"""What every scoring system offers, and which ones there are."""

import pkgutil
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from verifier.audio import Quality, Samples
from verifier.audio.features import Frames, Indices
from verifier.errors import InputError
from verifier.types import Arrays

DEFAULT_SYSTEM = "dop"
# Each system's class, which is made from its arrays. Only the one in use is imported.
SYSTEMS = {
    "dop": "verifier.systems.dop.system:Dop",
    "hasas": "verifier.systems.hasas.system:Hasas",
    "gmm": "verifier.systems.mixtures.system:MixtureSystem",
    "smm": "verifier.systems.mixtures.system:MixtureSystem",
}
TEXT_INDEPENDENT = ("gmm", "smm")  # these score any frame whose state is not -1, whatever the state
NO_EVIDENCE = -3.0  # a mean log likelihood ratio that is sure to fail, for an attempt with no frame to score


class System(Hashable, Protocol):
    """A way to score voices. Its observations, voiceprints and statistics are named arrays, which can be stored."""

    arrays: Arrays  # everything that training learnt

    def observe(
        self, samples: Samples, states: Indices, power: Frames | None = None, quality: Quality | None = None
    ) -> Arrays:
        """The features of one turn, as it arrives. `states`, and the rest if given, are the front end's."""

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        """A voiceprint's arrays."""

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        """A rough voiceprint from one attempt."""

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        """The voiceprint moved towards one call. No number of calls may outweigh the enrolment."""

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        """An attempt's statistics, which hold all that `scores` needs."""

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        """Of each attempt's statistics: (voiceprints, attempts). Higher is more alike. Not calibrated."""

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[NDArray[np.float32]]:
        """For each turn, a log likelihood ratio at each frame that it scored. For display only."""


def at_word_frames(scores: NDArray[np.floating], observation: Arrays) -> NDArray[np.float32]:
    """Scores at the observation's `times`, redrawn at its `word_frames`, for a system with frames of its own."""
    if not len(scores):
        return np.zeros(len(observation["word_frames"]), np.float32)
    return np.asarray(np.interp(observation["word_frames"], observation["times"], scores), np.float32)


def system_loader(name: str) -> Callable[[Arrays], System]:
    if name not in SYSTEMS:
        raise InputError(f"there is no system {name!r}; choose from {', '.join(SYSTEMS)}")
    return cast(Callable[[Arrays], System], pkgutil.resolve_name(SYSTEMS[name]))
