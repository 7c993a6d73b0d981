"""Speakers with accounts, and the calls that they place."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from random import Random

import numpy as np

from ivr.jobs.enrolment import new_voice
from ivr.results import CallRequest
from ivr.store import Consent, NewVoice
from sim.backend import Backend
from sim.callers.caller import Caller, new_call_id
from sim.callers.lines import Echo
from sim.callers.speakers import Repertoire, Speaker
from verifier.audio import Samples
from verifier.audio.channel import LineKind
from verifier.engine import Verifier
from verifier.errors import InputError

_FIRST_ACCOUNT = 1001
_ECHO_PATH = LineKind(reverberation=(0.05, 0.3), colouring=4, codecs=("ulaw", "gsm", "opus"))


@lru_cache(maxsize=128)
def _voice_of(speaker: Speaker, verifier: Verifier) -> NewVoice:
    return new_voice(verifier, speaker.enrol, Consent("A simulated caller.", "simulation", datetime.now(UTC)))[0]


@dataclass(frozen=True)
class Population:
    """The speakers of a simulation, each with an account, and the kind of line that they ring on."""

    speakers: Sequence[Speaker]
    line: LineKind
    noises: Sequence[Samples] = ()
    echo: bool = False
    prompts: Path | None = None  # in their language, if it is not English

    def account(self, speaker: Speaker) -> str:
        return str(_FIRST_ACCOUNT + self.speakers.index(speaker))

    def enrol(self, backend: Backend) -> None:
        """Straight from the recordings: an enrolment call would want more takes than many speakers have."""
        for speaker in self.speakers:
            try:
                backend.store.voices.enrol(self.account(speaker), _voice_of(speaker, backend.verifier))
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
