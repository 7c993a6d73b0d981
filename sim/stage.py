"""What every way of carrying simulated calls is given, and what it reports."""

from dataclasses import dataclass

from ivr.audio.prompts import PromptSet
from ivr.settings import CallSettings
from ivr.store import Store
from verifier.engine import Verifier


@dataclass(frozen=True)
class Stage:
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
