"""Three calls through the real server: an enrolment, the account's holder, and an impostor."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivr.actions import Question
from ivr.results import Purpose
from ivr.settings import CallSettings
from sim.audiosocket import run_calls
from sim.caller import Caller
from sim.cast import Cast, scratch_stage
from sim.lines import LINES
from sim.speakers import Repertoire, Speaker, lookalikes
from verifier.engine import Verifier


def demo_calls(cast: Cast, verifier: Verifier, speed: float, seed: int = 0) -> Iterator[tuple[str, Speaker, Caller]]:
    """Each call as it ends: its name, who spoke, and their transcript and recording."""
    rng = np.random.default_rng(seed)
    holder = max(cast.speakers, key=_fewest_takes)
    impostor = lookalikes(holder, cast.speakers)[0]
    settings = CallSettings(enrol_takes=max(2, min(CallSettings.enrol_takes, _fewest_takes(holder))))
    with scratch_stage(verifier, settings) as stage:
        enrolling = replace(cast, line=LINES["landline"]).caller(holder, holder, Repertoire(holder.enrol, rng), rng)
        enrolling.request = replace(enrolling.request, purpose=Purpose.ENROL)
        enrolling.keys[Question.CODE] = stage.store.codes.issue(cast.account(holder)).digits + "#"
        calls = [("enrolment", holder, enrolling)]
        for name, speaker in (("genuine", holder), ("impostor", impostor)):
            caller = cast.caller(speaker, holder, Repertoire(speaker.test, rng), rng)
            caller.keys[Question.ACCOUNT] = caller.request.account + "#"
            caller.request = replace(caller.request, account="")
            calls.append((name, speaker, caller))
        for name, speaker, caller in calls:
            caller.recording = []
            run_calls(stage, [caller], 1, speed)
            yield name, speaker, caller


def _fewest_takes(speaker: Speaker) -> int:
    return min(Counter(take.digits for take in speaker.enrol).values())
