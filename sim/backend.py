"""The server's side of a simulation, which every transport is given, and the traffic that a transport reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ivr.audio.prompts import PromptSet
from ivr.settings import CallSettings
from ivr.store import Rules, Store
from verifier.engine import Verifier

NO_LOCKS = dict.fromkeys(("max_failures", "failures_per_hour"), 1_000_000_000)


@dataclass(frozen=True)
class Backend:
    """All that answering a call takes."""

    verifier: Verifier
    store: Store
    settings: CallSettings
    prompts: PromptSet


@dataclass(frozen=True)
class Traffic:
    frames: int
    late_frames: int
    peak_concurrent: int
    dropped: int


@contextmanager
def scratch_backend(
    verifier: Verifier,
    settings: CallSettings,
    lockouts: bool = True,
    rules: Rules | None = None,
    prompts: Path | None = None,
) -> Iterator[Backend]:
    """On a store that is deleted afterwards."""
    with (
        TemporaryDirectory(prefix="dopline-") as folder,
        Store.scratch(Path(folder), rules if lockouts else Rules(**NO_LOCKS)) as store,
    ):
        yield Backend(verifier, store, settings, PromptSet.load(prompts))
