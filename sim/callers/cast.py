"""Speakers with accounts, and the calls that they place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from ivr.audio.prompts import PromptSet
from ivr.jobs.enrolment import new_voice
from ivr.results import CallRequest
from ivr.settings import CallSettings
from ivr.store import Consent, NewVoice, Rules, Store
from sim.callers.caller import Caller, new_call_id
from sim.callers.lines import Echo
from sim.callers.speakers import Repertoire, Speaker
from sim.stage import Stage
from verifier.audio import Samples
from verifier.audio.channel import LineKind
from verifier.engine import Verifier
from verifier.errors import InputError

_FIRST_ACCOUNT = 1001
NO_LOCKS = dict.fromkeys(("max_failures", "failures_per_hour"), 1_000_000_000)
_ECHO_PATH = LineKind(reverberation=(0.05, 0.3), colouring=4, codecs=("ulaw", "gsm", "opus"))


@contextmanager
def scratch_stage(
    verifier: Verifier,
    settings: CallSettings,
    lockouts: bool = True,
    rules: Rules | None = None,
    prompts: Path | None = None,
) -> Iterator[Stage]:
    with (
        TemporaryDirectory(prefix="dopline-") as folder,
        Store.scratch(Path(folder), rules if lockouts else Rules(**NO_LOCKS)) as store,
    ):
        yield Stage(verifier, store, settings, PromptSet.load(prompts))


@lru_cache(maxsize=128)
def _voice_of(speaker: Speaker, verifier: Verifier) -> NewVoice:
    return new_voice(verifier, speaker.enrol, Consent("A simulated caller.", "simulation", datetime.now(UTC)))[0]


@dataclass(frozen=True)
class Cast:
    speakers: Sequence[Speaker]
    line: LineKind
    noises: Sequence[Samples] = ()
    echo: bool = False
    prompts: Path | None = None  # in their language, if it is not English

    def account(self, speaker: Speaker) -> str:
        return str(_FIRST_ACCOUNT + self.speakers.index(speaker))

    def enrol(self, stage: Stage) -> None:
        """Straight from the recordings: an enrolment call would want more takes than many speakers have."""
        for speaker in self.speakers:
            try:
                stage.store.voices.enrol(self.account(speaker), _voice_of(speaker, stage.verifier))
            except InputError as error:
                raise InputError(f"speaker {speaker.name!r} cannot be enrolled: {error}") from error

    def caller(self, speaker: Speaker, holder: Speaker, words: Repertoire, rng: np.random.Generator) -> Caller:
        """`speaker` rings on a newly drawn line, and claims `holder`'s account."""
        return Caller(
            CallRequest(new_call_id(), account=self.account(holder)),
            words.say,
            self.line.draw(rng, self.noises),
            speaker.level,
            rng,
            digit_source=Random(int(rng.integers(1 << 62))),
            echo=Echo(rng.uniform(0.05, 0.6), rng.uniform(6, 30), _ECHO_PATH.draw(rng)) if self.echo else None,
        )
